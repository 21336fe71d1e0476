"""Rows that can be had as a frame, or printed in any format."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from swarmlens.report import formats
from swarmlens.report.tables import Table
from swarmlens.text import pick
from swarmlens.trials.game import Row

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
        match pick("format", format, ("table", "csv", "json")):
            case "csv":
                return formats.to_csv(self.rows)
            case "json":
                return formats.to_json(self.rows)
        return self.table().text(shutil.get_terminal_size((200, 0)).columns)
