"""Merging one journal into another: all of it, or nothing."""

import json
import sqlite3
from functools import partial
from pathlib import Path
from typing import NamedTuple

from swarmlens.errors import InputError
from swarmlens.runner.condition import PATCH, AnyGame
from swarmlens.runner.masking import same_unless_masked
from swarmlens.runner.privacy import private_endpoints, private_names, reveal
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import FILE_NAME, writing
from swarmlens.store.ledger import COMPLETE, unpack
from swarmlens.text import quote

_BILL = "model, variant, batched, guess, input, cache_read, cache_write, output"
_SETTLED = "dollars, metered, served_by, charged"
_CALL = "seed, draw, agent, kind, step, attempt, model, endpoint, parameters, system, user, pictures, schema"
_ELSEWHERE = "import it into another folder, and use `swarmlens compare` across the two"

# Each message, with the query that finds the conflict and fills it in. `a` is the folder's row and `b` the archive's.
_CONFLICTS = {
    "the folder holds the game {}, not {}; --calls-only takes the calls without the trials": """
        SELECT a.game, b.game FROM main.study a, theirs.study b WHERE a.game != b.game""",
    "condition {} has another design in the folder": """
        SELECT id FROM main.conditions a JOIN theirs.conditions b USING (id) WHERE other_design(a.design, b.design)""",
    "a batch of the folder still owes a reply of {} that the archive has; run the study again to collect it": """
        SELECT a.model FROM main.calls a JOIN theirs.calls b USING (key)
        WHERE a.ending IS NULL AND b.ending IS NOT NULL""",
    f"{{}} gave the folder another reply to the same call (seed {{}}, agent {{}}, step {{}}); {_ELSEWHERE}": """
        SELECT a.model, a.seed, a.agent, a.step FROM main.calls a JOIN theirs.calls b USING (key)
        LEFT JOIN main.turns c ON c.call = a.number LEFT JOIN theirs.turns d ON d.call = b.number
        WHERE (a.text != b.text AND other_text(a.text, b.text)) OR a.ending != b.ending
            OR (c.native != d.native AND other_text(c.native, d.native))
            OR (b.ending IS NOT NULL AND c.tool_calls IS NOT d.tool_calls
                AND other_text(ifnull(c.tool_calls, '[]'), ifnull(d.tool_calls, '[]')))""",
    "{} was served at {} for the folder and at {} for the archive; if it is the same model, add --moved": """
        SELECT model, a.endpoint, b.endpoint FROM main.endpoints a JOIN theirs.endpoints b USING (model)
        WHERE a.endpoint != b.endpoint AND NOT :moved""",
    f"trial {{}} has another record in the folder; {_ELSEWHERE}": """
        SELECT condition || '-' || seed FROM main.trials a JOIN theirs.trials b USING (condition, seed)
        JOIN main.records c ON c.trial = a.number JOIN theirs.records d ON d.trial = b.number
        WHERE c.data != d.data AND other_record(c.data, d.data)""",
    "{} gave another label for {} to {} of trial {} in the folder": """
        SELECT rater, question, item, condition || '-' || seed
        FROM main.labels a JOIN theirs.labels b USING (condition, seed, item, question, origin, rater)
        WHERE a.value != b.value""",
}


def _lost(side: str) -> str:
    """The bills of requests that gave no reply. They have no name, so equal ones are told apart by counting."""
    return f"""
        SELECT *, row_number() OVER (PARTITION BY {_BILL}) AS copy FROM {side}.bills
        WHERE number NOT IN (SELECT bill FROM {side}.calls)"""


# Rows are numbered afresh. Open batches stay behind, since they belong to the sender's account. So do stated prices,
# since a false one would lift the receiver's cap.
_STEPS = (
    "INSERT INTO main.study SELECT * FROM theirs.study WHERE NOT EXISTS (SELECT 1 FROM main.study) LIMIT 1",
    "INSERT OR IGNORE INTO main.conditions SELECT * FROM theirs.conditions ORDER BY rowid",
    # A patch that both have may have simulated replicates for other seeds.
    """UPDATE main.conditions AS a SET design = json_set(a.design, '$.replicates',
            json_patch(json_extract(b.design, '$.replicates'), ifnull(json_extract(a.design, '$.replicates'), '{}')))
        FROM theirs.conditions b WHERE a.id = b.id AND json_type(b.design, '$.replicates') = 'object'
            AND json_extract(a.design, '$.replicates') IS NOT json_extract(b.design, '$.replicates')""",
    *(f"INSERT OR IGNORE INTO main.{t} SELECT * FROM theirs.{t}" for t in ("blobs", "histories", "endpoints")),
    """INSERT INTO main.labels SELECT * FROM theirs.labels WHERE 1
        ON CONFLICT DO UPDATE SET value = ifnull(value, excluded.value)""",
    "INSERT OR IGNORE INTO main.trials (condition, seed) SELECT condition, seed FROM theirs.trials ORDER BY number",
    "CREATE TEMP TABLE pairs (own INTEGER, other INTEGER PRIMARY KEY)",
    "INSERT INTO pairs SELECT a.number, b.number FROM main.trials a JOIN theirs.trials b USING (condition, seed)",
    f"""UPDATE main.trials AS a SET status = b.status, measures = b.measures
        FROM pairs JOIN theirs.trials b ON b.number = other
        WHERE a.number = own AND a.status != '{COMPLETE}' AND b.status != 'not started'""",
    """UPDATE main.trials SET counted = 1
        WHERE number IN (SELECT own FROM pairs JOIN theirs.trials ON number = other WHERE counted)""",
    """INSERT OR REPLACE INTO main.log_entries SELECT own, entry, data
        FROM pairs JOIN theirs.log_entries ON trial = other WHERE own NOT IN (SELECT trial FROM main.records)""",
    "INSERT OR IGNORE INTO main.records SELECT own, data FROM pairs JOIN theirs.records ON trial = other",
    f"""INSERT INTO main.bills ({_BILL}, {_SETTLED}) SELECT {_BILL}, {_SETTLED} FROM ({_lost("theirs")})
        WHERE ({_BILL}, copy) NOT IN (SELECT {_BILL}, copy FROM ({_lost("main")}))""",
    """CREATE TEMP TABLE fresh AS SELECT number AS call, bill AS old_bill,
            (SELECT ifnull(max(number), 0) FROM main.bills) + row_number() OVER (ORDER BY number) AS new_bill
        FROM theirs.calls WHERE ending IS NOT NULL AND key NOT IN (SELECT key FROM main.calls)""",
    f"INSERT INTO main.bills SELECT new_bill, {_BILL}, {_SETTLED} FROM fresh JOIN theirs.bills ON number = old_bill",
    f"""INSERT INTO main.calls SELECT NULL, key, time, new_bill, NULL, {_CALL}, text, ending, response
        FROM fresh JOIN theirs.calls ON number = call""",
    """INSERT INTO main.turns SELECT a.number, history, tools, tool_calls, native
        FROM fresh JOIN theirs.turns USING (call)
        JOIN theirs.calls b ON b.number = call JOIN main.calls a USING (key)""",
    "INSERT INTO main.tiers SELECT new_bill, tier FROM fresh JOIN theirs.tiers ON bill = old_bill",
    """INSERT OR IGNORE INTO main.uses SELECT own, a.number FROM theirs.uses
        JOIN pairs ON other = trial JOIN theirs.calls b ON b.number = call JOIN main.calls a USING (key)""",
)
_NOT_CALLS = ("study", "conditions", "trials", "records", "log_entries", "uses", "labels")
_PLAYED = "SELECT count(*) FROM main.records JOIN main.trials ON number = trial JOIN main.conditions ON id = condition"
_TOTALS = f"""SELECT ({_PLAYED} WHERE json_type(design, '$.aside') IS NULL), (SELECT count(*) FROM main.calls),
    ({_PLAYED} WHERE json_extract(design, '$.aside.purpose') = '{PATCH}'
        AND json_type(design, '$.aside.replicate') IS NULL),
    (SELECT count(*) FROM main.labels), (SELECT total(dollars) FROM main.bills)"""


class Imported(NamedTuple):
    """What the folder gained."""

    trials: int
    calls: int
    patches: int
    labels: int
    dollars: float
    """What those calls cost their makers. It counts towards the folder's cap."""
    owed: int
    """Replies that the sender's batches still owed, and that were left behind."""


def merge(source: StoredStudy, folder: Path, moved: bool, calls_only: bool) -> Imported:
    """Add a vetted copy of a journal to a study folder, which keeps all that it has. A conflict adds nothing."""
    with writing(folder) as database:
        with writing(source.folder) as theirs:
            # Either side may hold a name that the other has as an alias.
            names = [name for side in (database, theirs) for name in private_names(side) | private_endpoints(side)]
            reveal(theirs, names)
            for table in _NOT_CALLS if calls_only else ():
                theirs.sql.execute(f"DELETE FROM {table}")
        sql = database.sql
        sql.create_function("other_text", 2, lambda own, other: _differ(json.loads(own), json.loads(other)))
        sql.create_function("other_design", 2, _other_design)
        sql.create_function("other_record", 2, partial(_other_record, source.game))
        sql.execute("PRAGMA trusted_schema = OFF")
        sql.execute("ATTACH ? AS theirs", (str(source.folder / FILE_NAME),))
        try:
            with sql:
                sql.execute("BEGIN")
                reveal(database, names)
                return _merge(sql, moved)
        finally:
            sql.execute("DETACH theirs")


def _merge(sql: sqlite3.Connection, moved: bool) -> Imported:
    for message, query in _CONFLICTS.items():
        if found := sql.execute(f"{query} LIMIT 1", {"moved": moved}).fetchone():
            raise InputError(message.format(*(quote(value) if isinstance(value, str) else value for value in found)))
    before = sql.execute(_TOTALS).fetchone()
    for step in _STEPS:
        sql.execute(step)
    gains = (now - then for now, then in zip(sql.execute(_TOTALS).fetchone(), before, strict=True))
    return Imported._make([*gains, *sql.execute("SELECT count(*) FROM theirs.calls WHERE ending IS NULL").fetchone()])


def _differ(own: object, other: object) -> bool:
    """Compare two JSON values, of which either may come from an archive that masks its sender's folders."""
    return not same_unless_masked(*(json.dumps(value, ensure_ascii=False, sort_keys=True) for value in (own, other)))


def _other_design(own: str, other: str) -> bool:
    """A setting that only one of them has is newer than the other, and is at its default."""
    a, b = _identity(own), _identity(other)
    return any(a[part] != b[part] and _differ(a[part], b[part]) for part in a.keys() & b)


def _identity(stored: str) -> dict[str, object]:
    """Files are named by their hashes among the settings, and a twin is its contents, wherever its file lay."""
    design = json.loads(stored)
    team = {role: model.get("twin", model) for role, model in design["team"].items()}
    return {**design["settings"], "game": (design["version"], team, design.get("aside"))}


def _other_record(game: AnyGame, own: bytes, other: bytes) -> bool:
    """Two compressors can spell one record differently, and a later version can add a field or store it otherwise."""
    records = (game.record.model_validate_json(unpack(data)) for data in (own, other))
    return not same_unless_masked(*game.comparable(*records))
