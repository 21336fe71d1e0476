"""The rows of a JSON or JSON Lines file, in whichever lists and objects they lie."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarmlens.errors import InputError
from swarmlens.programs.logs.cells import name_in
from swarmlens.programs.logs.columns import LIST, Columns, Row, listed
from swarmlens.programs.logs.files import json_values
from swarmlens.programs.logs.names import ROUND, RUN, folded, likeness
from swarmlens.text import quote

_DEEPEST = 8
_RUN_KEY = re.compile(rf"({RUN}|seed|session|sample)([\W_]+\w|\d).*", re.IGNORECASE)
_ROUND_KEY = re.compile(rf"({ROUND})(\d{{1,9}})")
_RUNS, _ROUNDS = re.compile(f"({RUN}|session|sample)e?s"), re.compile(f"({ROUND})s")
_ROUND_COLUMN = re.compile(f"({ROUND})(id|no|num|number|idx|index)?")


@dataclass
class _Run:
    """The messages of one list, or of the lists that are its rounds."""

    label: str = ""
    name: str = ""
    """Given at its first row, so that an object which only holds other runs takes no name."""

    def within(self, label: str) -> "_Run":
        return _Run(f"{self.label} {label}".strip())


class JsonRows:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._names = Counter[str]()

    def rows(self, path: Path) -> Iterator[tuple[str, Row]]:
        """Yield each row with its place in the file. A row in a list has the column `@list`."""
        whole = _Run()
        for line, value in json_values(path):
            where = f"line {line:,}"
            if isinstance(value, dict) and (row := self._as_row(value)) is not None:
                yield where, row
            else:
                yield from self._item(value, where, {}, whole, "")

    def _item(self, value: object, where: str, shared: Row, run: _Run, key: str) -> Iterator[tuple[str, Row]]:
        """Yield the rows of an item of the list called `key`. It is a row, a round of the list's run, or a run."""
        is_round = bool(_ROUNDS.fullmatch(folded(key)))
        if isinstance(value, list):
            yield from self._list(value, where, shared, run if is_round else run.within(""), "")
            return
        if not isinstance(value, dict):
            raise InputError(f"{where} is not a JSON object, which a message must be")
        if (row := self._as_row(value)) is not None:
            # A row's own columns come first, so that they are preferred to those of the objects around it.
            yield where, row | shared | {LIST: self._name(run)} | row
            return
        if not is_round and not _RUNS.fullmatch(folded(key)) and "id" not in value:
            is_round = any(_ROUND_COLUMN.fullmatch(folded(name)) for name in value)
        label = "" if isinstance(value.get("id"), dict | list) else name_in(value.get("id"), "id")
        self._columns.note((), ["id"] if label and not is_round else [])
        yield from self._object(value, where, shared, run if is_round else run.within(label), "", is_round)

    def _list(self, items: list[Any], where: str, shared: Row, run: _Run, key: str) -> Iterator[tuple[str, Row]]:
        if where.count(" of the list ") > _DEEPEST:
            raise InputError(f"{where} is nested too deeply")
        named = f"{quote(key)} " if key else ""
        for number, item in enumerate(items, start=1):
            yield from self._item(item, f"item {number:,} of the list {named}at {where}", shared, run, key)

    def _object(
        self, value: Row, where: str, shared: Row, run: _Run, key: str, is_round: bool
    ) -> Iterator[tuple[str, Row]]:
        """Yield the rows inside an object. They share those of its values that can tell runs or rounds apart."""
        held = {name: inner for name, inner in value.items() if self._holds(inner, _DEEPEST)}
        others = self._columns.flattened({name: inner for name, inner in value.items() if name not in held})
        self._columns.note(others)
        shared = shared | {name: inner for name, inner in others.items() if self._is_shared(name, is_round)}
        rounds = {name: int(found[2]) for name in held if (found := _ROUND_KEY.fullmatch(folded(name)))}
        are_rounds = len(rounds) == len(held)
        are_runs = not are_rounds and (_RUNS.fullmatch(folded(key)) or all(map(_RUN_KEY.fullmatch, held)))
        if len(held) > 1 and not are_rounds and not are_runs and "trial" not in self._columns.stated:
            raise InputError(
                f"{where} has messages under {listed(list(held))}; add --column trial={LIST} if each of those is a "
                "run, or --column trial= if they are all one run"
            )
        for name in sorted(held, key=lambda name: rounds[name]) if are_rounds else held:
            own = run.within(name) if are_runs or (len(held) > 1 and not are_rounds) else run
            if isinstance(held[name], list):
                yield from self._list(held[name], where, shared, own, name)
            else:
                yield from self._object(held[name], where, shared, own, name, are_rounds)

    def _as_row(self, value: Row) -> Row | None:
        """Return an object as a row, unless it is no message itself and holds some."""
        row = self._columns.flattened(value)
        return None if self._columns.lacking(row) and self._holds(value, _DEEPEST) else row

    def _is_shared(self, name: str, is_round: bool) -> bool:
        if self._columns.is_stated(name, "trial", "time", "to"):
            return True
        like = likeness(name)
        return like is not None and (like.ours != "time" or is_round)

    def _holds(self, value: object, depth: int) -> bool:
        """Say whether there is a list of messages at or inside a value."""
        if not depth or not isinstance(value, dict | list):
            return False
        if isinstance(value, dict):
            return any(self._holds(inner, depth - 1) for inner in value.values())
        return any(self._is_message(item) or self._holds(item, depth - 1) for item in value)

    def _is_message(self, value: object) -> bool:
        return isinstance(value, dict) and not self._columns.lacking(self._columns.flattened(value))

    def _name(self, run: _Run) -> str:
        """Name a run by its key or its id, or else by its number. Two runs never share a name."""
        if not run.name:
            run.name = label = run.label or str(len(self._names))
            while self._names[run.name]:
                self._names[label] += 1
                run.name = f"{label} ({self._names[label]})"
            self._names[run.name] = 1
        return run.name
