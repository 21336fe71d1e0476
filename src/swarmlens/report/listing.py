"""Rows that can be had as a frame, or printed in any format."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from swarmlens.analysis.selection import Selection
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.report import formats
from swarmlens.report.marks import notices
from swarmlens.report.markup import MARKUP
from swarmlens.report.tables import Table, estimate
from swarmlens.text import pick, printable

if TYPE_CHECKING:
    import polars as pl

Format = Literal["table", "csv", "json", "markdown", "latex"]


def text_format(name: str) -> str:
    if name == "parquet":
        raise InputError("Parquet is not text; use Results.save('FILE.parquet'), or a frame's write_parquet")
    return pick("format", name, ("table", *formats.PIECES, *MARKUP))


def terminal_width() -> int:
    return shutil.get_terminal_size((200, 0)).columns


@dataclass(frozen=True)
class Listing:
    """Rows, and how to print them for people."""

    rows: list[Row]
    table: Callable[[], Table]
    columns: Sequence[str] = ()
    """Columns that stay although a selection has left no row that has them."""

    def frame(self) -> "pl.DataFrame":
        return formats.to_frame(self.rows, self.columns)

    def text(self, format: str) -> str:
        format = text_format(format)
        if pieces := formats.PIECES.get(format):
            return "".join(pieces(*formats.aligned(self.rows.__iter__, self.columns)))
        table = self.table()
        if format == "table":
            return table.text(terminal_width())
        # A command may print the marks above its table, and a pasted table must carry them itself.
        unsaid = [] if any(map(_is_mark, table.notes)) else notices(self.rows)
        return MARKUP[format](replace(table, notes=[*unsaid, *table.notes]))

    def selected(self, selection: Selection) -> "Listing":
        """Return the chosen rows. The table must have a line for each row, and gains the columns that are named."""
        if not (selection and self.rows):
            return self
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        selection = selection.among(columns)
        chosen = selection.apply(self.rows)
        rows = [row for _, row in chosen]

        def table() -> Table:
            part = self.table().take([position for position, _ in chosen])
            named = [name for name in selection.columns if name not in part.keys | part.values]
            values = part.values | {name: [estimate(row, name) for row in rows] for name in named}
            return Table(part.keys, values, [*part.notes, *selection_notes(selection, len(rows))])

        return Listing(rows, table, columns)


def selection_notes(selection: Selection, chosen: int) -> list[str]:
    if not selection.filters:
        return []
    tests = printable(" and ".join(map(str, selection.filters)))
    return [f"Only the rows with {tests} are shown." if chosen else f"No row has {tests}."]


def _is_mark(note: str) -> bool:
    return note.startswith(("SIMULATED", "TWIN", "Rows marked"))
