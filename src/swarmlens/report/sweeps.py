"""The summary of a sweep, in an order and at a length that suit a reader."""

from collections.abc import Sequence
from dataclasses import replace

from swarmlens.analysis.compare import main_measure
from swarmlens.core.results.samples import Row
from swarmlens.report.tables import Table
from swarmlens.runner.stored import StoredStudy

LONG = 40
"""A table of more rows than this is shortened for the terminal."""
_AT_EACH_END = 10


def in_order_of_settings(study: StoredStudy) -> list[int]:
    """Return the summary's positions, ordered by its settings from the left.

    Numbers ascend. Words keep the order in which the study gave them, which often means something, as in low and high.
    """
    swept = [study.swept[row["condition"]] for row in study.summary_rows]
    first_seen: dict[str, dict[object, int]] = {}
    for settings in swept:
        for name, value in settings.items():
            seen = first_seen.setdefault(name, {})
            seen.setdefault(value, len(seen))

    def rank(name: str, value: object) -> tuple[bool, float]:
        if isinstance(value, int | float):
            return True, value
        return False, first_seen[name].get(value, -1)

    return sorted(range(len(swept)), key=lambda at: [rank(name, swept[at].get(name)) for name in first_seen])


def ends_of(study: StoredStudy, table: Table) -> Table:
    """Keep the conditions of the whole summary that have the highest and the lowest main measure."""
    measure, rows = main_measure(study.game).name, study.summary_rows
    ranked = _ranked(rows, measure)
    if len(ranked) <= 2 * _AT_EACH_END:
        return table
    ends = table.take([*ranked[:_AT_EACH_END], None, *ranked[-_AT_EACH_END:]])
    notes = [
        f"Of {len(rows):,} conditions, these have the {_AT_EACH_END} highest and the {_AT_EACH_END} lowest means of "
        f"{measure}. Chance exaggerates both ends.",
        "With --sort COLUMN or --where TEST, every row that fits is listed.",
    ]
    return replace(ends, notes=[*ends.notes, *notes])


def _ranked(rows: Sequence[Row], measure: str) -> list[int]:
    measured = (position for position, row in enumerate(rows) if row[measure] is not None)
    return sorted(measured, key=lambda position: -rows[position][measure])


def narrowed(study: StoredStudy, table: Table, width: int, named: Sequence[str]) -> Table:
    """Leave out measures from the right until the table fits, so that its rows are printed once.

    The main measure, the `named` columns and the counts of failed replies always stay.
    """
    kept = {main_measure(study.game).name, *named}
    spare = [each.name for each in study.game.measures if each.name in table.values and each.name not in kept]
    left_out: list[str] = []
    while spare and table.width > width:
        left_out.insert(0, spare.pop())
        table = replace(table, values={name: cells for name, cells in table.values.items() if name not in left_out})
    if not left_out:
        return table
    note = f"There is no room for {', '.join(left_out)}. --format csv has every column."
    return replace(table, notes=[*table.notes, note])
