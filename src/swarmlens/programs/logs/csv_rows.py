"""The rows of a CSV file, whatever its separator and whatever stands above its header."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.programs.logs.columns import COLUMNS, Columns, Row
from swarmlens.programs.logs.files import MAX_PIECE, lines_of
from swarmlens.programs.logs.names import folded, likeness
from swarmlens.text import quote

_MOST_TITLE_LINES = 50


def csv_rows(path: Path, columns: Columns) -> Iterator[tuple[str, Row]]:
    """Yield each row with its place in the file."""
    csv.field_size_limit(MAX_PIECE)
    lines = lines_of(path)
    top = list(islice(lines, _MOST_TITLE_LINES))
    if not "".join(top).strip():
        return
    above, delimiter, header = _header(top, columns)
    is_spaced, end = f"{delimiter} " in top[above - 1], above
    reader = csv.reader(chain(top[above:], lines), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    try:
        for cells in reader:
            where, end = f"line {end + 1:,}", above + reader.line_num
            if not "".join(cells).strip(" \t\x1a") or _repeats(cells, header):
                continue
            if any(cells[len(header) :]) or any(header[len(cells) :]):
                raise InputError(
                    f"{where} has {len(cells)} cells and the header has {len(header)}; a text that holds "
                    f"{quote(delimiter)} or a line break must be in double quotes"
                )
            yield where, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(
            f"line {end + 1:,} is not CSV ({error}); close its quotes, and double any quote inside a text"
        ) from None


def _header(top: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """Return the header's line, which is the first that names our columns, with its delimiter and its names."""
    splits = [
        (number, delimiter, [cell[:200].strip().strip('"') for cell in cells])
        for number, line in enumerate(top, start=1)
        for delimiter in ",;\t|"
        for cells in csv.reader([line[:100_000]], delimiter=delimiter)
    ]
    for number, delimiter, names in splits:
        if not columns.lacking(names):
            keys = list(map(folded, names))
            plain = [name for name in names if (like := likeness(name)) and like.is_plain]
            for name in (*(name for ours in COLUMNS for name in columns.find(ours, names)), *plain):
                if keys.count(folded(name)) > 1:
                    raise InputError(f"line {number} has the column {quote(name)} twice; rename one")
            return number, delimiter, names
    tables = [split for split in splits if sum(map(bool, split[2])) > 1]
    if not tables:
        raise InputError("it is no table; save it as CSV or JSON Lines, with the columns agent and text")
    number, _, names = tables[0]
    raise InputError(f"line {number} {columns.describe_lack(columns.lacking(names), names)}")


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Say whether a row is the header again, as where two files were joined."""
    return all(len(cell) < 200 and folded(cell) == folded(name) for cell, name in zip(cells, header, strict=False))
