"""The tables of a study's SQLite file, as docs/storage.md describes them."""

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"SwLn")

_FORMAT_1 = """
CREATE TABLE study (game TEXT NOT NULL, name TEXT NOT NULL, description TEXT NOT NULL);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE conditions (id TEXT PRIMARY KEY, design TEXT NOT NULL);
CREATE TABLE trials (
    number INTEGER PRIMARY KEY, condition TEXT NOT NULL, seed INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'not started', counted INTEGER NOT NULL DEFAULT 0, measures TEXT,
    UNIQUE (condition, seed)
);
CREATE TABLE records (trial INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE calls (
    number INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, time REAL NOT NULL, bill INTEGER NOT NULL, batch INTEGER,
    seed INTEGER NOT NULL, draw INTEGER NOT NULL, agent INTEGER NOT NULL, kind TEXT NOT NULL, step INTEGER NOT NULL,
    attempt INTEGER NOT NULL, model TEXT NOT NULL, endpoint TEXT NOT NULL, parameters TEXT NOT NULL,
    system TEXT NOT NULL, user TEXT NOT NULL, pictures TEXT NOT NULL, schema TEXT NOT NULL,
    text TEXT, ending TEXT, response TEXT
);
CREATE INDEX owed ON calls (batch) WHERE ending IS NULL;
CREATE TABLE endpoints (model TEXT PRIMARY KEY, endpoint TEXT NOT NULL);
CREATE TABLE prices (model TEXT PRIMARY KEY, stated TEXT NOT NULL);
CREATE TABLE batches (
    number INTEGER PRIMARY KEY, model TEXT NOT NULL, token TEXT NOT NULL, time REAL NOT NULL, remote TEXT
);
CREATE TABLE bills (
    number INTEGER PRIMARY KEY, model TEXT NOT NULL, variant TEXT NOT NULL, batched INTEGER NOT NULL,
    guess REAL NOT NULL, input INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL,
    output INTEGER NOT NULL, dollars REAL, metered INTEGER NOT NULL DEFAULT 0, served_by TEXT,
    charged REAL
);
CREATE TABLE uses (trial INTEGER NOT NULL, call INTEGER NOT NULL, PRIMARY KEY (trial, call)) WITHOUT ROWID;
"""

# Each later format only adds tables, so an older file can be read as it is and upgraded in an instant.
_ADDED = {
    2: {
        "labels": """(
            condition TEXT NOT NULL, seed INTEGER NOT NULL, item TEXT NOT NULL, question TEXT NOT NULL,
            origin TEXT NOT NULL, rater TEXT NOT NULL, value TEXT,
            PRIMARY KEY (condition, seed, item, question, origin, rater)
        ) WITHOUT ROWID""",
    },
    3: {
        "histories": "(hash TEXT PRIMARY KEY, earlier TEXT, message TEXT NOT NULL) WITHOUT ROWID",
        "turns": "(call INTEGER PRIMARY KEY, history TEXT, tools TEXT, tool_calls TEXT, native TEXT)",
        "tiers": "(bill INTEGER PRIMARY KEY, tier TEXT NOT NULL)",
        "log_entries": "(trial INTEGER NOT NULL, entry INTEGER NOT NULL, data TEXT NOT NULL, UNIQUE (trial, entry))",
        "doubts": "(bill INTEGER PRIMARY KEY, batch INTEGER NOT NULL, key BLOB NOT NULL)",
    },
}


def tables_added_after(format: int) -> dict[str, str]:
    """Return the name and columns of each table that a file of this format lacks."""
    return {name: columns for added, tables in _ADDED.items() if added > format for name, columns in tables.items()}


SCHEMA = f"""
BEGIN;
{_FORMAT_1}
{"".join(f"CREATE TABLE {name} {columns};" for name, columns in tables_added_after(1).items())}
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
