"""The SQLite file of a study folder: its schema, its format version and its one writer."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from hashlib import blake2b
from pathlib import Path

from filelock import FileLock, Timeout

from swarmlens.errors import InputError, Stopped
from swarmlens.text import quote

FORMAT = 2
FILE_NAME = "swarmlens.db"
_APPLICATION_ID = int.from_bytes(b"SwLn")

# Format 2 added this table, and the conditions that are set aside.
_LABELS = """labels (
    condition TEXT NOT NULL, seed INTEGER NOT NULL, item TEXT NOT NULL, question TEXT NOT NULL, origin TEXT NOT NULL,
    rater TEXT NOT NULL, value TEXT, PRIMARY KEY (condition, seed, item, question, origin, rater)
) WITHOUT ROWID"""

_SCHEMA = f"""
BEGIN;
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
CREATE TABLE {_LABELS};
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def blob_name(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


class Database:
    def __init__(self, connection: sqlite3.Connection, writable: bool) -> None:
        self.sql = connection
        self.writable = writable
        self._stored: set[str] = set()

    def put(self, data: bytes, name: str | None = None) -> str:
        """Store bytes once, under their hash or the given one."""
        name = name or blob_name(data)
        if name not in self._stored:
            self.sql.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (name, data))
            self._stored.add(name)
        return name

    def get(self, name: str) -> bytes:
        return bytes(self.sql.execute("SELECT data FROM blobs WHERE hash = ?", (name,)).fetchone()[0])


MASK = ContextVar[Callable[[Database], None]]("mask", default=lambda database: None)
"""Prepares each view that `reading` opens. It may put temporary tables and views in front of the stored ones."""


@contextmanager
def reading(folder: Path) -> Iterator[Database]:
    """One consistent view of a study, even while it is being written."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"{quote(folder)} is not a study folder: it has no {FILE_NAME}")
    try:
        # Not `mode=ro`: a reader must be able to finish the recovery that a killed writer left undone.
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            connection.executescript("PRAGMA cache_size = -20000; BEGIN")  # In kB. Keys are looked up at random.
            if _format_of(connection, path) == 1:
                connection.execute(f"CREATE TEMP TABLE {_LABELS}")
            MASK.get()(database := Database(connection, writable=False))
            yield database
    except sqlite3.DatabaseError as error:
        raise InputError(f"cannot read {quote(path)}: {error}") from None


@contextmanager
def previewing(folder: Path) -> Iterator[Database]:
    """Like `reading`, but a study that does not exist yet reads as empty, and is not created."""
    if (folder / FILE_NAME).is_file() and (folder / FILE_NAME).stat().st_size:
        with reading(folder) as database:
            yield database
    else:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(_SCHEMA)
            yield Database(connection, writable=False)


@contextmanager
def writing(folder: Path) -> Iterator[Database]:
    """Create or open a study as its only writer. What was written is committed however the block ends."""
    path = folder / FILE_NAME
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The operating system drops this lock when its process dies, so a kill leaves nothing to clean up.
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=30)))
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(_SCHEMA)
            if _format_of(connection, path) == 1:
                connection.executescript(f"BEGIN; CREATE TABLE {_LABELS}; PRAGMA user_version = 2; COMMIT")
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        except Timeout:
            raise InputError(f"another run is writing to {quote(folder)}; wait for it, or use another --out") from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(f"cannot write a study to {quote(folder)}: {error}") from None
        try:
            try:
                yield Database(connection, writable=True)
            finally:
                connection.commit()
        except sqlite3.OperationalError as error:
            raise Stopped(f"cannot write to {quote(path)}: {error}") from None
        finally:
            # One plain file can be copied, and read from a read-only disk. An open reader prevents it, harmlessly.
            with suppress(sqlite3.OperationalError):
                connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{quote(path)} is not a SwarmLens store")
    if (found := connection.execute("PRAGMA user_version").fetchone()[0]) not in (1, FORMAT):
        raise InputError(f"{quote(path)} has format {found} and this SwarmLens reads {FORMAT}; upgrade SwarmLens")
    return int(found)
