"""Answers in disguise. A game can still compare them and count with them, but they print as nonsense.

So a string that a game builds from one shows where it came from, whichever way it was built.
"""

import json
import re
from collections.abc import Collection, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, Self

from swarmlens.core.provenance import SourcedText, with_values
from swarmlens.core.questions import Place
from swarmlens.models.parsing import A, Answer, schema_of

_LETTER = "\N{LATIN SMALL LETTER QP DIGRAPH}"
_DIGITS = "".join(chr(ord("\N{ARABIC-INDIC DIGIT ZERO}") + digit) for digit in range(10))
"""`int`, `float` and regular expressions read these as they read any digits."""
NONSENSE = re.compile(f"[{_LETTER}{_DIGITS}]")
_WORD_BEFORE_LABEL_END = re.compile(r"(\w+|[^\s\x00-\x7f])(?=([^\n:>]{0,30}[:>])?)")


class _Text(SourcedText):
    """Nonsense of the same length as `true`, which answers the usual tests of a string as `true` would."""

    true: str

    @classmethod
    def covering(cls, true: str, nonsense: str, source: Place | None) -> Self:
        text = cls(nonsense)
        text.true, text.source_place = true, source
        return text

    def __eq__(self, other: object) -> bool:
        return bool(self.true == _true(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: str) -> bool:
        return bool(self.true < _true(other))

    def __gt__(self, other: str) -> bool:
        return bool(self.true > _true(other))

    def __le__(self, other: str) -> bool:
        return not self > other

    def __ge__(self, other: str) -> bool:
        return not self < other

    def __hash__(self) -> int:
        return hash(self.true)

    def __contains__(self, part: object) -> bool:
        return _true(part) in self.true

    def startswith(self, *arguments: Any) -> bool:
        return self.true.startswith(*arguments)

    def endswith(self, *arguments: Any) -> bool:
        return self.true.endswith(*arguments)

    def strip(self, characters: str | None = None) -> str:
        return _Text.covering(self.true.strip(characters), super().strip(characters), None)

    def lower(self) -> str:
        return _Text.covering(self.true.lower(), super().lower(), None)

    def casefold(self) -> str:
        return _Text.covering(self.true.casefold(), super().casefold(), None)

    def upper(self) -> str:
        return _Text.covering(self.true.upper(), super().upper(), None)


class _Choice(_Text):
    """One of a field's fixed choices. With `str`, a game announces it as an act, in words that are its own."""

    def __str__(self) -> str:
        return self.true

    def __format__(self, spec: str) -> str:
        return format(super().__str__(), spec)


class DisguisedNumber:
    """A number that keeps its value. Whatever is computed from it is a plain number again, and so counts as an act."""

    def __repr__(self) -> str:
        return _LETTER

    def __format__(self, spec: str) -> str:
        return _LETTER


class _Integer(DisguisedNumber, int):
    pass


class _Float(DisguisedNumber, float):
    pass


def _true(value: object) -> Any:
    return value.true if isinstance(value, _Text) else value


def disguised(answer: A, source: Place, templates: str, only: Collection[str] | None = None) -> A:
    """Return a copy of an answer in disguise, or with `only` some of its words in disguise.

    `templates` is the text of the game's prompts. It and those words are in lower case.
    """
    choices = _choices_of(type(answer))

    def disguise(value: object) -> object:
        if type(value) in (str, SourcedText):
            text = str(value)
            nonsense = _nonsense(text, templates) if only is None else _partly_nonsense(text, only)
            return (_Choice if text in choices else _Text).covering(text, nonsense, source)
        if type(value) is int:
            return _Integer(value)
        return _Float(value) if type(value) is float else value

    return with_values(answer, disguise)


def is_wholly_disguised(answer: Answer) -> bool:
    """Say whether an answer holds no truth value and no member of an `Enum`, which can have no disguise."""
    values: list[object] = []
    with_values(answer, values.append)
    return not any(isinstance(value, bool | Enum) for value in values)


def _nonsense(text: str, templates: str) -> str:
    def covered(match: re.Match[str]) -> str:
        word, rest_of_label = match.groups()
        # A game finds its way in prose by the labels that its prompts ask for, such as "ANSWER:" or "<move>".
        if rest_of_label and (word + rest_of_label).casefold() in templates:
            return word
        return _covered(word)

    nonsense = _WORD_BEFORE_LABEL_END.sub(covered, text)
    return re.sub(r"\S", _LETTER, text) if nonsense == text else nonsense


def _partly_nonsense(text: str, words: Collection[str]) -> str:
    return re.sub(r"\w+", lambda word: _covered(word[0]) if word[0].casefold() in words else word[0], text)


def _covered(word: str) -> str:
    return "".join(_DIGITS[int(letter)] if letter.isdecimal() else _LETTER for letter in word)


@lru_cache(maxsize=1_024)
def _choices_of(model: type[Answer]) -> set[str]:
    return {choice for choice in _choices_in(json.loads(schema_of(model))) if isinstance(choice, str)}


def _choices_in(schema: object) -> Iterator[object]:
    if isinstance(schema, dict):
        yield from schema.get("enum", [schema.get("const")])
        yield from _choices_in(list(schema.values()))
    elif isinstance(schema, list):
        for part in schema:
            yield from _choices_in(part)
