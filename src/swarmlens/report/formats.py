"""Rows as a frame, as CSV and as JSON."""

import csv
import io
import json
from collections.abc import Iterable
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


def inert(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
