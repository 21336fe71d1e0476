"""Choosing and ordering the rows of a table, as `--where "accuracy<0.5"` and `--sort -accuracy` do."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.text import as_typed, pick, quote, unknown

Terms = str | Iterable[str] | None
"""One filter or column, or several."""
_FORM = re.compile(r"\s*([\w.-]+)\s*(<=|>=|==|!=|<|>|=)\s*([^\s<>=].*?)\s*")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_UNSET = as_typed(None)


class Filter(NamedTuple):
    """A test of one column, such as `accuracy<0.5` or `protocol=broadcast`."""

    column: str
    sign: str
    value: str
    number: float | None
    """The value, if it is a number. True and false are 1 and 0."""

    @classmethod
    def parse(cls, text: str) -> Self:
        wrong = InputError(
            f'--where takes a column, a sign and a value, in quotes, as in "accuracy<0.5" or "protocol=broadcast", not '
            f"{quote(text)}; repeat --where for each test"
        )
        if not (found := _FORM.fullmatch(str(text))):
            raise wrong
        column, sign, value = found.groups()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        number = _number(value)
        if number is None and sign in _ORDERS:
            raise wrong
        return cls(column, sign, value, number)

    def accepts(self, value: object) -> bool:
        if self.sign in _ORDERS and self.number is not None:
            return isinstance(value, int | float) and bool(_ORDERS[self.sign](value, self.number))
        is_equal = value == self.number if isinstance(value, int | float) else as_typed(value) == self.value
        return is_equal != (self.sign == "!=")

    def check(self, held: Collection[object]) -> None:
        """Refuse a test that makes no sense for a column's values, since its answer would pass for a finding."""
        values = [value for value in held if value is not None]
        if not values or self.value == _UNSET:
            return
        if self.number is not None and any(isinstance(value, int | float) for value in values):
            return
        if self.sign in _ORDERS:
            raise InputError(f"the column {self.column} holds text, so test it with = or !=, and not {self.sign}")
        if self.value not in map(as_typed, values):
            raise unknown(f"value of {self.column}", self.value, map(as_typed, values))

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{self.value}"


def _number(text: str) -> float | None:
    try:
        number = float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return None
    return None if math.isnan(number) else number


class SortKey(NamedTuple):
    column: str
    descending: bool = False


@dataclass(frozen=True)
class Selection:
    """Filters that a row must all pass, and the columns that order the rows that do."""

    filters: Sequence[Filter] = ()
    keys: Sequence[SortKey] = ()

    @classmethod
    def parse(cls, where: Terms = None, sort: Terms = None) -> Self:
        names = [name.strip() for term in _listed(sort) for name in term.split(",")]
        if not all(name.removeprefix("-") for name in names):
            raise InputError("--sort takes columns, as in --sort agents or --sort -accuracy,agents")
        keys = [SortKey(name.removeprefix("-"), name.startswith("-")) for name in names]
        return cls([Filter.parse(term) for term in _listed(where)], keys)

    def __bool__(self) -> bool:
        return bool(self.filters or self.keys)

    @property
    def columns(self) -> list[str]:
        return [*(test.column for test in self.filters), *(key.column for key in self.keys)]

    def among(self, columns: Collection[str]) -> Self:
        """Return the selection with its columns spelled as the table spells them. Any other column is an error."""
        return type(self)(
            [test._replace(column=pick("column", test.column, columns)) for test in self.filters],
            [key._replace(column=pick("column", key.column, columns)) for key in self.keys],
        )

    def apply(self, rows: Iterable[Row]) -> list[tuple[int, Row]]:
        """Return the chosen rows in order, each with its old position. Rows that fail are not held."""
        held: dict[str, dict[object, None]] = {name: {} for name in self.columns}
        chosen = []
        for position, row in enumerate(rows):
            for name, values in held.items():
                if not isinstance(value := row.get(name), str | int | float | None):
                    raise InputError(f"the column {name} holds lists; --where and --sort need numbers or text")
                values[value] = None
            if all(test.accepts(row.get(test.column)) for test in self.filters):
                chosen.append((position, row))
        for test in self.filters:
            test.check(held[test.column])
        for key in reversed(self.keys):
            chosen = _sorted(chosen, key)
        return chosen


def _listed(terms: Terms) -> list[str]:
    return [terms] if isinstance(terms, str) else list(map(str, terms or ()))


def _sorted(rows: list[tuple[int, Row]], key: SortKey) -> list[tuple[int, Row]]:
    """Sort by one column. Rows that lack it come last in either direction."""

    def rank(placed: tuple[int, Row]) -> tuple[bool, Any]:
        value = placed[1][key.column]
        return isinstance(value, str), value

    having = [placed for placed in rows if placed[1].get(key.column) is not None]
    lacking = [placed for placed in rows if placed[1].get(key.column) is None]
    return sorted(having, key=rank, reverse=key.descending) + lacking
