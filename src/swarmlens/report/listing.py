"""Rows that can be had as a frame, or printed in any format."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from swarmlens.core.results.samples import Row
from swarmlens.report import formats
from swarmlens.report.tables import Table
from swarmlens.text import pick

if TYPE_CHECKING:
    import polars as pl

Format = Literal["table", "csv", "json"]


@dataclass(frozen=True)
class Listing:
    """Rows, and how to print them for people."""

    rows: list[Row]
    table: Callable[[], Table]

    def frame(self) -> "pl.DataFrame":
        return formats.to_frame(self.rows)

    def text(self, format: str) -> str:
        if pieces := formats.PIECES.get(pick("format", format, ("table", *formats.PIECES))):
            return "".join(pieces(*formats.aligned(self.rows.__iter__)))
        return self.table().text(shutil.get_terminal_size((200, 0)).columns)
