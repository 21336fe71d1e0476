"""Rows as a frame, as CSV and as JSON."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.trials.game import Row

if TYPE_CHECKING:
    import polars as pl


Rows = Callable[[], Iterable[Row]]
"""Gives the rows afresh each time, so that a million need not be held."""
_AT_ONCE = 5_000


def _aligned(rows: Rows) -> Iterator[list[Row]]:
    """The rows in batches, each row with every column."""
    blank: Row = {}
    for row in rows():
        blank |= row
    blank = dict.fromkeys(blank)
    filled = (blank | row for row in rows())
    while batch := list(islice(filled, _AT_ONCE)):
        yield batch


def to_frame(rows: Iterable[Row]) -> "pl.DataFrame":
    import polars as pl  # The command line never needs a frame.

    frames, rows = [], iter(rows)
    while batch := list(islice(rows, _AT_ONCE)):
        frames.append(pl.DataFrame(next(_aligned(batch.__iter__)), infer_schema_length=None))
    return pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame()


def json_pieces(rows: Rows) -> Iterator[str]:
    yield "[\n"
    for number, batch in enumerate(_aligned(rows)):
        yield ",\n" * bool(number) + ",\n".join(map(json.dumps, batch))
    yield "\n]\n"


def csv_pieces(rows: Rows) -> Iterator[str]:
    for number, batch in enumerate(_aligned(rows)):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([] if number else [batch[0]])
        writer.writerows([inert(value) if type(value) is str else value for value in row.values()] for row in batch)
        yield text.getvalue()


PIECES = {"csv": csv_pieces, "json": json_pieces}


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
