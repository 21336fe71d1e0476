"""Which of a table's columns holds what."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from swarmlens.errors import InputError
from swarmlens.programs.logs.content import THINKING_FIELDS
from swarmlens.programs.logs.names import folded, likeliest, likeness
from swarmlens.text import quote

COLUMNS = ("text", "agent", "trial", "time", "to", "prompt")
REQUIRED = ("text", "agent")
LIST = "@list"
"""A column that the rows of a JSON list are given. It names that list."""
_CHAT_FIELDS = ("role", "type", "event", "tool_calls", "function_call", "tool_call_id", *THINKING_FIELDS)
_MOST_NAMES, _MOST_SHOWN, _DEEPEST = 1_000, 20, 3

Row = dict[str, Any]


class Layout(NamedTuple):
    """What the columns of a row hold. Rows that have the same names share one."""

    names: dict[str, list[str]]
    """The row's names for ours. Only a trial or a time can be made of several."""
    chat: dict[str, str]
    """The row's names for the fields of a chat message that lie beside its text."""
    doubtful: list[tuple[str, str, bool]]
    """The unused columns that may stand for one of ours: its name, ours, and whether it plainly does."""


class Columns:
    """`stated` maps our names to the file's. An empty name says that the file has no such column."""

    def __init__(self, stated: Mapping[str, str]) -> None:
        self.stated = stated
        self.guessed: set[str] = set()
        """Those of ours for which a column of another name was taken unasked."""
        self.used: dict[str, str] = {}
        """The file's name for each of ours that some message has."""
        self._wanted = {ours: re.sub(r"\[(-?\d+)]", r".\1", stated.get(ours, ours)) for ours in COLUMNS}
        self._paths = [name for ours in COLUMNS for name in self._parts(ours) if "." in name]
        self._seen: dict[str, None] = {}
        self._taken: set[str] = set()
        self._layouts: dict[tuple[str, ...], Layout] = {}

    def flattened(self, value: Row) -> Row:
        """Return an object with the values inside its objects, and any that a path such as `choices.0.text` reaches."""
        if not self._paths and dict not in map(type, value.values()):
            return value
        row = _with_fields(value, _DEEPEST)
        for path in self._paths:
            parent = path.rpartition(".")[0]
            holder = _follow(value, parent)
            if isinstance(holder, dict):
                row = row | {f"{parent}.{name}": inner for name, inner in holder.items()}
            elif (found := _follow(value, path)) is not None:
                row[path] = found
        return row

    def find(self, ours: str, names: Collection[str]) -> list[str]:
        """Return a row's names for one of ours."""
        if whole := _named(self._wanted[ours], names):
            return [whole]
        parts = [_named(part, names) for part in self._parts(ours)]
        return parts if all(parts) else []

    def lacking(self, names: Collection[str]) -> list[str]:
        """Return which of the text and the agent a row lacks."""
        if self._wanted["text"] in names and self._wanted["agent"] in names:
            return []
        return [ours for ours in REQUIRED if not _named(self._wanted[ours], names)]

    def beside_text(self, field: str) -> str:
        """Return the name of a field of the object that holds the text."""
        return "".join(self._wanted["text"].rpartition(".")[:2]) + field

    def is_stated(self, name: str, *among: str) -> bool:
        return any(folded(name) == folded(part) for ours in among if ours in self.stated for part in self._parts(ours))

    def layout(self, row: Row) -> Layout:
        """Return the layout of a message's row."""
        names = tuple(row)
        if (layout := self._layouts.get(names)) is None:
            if len(self._layouts) >= _MOST_NAMES:
                self._layouts.clear()
            layout = self._layouts[names] = self._lay_out(names)
        return layout

    def _lay_out(self, names: tuple[str, ...]) -> Layout:
        found = {ours: theirs for ours in COLUMNS if (theirs := self.find(ours, names))}
        taken = {name for theirs in found.values() for name in theirs}
        inside_taken = tuple(f"{name}." for name in taken)
        free = [name for name in names if name not in taken and not name.startswith(inside_taken)]
        alike = [(name, *like) for name in free if (like := likeness(name)) and like.ours not in self.stated]
        for ours in ("trial", "time", "to"):
            plain = [name for name, kind, is_plain in alike if kind == ours and is_plain]
            if plain and ours not in found and (chosen := self._guess(ours, plain)):
                found[ours] = [chosen]
                taken.add(chosen)
        doubtful = [each for each in alike if each[0] not in taken and not (each[1] == "to" and "to" in found)]
        self.used |= {ours: ",".join(theirs) for ours, theirs in found.items() if ours not in self.used}
        self.note(names, taken)
        chat = {field: name for field in _CHAT_FIELDS if (name := _named(self.beside_text(field), names))}
        return Layout(found, {field: name for field, name in chat.items() if [name] != found.get("text")}, doubtful)

    def _guess(self, ours: str, plain: list[str]) -> str | None:
        """Choose among the columns that plainly stand for one of ours. The others are checked against it."""
        rivals = [self.used[ours], *plain] if ours in self.used else plain
        if ours == "to" and len(rivals) > 1:
            raise InputError(
                f"has {quote(rivals[1])} where the file also has {quote(rivals[0])}, and either could be the "
                f"recipients; add {option(ours, rivals[0])} or {option(ours, rivals[1])} to choose, or "
                "--column to= for none"
            )
        if ours in self.used:
            return None
        self._wanted[ours] = min(plain, key=lambda name: folded(name) == "date")
        self.guessed.add(ours)
        return self._wanted[ours]

    def _parts(self, ours: str) -> list[str]:
        wanted = self._wanted[ours]
        return [part.strip() for part in wanted.split(",")] if ours in ("trial", "time") else [wanted]

    def note(self, names: Iterable[str], taken: Iterable[str] = ()) -> None:
        """Remember that the file has some columns, and that some were read."""
        self._seen |= dict.fromkeys(islice(names, max(_MOST_NAMES - len(self._seen), 0)))
        self._taken.update(taken)

    def left_out(self) -> list[str]:
        """Return the columns that were not read. An object of which nothing was read is named as a whole."""
        above = {name[:at] for name in self._taken for at, letter in enumerate(name) if letter == "."}
        unread = [name for name in self._seen if name not in self._taken and name not in above and name != LIST]
        parents = {name: name.rpartition(".")[0] for name in unread}
        return [name for name, parent in parents.items() if parent in above or not parent or parent not in self._seen]

    def describe_lack(self, lacking: list[str], names: list[str]) -> str:
        """Say that a row lacks the text or the agent, and which options would most likely mend that."""
        names = [name for name in names if name != LIST]
        guesses = {ours: likeliest(ours, names) for ours in lacking}
        options = " ".join(option(ours, theirs or "NAME") for ours, theirs in guesses.items())
        cure = f"try {options}" if all(guesses.values()) else f"name the right one with {options}"
        if len(lacking) > 1 and not any(guesses.values()):
            cure += ", or save it as CSV with the header agent,text and a row for each message"
        wanted = " or ".join(quote(self._wanted[ours]) for ours in lacking)
        return f"has no column {wanted} among {listed(names)}; {cure}"


def option(ours: str, theirs: str) -> str:
    """Spell an option so that it can be pasted into a shell."""
    return f"--column {shlex.quote(f'{ours}={theirs[:200]}')}"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
    return ", ".join(quote(name) if name else "one with no name" for name in names[:_MOST_SHOWN]) + more or "none"


def paths_in(row: Row) -> list[str]:
    """Name a row's values as --column would, down to the first item of each list."""
    values = islice(_inside(row, "", 2 * _DEEPEST), _MOST_NAMES)
    return [name for name, value in values if not isinstance(value, dict)]


def _named(wanted: str, names: Collection[str]) -> str:
    """Return the name that spells this one. Two can fold alike, as do `_text` and `text`, so an exact one wins."""
    if not wanted or wanted in names:
        return wanted
    key = folded(wanted)
    return next((name for name in names if folded(name) == key), "")


def _with_fields(value: Row, depth: int) -> Row:
    row = value.copy()
    for name, inner in value.items():
        if depth > 1 and type(inner) is dict:
            for field, item in (_with_fields(inner, depth - 1) if dict in map(type, inner.values()) else inner).items():
                row.setdefault(f"{name}.{field}", item)
    return row


def _inside(value: object, start: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {"0": value[0]}
    if depth and isinstance(value, dict):
        for name, inner in value.items():
            yield start + name, inner
            if isinstance(inner, dict | list):
                yield from _inside(inner, f"{start}{name}.", depth - 1)


def _follow(value: Any, path: str) -> Any:
    for name in path.split("."):
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", name) and -len(value) <= int(name) < len(value):
            value = value[int(name)]
        elif isinstance(value, dict):
            value = value.get(name)
        else:
            return None
    return value
