"""Rows as a frame, as CSV and as JSON."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.trials.game import Row

if TYPE_CHECKING:
    import polars as pl


def aligned(rows: Iterable[Row]) -> list[Row]:
    """Give every row every column."""
    rows = list(rows)
    blank = dict.fromkeys(column for row in rows for column in row)
    return [blank | row for row in rows]


def to_frame(rows: Iterable[Row]) -> "pl.DataFrame":
    import polars as pl  # The command line never needs a frame.

    return pl.DataFrame(aligned(rows), infer_schema_length=None)


def to_json(rows: Iterable[Row]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, aligned(rows))) + "\n]\n"


def to_csv(rows: Iterable[Row]) -> str:
    table = aligned(rows)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(table[:1] and [list(table[0])])
    writer.writerows(map(inert, row.values()) for row in table)
    return text.getvalue()


def write_csv(path: Path, rows: Callable[[], Iterable[Mapping[str, object]]]) -> bool:
    """Write rows one at a time, or with none, leave no file and return False.

    If a later row brings a new column, they are all read and written once more.
    """
    blank: dict[str, object] = {}
    for _ in range(2):
        # The byte-order mark makes Excel read accents rightly.
        with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            writer, written = csv.writer(file, lineterminator="\n"), 0
            for row in rows():
                if len(whole := {**blank, **row}) > len(blank):
                    blank = dict.fromkeys(whole)
                if not written:
                    writer.writerow(blank)
                    written = len(blank)
                if written == len(blank):
                    writer.writerow([inert(value) if type(value) is str else value for value in whole.values()])
        if written == len(blank):
            break
    if not blank:
        path.unlink()
    return bool(blank)


def inert(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
