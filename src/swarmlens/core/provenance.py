"""Words that remember who said them. They tell the trace what a view reads, and let an edit take one message out."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from swarmlens.core.prompts import View
from swarmlens.core.questions import Place

A = TypeVar("A", bound=BaseModel)
_CONTAINERS = (list, tuple)
_UNSOURCED = {str, int, float, bool, type(None)}


class Sourced:
    """The base of anything in a view that stands for an earlier event."""

    __slots__ = ()
    source_place: Place | None


class SourcedText(str, Sourced):
    """Text from an answer. It acts as any string does, and a new string that is made from it has no source."""

    @classmethod
    def of(cls, text: str, source: Place) -> Self:
        sourced = cls(text)
        sourced.source_place = source
        return sourced


class SourcedFields(dict[str, Any], Sourced):
    """A whole answer, as a template is shown it."""


def with_source(answer: A, source: Place) -> A:
    """Return a copy of an answer in which every string knows where it was said."""

    def mark(value: object) -> object:
        return SourcedText.of(value, source) if type(value) is str or type(value) is SourcedText else value

    return with_values(answer, mark)


def with_values(answer: A, change: Callable[[Any], object]) -> A:
    """Return a copy of an answer in which each string, number or other single value has been changed."""
    # An update through `model_copy` would count each default as a field that the agent gave.
    copy = answer.__copy__()
    values = vars(copy)
    for name, value in values.items():
        values[name] = change(value) if type(value) is str else _changed(value, change)
    return copy


def _changed(value: Any, change: Callable[[Any], object]) -> Any:
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_changed(part, change) for part in value)
    if type(value) is dict:
        return {change(key): _changed(part, change) for key, part in value.items()}
    return with_values(value, change) if isinstance(value, BaseModel) else change(value)


def with_sources_of(original: object, serialized: Any) -> Any:
    """Return the JSON of a model or a dataclass, in which each string has the source that it had in the original."""
    strings = defaultdict[str, deque[str]](deque)
    for string in _strings_held(original):
        strings[str.__str__(string)].append(string)  # A subclass is told by its letters alone, as JSON has them.

    def restore(value: Any) -> Any:
        if isinstance(value, str) and (alike := strings.get(str.__str__(value))):
            held = alike.popleft()
            return held if isinstance(held, SourcedText) else value
        if isinstance(value, list):
            return list(map(restore, value))
        if isinstance(value, dict):
            return {key: restore(part) for key, part in value.items()}
        return value

    return restore(serialized)


def _strings_held(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from _strings_held(dict(value))
    elif is_dataclass(value):
        yield from _strings_held([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, dict | list | tuple | deque):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings_held(part)


def sources_in(value: object) -> list[Place]:
    """Return the source of everything that a view, or a part of one, holds."""
    return [part.source_place for part in sourced_in(value) if part.source_place is not None]


def sourced_in(value: object) -> list[Sourced]:
    """Return each part of a view that stands for an earlier event."""
    found: list[Sourced] = []
    _gather_sourced(value.variables().values() if isinstance(value, View) else [value], found)
    return found


def _gather_sourced(values: Iterable[Any], found: list[Sourced]) -> None:
    for value in values:
        if type(value) in _UNSOURCED:
            continue
        if isinstance(value, Sourced):
            found.append(value)
        elif isinstance(value, _CONTAINERS):
            _gather_sourced(value, found)
        elif isinstance(value, dict):
            _gather_sourced(value.values(), found)
        elif isinstance(value, View):
            _gather_sourced(value.variables().values(), found)


def without(view: View, hidden: Callable[[Place], bool], redact: Callable[[str], str] = str) -> View:
    """Return a view less what was said at the hidden places. `redact` rewrites the strings that have no source.

    An item of a list goes altogether if it holds hidden words and nobody else's. Elsewhere text becomes empty, and a
    whole answer becomes None, so that a template still finds every variable.
    """

    def is_gone(value: object) -> bool:
        sources = sources_in(value)
        return bool(sources) and all(map(hidden, sources))

    def clean(value: Any) -> Any:
        if isinstance(value, Sourced):
            if not is_gone(value):
                return value
            return "" if isinstance(value, str) else None
        if type(value) is str:
            return redact(value)
        if type(value) is dict:
            return {key: clean(part) for key, part in value.items()}
        if type(value) in _CONTAINERS:
            return type(value)(clean(part) for part in value if not is_gone(part))
        return value

    changes = {}
    for name, value in view.variables().items():
        cleaned = clean(value)
        if cleaned is not value and cleaned != value:
            changes[name] = cleaned
    return view.with_variables(changes) if changes else view
