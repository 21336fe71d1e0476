"""The ledger of a study's conditions and trials."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from isal import isal_zlib

from swarmlens.errors import InputError
from swarmlens.store.database import Damaged, Database, stored_json

COMPLETE = "complete"
_IS_OWN = "condition IN (SELECT id FROM conditions WHERE json_type(design, '$.aside') IS NULL)"
# A game's description and definitions are no part of a condition's id, so a later run may bring better ones.
_ENTER_CONDITION = """INSERT INTO conditions VALUES (?, ?) ON CONFLICT (id) DO UPDATE
    SET design = json_set(design, '$.declared', json_extract(excluded.design, '$.declared'))
    WHERE json_extract(design, '$.declared') != json_extract(excluded.design, '$.declared')"""


class Heading(NamedTuple):
    """The folder's game, and the study that was last run into it."""

    game: str
    name: str
    description: str


class StoredTrial(NamedTuple):
    number: int
    condition: str
    seed: int
    status: str
    counted: bool
    measures: dict[str, Any]

    @property
    def id(self) -> str:
        return f"{self.condition}-{self.seed}"


Entry = tuple[int, int, int, str, str | None]
"""A trial's number, seed, whether it is counted, its status, and its measures as JSON."""


def pack(record: bytes) -> bytes:
    """In zlib's format. The standard library's compressor takes nearly as long as playing a simulated game."""
    return isal_zlib.compress(record, 1)


def unpack(packed: bytes) -> bytes:
    try:
        return isal_zlib.decompress(packed)
    except (isal_zlib.error, TypeError):  # type: ignore[misc]
        raise Damaged("a trial's record cannot be unpacked") from None


class Ledger:
    def __init__(self, database: Database) -> None:
        self._sql = database.sql
        self._committed = time.monotonic()

    def heading(self) -> Heading:
        if (row := self._sql.execute("SELECT * FROM study").fetchone()) is None:
            raise InputError("the folder holds no study yet")
        return Heading(*row)

    def plan(self, heading: Heading, designs: Mapping[str, object], seeds: Sequence[int]) -> None:
        """Enter every trial of a run, so that results can say what is missing however the run ends."""
        for (game,) in self._sql.execute("SELECT game FROM study WHERE game != ?", (heading.game,)):
            raise InputError(f"the folder holds the game {game}, not {heading.game}; choose another --out")
        self._sql.execute("DELETE FROM study")
        self._sql.execute("INSERT INTO study VALUES (?, ?, ?)", heading)
        for condition, design in designs.items():
            self._sql.execute(_ENTER_CONDITION, (condition, json.dumps(design)))
            pairs = ((condition, seed) for seed in seeds)
            self._sql.executemany("INSERT OR IGNORE INTO trials (condition, seed) VALUES (?, ?)", pairs)
        self._sql.commit()

    def start(self, trial: int) -> None:
        self._sql.execute("UPDATE trials SET status = 'unfinished' WHERE number = ?", (trial,))

    def finish(self, trial: int, measures: str, packed: bytes) -> None:
        """Store a trial's measures, as JSON, and its record."""
        update = "UPDATE trials SET status = ?, measures = ? WHERE number = ?"
        self._sql.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", (trial, packed))
        self._sql.execute(update, (COMPLETE, measures, trial))
        # A trial lost to a kill is played again from the journal at no cost, so commits can be rare.
        if time.monotonic() - self._committed > 0.5:
            self._sql.commit()
            self._committed = time.monotonic()

    def count(self, trials: Iterable[int], counted: bool = True) -> None:
        """Admit complete trials to the summary, or take them out of it."""
        update = f"UPDATE trials SET counted = {counted:d} WHERE number = ? AND counted != {counted:d}"
        self._sql.executemany(update, ((trial,) for trial in trials))

    def forget_unplayed(self, conditions: Iterable[str]) -> set[str]:
        """Remove those of the conditions that have neither a result nor a call, as after a mistyped model name."""
        played = "SELECT 1 FROM trials WHERE condition = ? AND (status = ? OR number IN (SELECT trial FROM uses))"
        unplayed = [(name,) for name in conditions if not self._sql.execute(played, (name, COMPLETE)).fetchone()]
        self._sql.executemany("DELETE FROM trials WHERE condition = ?", unplayed)
        removed = self._sql.executemany("DELETE FROM conditions WHERE id = ?", unplayed).rowcount
        return {name for (name,) in unplayed if removed}

    def set_aside(self, id: str, aside: Mapping[str, str]) -> None:
        """Keep something that has no trials among the conditions, with which it is exported, masked and imported."""
        design = {"version": 1, "settings": {}, "files": {"prompts": {}}, "team": {}, "aside": aside}
        self._sql.execute("INSERT OR IGNORE INTO conditions VALUES (?, ?)", (id, json.dumps(design)))

    def designs(self, purpose: str | None = None) -> dict[str, dict[str, Any]]:
        """The study's own conditions, or those that were set aside for a purpose."""
        query = "SELECT id, design FROM conditions WHERE json_extract(design, '$.aside.purpose') IS ? ORDER BY rowid"
        rows = self._sql.execute(query, (purpose,))
        return {condition: stored_json(design) for condition, design in rows}

    def routes(self) -> dict[str, str]:
        """Return the route of each language model in any condition, those that were set aside included."""
        query = """SELECT DISTINCT json_extract(value, '$.name'), json_extract(value, '$.route') AS route
            FROM conditions, json_each(design, '$.team') WHERE route IS NOT NULL"""
        return dict(self._sql.execute(query))

    def measure_names(self) -> list[str]:
        """Return the names under which the study's own trials hold numbers, in order of first use."""
        query = f"""SELECT key FROM trials, json_each(measures) AS measure WHERE {_IS_OWN}
            AND measure.type IN ('integer', 'real') GROUP BY key ORDER BY min(number), min(measure.id)"""
        return [name for (name,) in self._sql.execute(query)]

    def labels_named(self, name: str) -> list[str]:
        """Return the distinct texts that trials hold under a name."""
        query = "SELECT DISTINCT json_extract(measures, ?) AS label FROM trials WHERE typeof(label) = 'text'"
        return [label for (label,) in self._sql.execute(query, (f"$.{name}",))]

    def trials(self, condition: str, seed: int | None = None) -> Iterator[StoredTrial]:
        """A condition's trials in order of seed, or just one of them."""
        for number, found, counted, status, measures in self.entries(condition, seed):
            yield StoredTrial(number, condition, found, status, bool(counted), stored_json(measures or "{}"))

    def complete(self, condition: str, seed: int | None = None) -> Iterator[StoredTrial]:
        return (trial for trial in self.trials(condition, seed) if trial.status == COMPLETE)

    def entries(self, condition: str, seed: int | None = None) -> Iterator[Entry]:
        columns, span = "number, seed, counted, status, measures", (0, 2**63 - 1) if seed is None else (seed, seed)
        query = f"SELECT {columns} FROM trials WHERE condition = ? AND seed BETWEEN ? AND ? ORDER BY seed"
        return self._sql.execute(query, (condition, *span))

    def states(self, condition: str) -> Iterator[tuple[int, int, int, int]]:
        """In order, each trial's seed, its number, and whether it is complete and counted."""
        query = "SELECT seed, number, status = ?, counted FROM trials WHERE condition = ? ORDER BY seed"
        return self._sql.execute(query, (COMPLETE, condition))

    def put_log_entries(self, trial: int, entries: Iterable[str]) -> None:
        """Store the entries of a trial of an imported log, as JSON, in place of any from an interrupted import."""
        rows = ((trial, number, entry) for number, entry in enumerate(entries))
        self._sql.executemany("INSERT OR REPLACE INTO log_entries VALUES (?, ?, ?)", rows)

    def log_entries(self, trial: int) -> Iterator[str]:
        query = "SELECT data FROM log_entries WHERE trial = ? ORDER BY entry"
        return (data for (data,) in self._sql.execute(query, (trial,)))

    def record(self, trial: int) -> bytes:
        if (row := self._sql.execute("SELECT data FROM records WHERE trial = ?", (trial,)).fetchone()) is None:
            raise Damaged("a trial's record is missing")
        return unpack(row[0])
