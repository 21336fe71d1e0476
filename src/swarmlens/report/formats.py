"""Rows as a frame, as CSV and as JSON."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, TypeVar

from swarmlens.files import replacing

if TYPE_CHECKING:
    import polars as pl


T = TypeVar("T")
Rows = Callable[[], Iterable[Mapping[str, object]]]
"""Gives the rows afresh each time, so that a million need not be held."""
_AT_ONCE, _MOST_HELD = 1_000, 10_000
_FORMULA = re.compile(r"\s*[-=+@]")


def _batches(rows: Iterable[T]) -> Iterator[list[T]]:
    rows = iter(rows)
    return iter(lambda: list(islice(rows, _AT_ONCE)), [])


def aligned(rows: Rows, first: Sequence[str] = ()) -> tuple[list[str], Iterator[list[object]]]:
    """Name every column, and give each row's values under those names. Only a long table is computed twice."""
    blank: dict[str, object] = dict.fromkeys(first)
    held: list[Mapping[str, object]] = []
    for row in rows():
        blank |= row
        if len(held) < _MOST_HELD:
            held.append(row)
    blank = dict.fromkeys(blank)
    return list(blank), (list({**blank, **row}.values()) for row in (held if len(held) < _MOST_HELD else rows()))


def to_frame(rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()) -> "pl.DataFrame":
    """Return rows as a frame. With no rows, it has these columns."""
    import polars as pl  # Most commands never need a frame.

    frames = [pl.DataFrame(list(map(_encodable, batch)), infer_schema_length=None) for batch in _batches(rows)]
    return pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame(schema=columns)


def _encodable(row: Mapping[str, object]) -> Mapping[str, object]:
    """Spell out any half of a surrogate pair, which a model can write and a frame cannot hold."""
    texts = {name: value for name, value in row.items() if isinstance(value, str) and not value.isascii()}
    return {**row, **{name: encoded(text).decode() for name, text in texts.items()}} if texts else row


def json_pieces(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield "[\n"
    for number, batch in enumerate(_batches(rows)):
        if number:
            yield ",\n"
        yield ",\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in batch)
    yield "\n]\n"


def csv_pieces(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    return csv_lines(chain([header] if header else [], rows))


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Spell rows by column, since most columns repeat a few values. That is quicker than the `csv` module."""
    for batch in _batches(rows):
        lines = map(",".join, zip(*map(_cells, zip(*batch, strict=True)), strict=True))
        yield "\n".join([line or '""' for line in lines]) + "\n"


def _cells(column: Sequence[object]) -> Iterable[str]:
    kinds = set(map(type, column)) - {NoneType}
    # Equal values of other kinds can be spelled differently, as are 1 and True, or 0.0 and -0.0.
    if len(kinds) > 1 or not kinds <= {str, int, bool}:
        return map(_cell, column)
    return map({value: _cell(value) for value in set(column)}.__getitem__, column)


def _cell(value: object) -> str:
    if type(value) in (int, float):
        return str(value)
    text = "" if value is None else str(value)
    if isinstance(value, str) and _FORMULA.match(text):  # A spreadsheet would run it.
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text or "\n" in text or "\r" in text else text


PIECES = {"csv": csv_pieces, "json": json_pieces}


def csv_file(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Return a CSV file in pieces, with the byte-order mark by which spreadsheets know UTF-8."""
    return map(encoded, chain("\N{BYTE ORDER MARK}", csv_pieces(header, rows)))


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def write_csv(path: Path, rows: Rows) -> bool:
    """Write a CSV file and return True, unless there are no rows."""
    header, values = aligned(rows)
    if header:
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(csv_file(header, values))
    return bool(header)
