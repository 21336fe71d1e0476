"""The published tables, which an archive holds as data.json."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from swarmlens.core.results.label_tables import LABEL_TABLES
from swarmlens.core.results.refits import table_with_fit
from swarmlens.core.results.samples import Row
from swarmlens.runner.condition import AnyGame
from swarmlens.runner.stored import StoredStudy, commits, superseded
from swarmlens.text import quote

DATA = "data.json"
INTERVALS = 2
"""The version of the intervals, which study.json states. Version 0.2.0 states none, and has narrower ones."""
_TOLERANCE = 1e-6


def tables_of(study: StoredStudy) -> dict[str, list[Row]]:
    """A game's own tables can be long, so their rows repeat only the settings that tell conditions apart."""
    samples = study.samples()
    tables = {"trials": list(study.trial_rows()), "summary": study.summary_rows}
    # A benchmark's definitions fix its list of tables. A user's questions and their labels travel in the journal.
    unpublished = LABEL_TABLES if study.question_sets else ()
    for name, table in study.game.tables.items():
        if name in unpublished:
            continue
        tables[name] = []
        for sample in samples:
            keys = ("condition", "model", "simulated", *sample.swept, "trials")
            condition = {key: sample.summary[key] for key in keys if key in sample.summary}
            tables[name] += (condition | row for row in table_with_fit(table, sample))
    for name, overview in study.game.overviews.items():
        if name not in unpublished:
            tables[name] = list(map(overview.published, study.overview_rows(name)))
    return tables


def departures(
    game: AnyGame, published: Any, tables: Mapping[str, list[Row]], older_intervals: bool = False
) -> Iterator[str]:
    """Where a data.json differs from the tables that its journal gives. Columns newer than the archive are let be."""
    # An older archive counted committed agents in its outcomes. Only the records of those conditions can be checked.
    recounted = {row["condition"] for row in tables["trials"] if older_intervals and commits(game, row)}
    for name, rows in tables.items():
        found = published.get(name) if isinstance(published, dict) else None
        if found is None and not rows:  # The table is newer than the archive.
            continue
        if not isinstance(found, list) or len(found) != len(rows) or not all(isinstance(row, dict) for row in found):
            yield f"{DATA}: {name} does not have the {len(rows):,} rows that the journal gives"
            continue
        for number, (stated, row) in enumerate(zip(found, rows, strict=True), start=1):
            if row.get("condition") in recounted:
                continue
            outdated = superseded(game, stated)
            if older_intervals:
                outdated |= {key for key in stated if _is_end_within(key, stated[key], row)}
            for key in (key for key in stated if key not in outdated and not _same(stated[key], row.get(key))):
                values = f"{quote(key)} is {quote(stated[key])} and the journal gives {quote(row.get(key))}"
                yield f"{DATA}: {name}, row {row.get('trial', number)}: {values}"


def _is_end_within(column: str, stated: object, row: Row) -> bool:
    """Say whether a stated value is an interval's end that lies between the row's estimate and the row's own end."""
    name, _, side = column.rpartition("_")
    estimate, end = row.get(name), row.get(column)
    if side not in ("low", "high") or not isinstance(stated, float) or estimate is None or end is None:
        return False
    return bool(min(estimate, end) - _TOLERANCE <= stated <= max(estimate, end) + _TOLERANCE)


def _same(stated: object, value: object) -> bool:
    if isinstance(stated, float) and isinstance(value, float):
        return abs(stated - value) <= _TOLERANCE or stated == value or (math.isnan(stated) and math.isnan(value))
    return stated == value
