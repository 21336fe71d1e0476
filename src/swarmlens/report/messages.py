"""The messages table: every entry of every complete trial, with what it had read."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swarmlens.analysis.selection import Selection
from swarmlens.core.results.samples import Row
from swarmlens.core.trace import entry_numbers
from swarmlens.report import formats
from swarmlens.report.listing import selection_notes
from swarmlens.report.marks import mark_of, notices
from swarmlens.report.tables import Table, cell, shortened
from swarmlens.runner.condition import Design
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import Database, reading
from swarmlens.store.ledger import Ledger, StoredTrial

if TYPE_CHECKING:
    import polars as pl

MOST_PRINTED = 1_000
"""Rows in the table for people. CSV and JSON hold them all."""
_COLUMNS = ("trial", "entry", "agent", "step", "kind", "text", "reads", "basis", "origin", "speaker", "seed")
_WIDEST_TEXT = 80


def read_trials(
    folder: Path, database: Database, design: Design, trials: Iterable[StoredTrial]
) -> Iterator[RecordedTrial]:
    """Yield some complete trials of one condition, one at a time."""
    condition = design.restore(database)
    for trial in trials:
        yield RecordedTrial.read(folder, database, design, condition, trial)


def message_rows(study: StoredStudy) -> Iterator[Row]:
    """Yield a row for each entry. No trial's rows are ever all in memory."""
    header = _header(study)
    for values in _values(study):
        row = dict(zip(header, values, strict=True))
        yield row | {"reads": list(row["reads"])}


def message_pieces(study: StoredStudy, format: str, selection: Selection) -> Iterator[str]:
    """Yield the table as CSV or JSON, piece by piece."""
    at = _COLUMNS.index("reads")

    def spelled(reads: Iterable[int]) -> object:
        return list(reads) if format == "json" else " ".join(map(str, reads))

    chosen = [tuple(row.values()) for row in _chosen(study, selection)] if selection else _values(study)
    rows = ((*values[:at], spelled(values[at]), *values[at + 1 :]) for values in chosen)
    return formats.PIECES[format](_header(study), rows)


def messages_frame(study: StoredStudy, selection: Selection) -> "pl.DataFrame":
    return formats.to_frame(_chosen(study, selection), _header(study))


def _chosen(study: StoredStudy, selection: Selection) -> Iterable[Row]:
    if not selection:
        return message_rows(study)
    return [row for _, row in selection.among(_header(study)).apply(message_rows(study))]


def messages_table(study: StoredStudy, selection: Selection) -> Table:
    """Lay out the first rows for people."""
    rows = list(islice(_chosen(study, selection), MOST_PRINTED + 1))
    if not rows:
        return Table({}, {}, selection_notes(selection, 0) or ["No messages yet."])
    notes = [*notices(rows[:MOST_PRINTED]), *selection_notes(selection, len(rows))]
    if len(rows) > MOST_PRINTED:
        rows.pop()
        notes.append(f"These are the first {MOST_PRINTED:,} messages.")
    notes.append("Long texts are shortened here. --format csv and --format json hold every message in full.")
    keys = {name: [cell(row[name]) for row in rows] for name in ("trial", "entry")}
    if len(set(marks := list(map(mark_of, rows)))) > 1:
        keys["agents are"] = marks
    values = {name: [cell(row[name]) for row in rows] for name in ("agent", "step", "kind", "basis")}
    values["reads"] = [shortened(entry_numbers(row["reads"]), _WIDEST_TEXT // 2) for row in rows]
    values["text"] = [shortened(row["text"], _WIDEST_TEXT) for row in rows]
    return Table(keys, values, notes)


def _marks(study: StoredStudy) -> list[str]:
    """Name the columns that say who played."""
    marks = ["condition", "model", "simulated"]
    if any(design.columns.get("extrapolation") for design in study.designs):
        marks.append("extrapolation")
    return marks


def _header(study: StoredStudy) -> list[str]:
    return [*_COLUMNS, *_marks(study)]


def _values(study: StoredStudy) -> Iterator[tuple[Any, ...]]:
    names = _marks(study)
    with reading(study.folder) as database:
        for design in study.designs:
            marks = [design.columns.get(name) for name in names]
            for trial in read_trials(study.folder, database, design, Ledger(database).complete(design.id)):
                trace, trial_id, seed = trial.trace, trial.stored.id, trial.stored.seed
                for event in trace.events():
                    _, kind, step = event.place
                    said = event.entry, trace.agent_of(event), step, kind, event.words
                    yield trial_id, *said, event.reads, event.basis, event.origin, event.speaker, seed, *marks
