"""Reading a table with a row for each message: JSON Lines, JSON or CSV."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from swarmlens.errors import InputError
from swarmlens.programs.logs.files import MAX_PIECE, is_json, json_values, lines_of
from swarmlens.programs.logs.message import Message, PromptPart, as_text
from swarmlens.text import fold, quote

COLUMNS = ("text", "agent", "trial", "time", "to", "prompt")
_REQUIRED = ("text", "agent")
_MOST_TITLE_LINES = 50
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_DAYS, _CLOCKS = ("%d.%m.%Y", "%d %b %Y", "%b %d %Y"), (" %H:%M:%S", " %H:%M", "")
_fold = lru_cache(maxsize=4096)(fold)

_Row = tuple[str, Mapping[str, Any], str]
"""Where a row is, its values by folded name, and its trial if it has no column for that."""


class Table:
    """One file's rows as messages. `columns` maps our names to the file's, where they differ."""

    def __init__(self, path: Path, columns: Mapping[str, str]) -> None:
        self._path = path
        self._stated = columns
        self._names = {ours: theirs for ours in COLUMNS if (theirs := columns.get(ours, ours))}
        self._keys = {ours: _fold(theirs) for ours, theirs in self._names.items()}
        self._found: set[str] = set()
        self._first: dict[str, tuple[str, str]] = {}
        """For `trial` and `time`, the sort of value that the first row has, and where that is."""

    def messages(self) -> Iterator[tuple[str, Message]]:
        """Yield each message with its place in the file."""
        where = ""
        for where, row, trial in self._json_rows() if is_json(self._path) else self._csv_rows():
            try:
                yield where, self._message(where, row, trial)
            except InputError as error:
                raise InputError(f"{where} {error}") from None
        missing = [theirs for ours, theirs in self._stated.items() if theirs and ours not in self._found]
        if where and missing:
            raise InputError(f"no row has the column {quote(missing[0])}")

    def _message(self, where: str, row: Mapping[str, Any], trial: str) -> Message:
        values = {ours: row[key] for ours, key in self._keys.items() if key in row}
        self._found.update(values)
        for ours in _REQUIRED:
            if ours not in values:
                raise InputError(self._lacks(ours, row))
        values = {ours: value for ours, value in values.items() if value == value}  # pandas writes NaN for nothing.
        if not (agent := _name(values.get("agent"), "agent")):
            raise InputError(f"has nothing in the column {quote(self._names['agent'])}, so its agent is unknown")
        named, time = _name(values.get("trial"), "trial"), _name(values.get("time"), "time")
        order, clock = _order(time)
        self._check_alike("trial", "a trial" if named else "no trial", where)
        self._check_alike("time", clock, where)
        to, prompt = _recipients(values.get("to")), _prompt(values.get("prompt"))
        return Message(named or trial, agent, as_text(values.get("text")), order, time, to, prompt)

    def _check_alike(self, column: str, sort: str, where: str) -> None:
        """Refuse a column that is only partly filled in, since any guess could misplace a message."""
        first_sort, first_where = self._first.setdefault(column, (sort, where))
        if sort != first_sort:
            raise InputError(f"has {sort}, but {first_where} has {first_sort}; mend it, or add --column {column}=")

    def _lacks(self, ours: str, names: Iterable[str]) -> str:
        found = ", ".join(map(quote, islice(names, 20)))
        return f"has no column {quote(self._names[ours])} among {found}; name the right one with --column {ours}=NAME"

    def _json_rows(self) -> Iterator[_Row]:
        for count, (line, value) in enumerate(json_values(self._path)):
            where = f"line {line:,}"
            if isinstance(value, list):
                yield from self._listed(value, {}, where, str(count))
                continue
            row = self._flattened(value, where)
            lists = [items for items in row.values() if isinstance(items, list) and items and self._is_row(items[0])]
            if len(lists) == 1 and not self._has_required(row):
                # An object that holds a list of messages is a conversation, and they share its other values.
                shared = {key: row[key] for ours, key in self._keys.items() if ours == "trial" and key in row}
                yield from self._listed(lists[0], shared, where, str(count))
            else:
                yield where, row, "0"

    def _listed(self, items: list[Any], shared: Mapping[str, Any], start: str, trial: str) -> Iterator[_Row]:
        for number, item in enumerate(items, start=1):
            where = f"item {number:,} of the list at {start}"
            yield where, {**shared, **self._flattened(item, where)}, trial

    def _is_row(self, value: object) -> bool:
        return isinstance(value, dict) and any(self._keys[ours] in self._flattened(value, "") for ours in _REQUIRED)

    def _has_required(self, names: Iterable[str]) -> bool:
        return {self._keys[ours] for ours in _REQUIRED}.issubset(names)

    def _flattened(self, value: object, where: str) -> dict[str, Any]:
        """Return an object's values by folded name, with any that a name such as `message.content` reaches."""
        if not isinstance(value, dict):
            raise InputError(f"{where} is not a JSON object, which a message must be")
        row = {_fold(name): inner for name, inner in value.items()}
        for ours, theirs in self._names.items():
            if theirs in value:  # Two names may fold alike, as do `_text` and `text`.
                row[self._keys[ours]] = value[theirs]
            elif "." in theirs:
                inner: Any = value
                for name in theirs.split("."):
                    inner = inner.get(name, ...) if isinstance(inner, dict) else ...
                if inner is not ...:
                    row[self._keys[ours]] = inner
        return row

    def _csv_rows(self) -> Iterator[_Row]:
        csv.field_size_limit(MAX_PIECE)
        lines = lines_of(self._path)
        top = list(islice(lines, _MOST_TITLE_LINES))
        if not "".join(top).strip():
            return
        above, delimiter, header = self._header(top)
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
                yield where, dict(zip(header, cells, strict=False)), "0"
        except csv.Error as error:
            raise InputError(
                f"line {end + 1:,} is not CSV ({error}); close its quotes, and double any quote inside a text"
            ) from None

    def _header(self, top: list[str]) -> tuple[int, str, list[str]]:
        """Return the header's line, which is the first that names our columns, with its delimiter and folded names."""
        splits = [
            (number, delimiter, cells)
            for number, line in enumerate(top)
            for delimiter in ",;\t|"
            for cells in csv.reader([line[:100_000]], delimiter=delimiter)
        ]
        for number, delimiter, cells in splits:
            if self._has_required(header := _folded(cells)):
                if twice := [self._names[ours] for ours, key in self._keys.items() if header.count(key) > 1]:
                    raise InputError(f"line {number + 1} has the column {quote(twice[0])} twice")
                return number + 1, delimiter, header
        number, _, cells = next((split for split in splits if sum(map(bool, split[2])) > 1), splits[0])
        lacking = next(ours for ours in _REQUIRED if self._keys[ours] not in _folded(cells))
        raise InputError(f"line {number + 1} {self._lacks(lacking, cells)}")


def _folded(cells: list[str]) -> list[str]:
    return [fold(cell[:200]).strip('"') for cell in cells]


def _name(value: object, column: str) -> str:
    """Return a name or a time as one line of text. A spreadsheet or pandas may have turned 3 into 3.0."""
    if isinstance(value, dict | list):
        raise InputError(f"has a list or an object as its {column}; choose a field with --column {column}=NAME.FIELD")
    text = "" if value is None else " ".join(unicodedata.normalize("NFKC", str(value)).split())
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _order(time: str) -> tuple[float, str]:
    """Return a number that sorts a time, and which sort of time it is."""
    if not time:
        return 0, "no time"
    if _NUMBER.fullmatch(time) and math.isfinite(number := float(time)):
        # A count of nanoseconds has more digits than a float.
        return int(time) if time.isdecimal() and number < 9e18 else number, "a number as its time"
    moment = _moment(time)
    if moment.tzinfo:
        return moment.timestamp(), "a time with a zone"
    return moment.replace(tzinfo=UTC).timestamp(), "a time without a zone"


def _moment(time: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", time).replace(" UTC", "Z"))
    for day, clock in product(_DAYS, _CLOCKS):
        with suppress(ValueError):
            return datetime.strptime(time.replace(",", ""), day + clock)
    why = "in which day and month could be either way round" if "/" in time else "which cannot be read"
    raise InputError(
        f"has the time {quote(time)}, {why}; write times as numbers or like 2025-03-14T09:26:53, or add "
        "--column time= to keep the order of the file"
    )


def _recipients(value: object) -> str | list[str]:
    return [_name(name, "to") for name in value] if isinstance(value, list) else _name(value, "to")


def _prompt(value: object) -> list[PromptPart]:
    if isinstance(value, list) and all(isinstance(item, dict) and "role" in item for item in value):
        return [PromptPart(str(item["role"]), as_text(item.get("content", item))) for item in value]
    text = as_text(value)
    return [PromptPart("", text)] if text.strip() else []


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Say whether a row is the header again, as where two files were joined."""
    return all(len(cell) < 200 and _fold(cell) == name for cell, name in zip(cells, header, strict=False))
