"""Answers in disguise. A game can still compare them and count with them, but they print as nonsense.

So a string that a game builds from one shows where it came from, whichever way it was built.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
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
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_TESTS = ("eq", "ne", "lt", "le", "gt", "ge", "hash", "bool")
_CONVERSIONS = ("int", "float", "neg", "abs", "round", "floor", "ceil", "trunc")
_FEWEST_WORDS_OF_PROSE = 4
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
        # A short answer may be a key of the game's own dict. Prose must not find what was cached for its true words.
        return hash(self.true) if len(self.true.split()) < _FEWEST_WORDS_OF_PROSE else super().__hash__()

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

    def __hash__(self) -> int:
        return hash(self.true)

    def __str__(self) -> str:
        return self.true

    def __format__(self, spec: str) -> str:
        return format(super().__str__(), spec)


class DisguisedNumber:
    """A number that acts as `true` does. What is computed from it is a plain number again, and so counts as an act."""

    true: Any

    def __new__(cls, value: Any) -> Any:
        """Return a plain number, since `statistics` gives its results the type of its input."""
        return int(value) if issubclass(cls, int) else float(value)

    @staticmethod
    def covering(true: float, held: int | None = None) -> "DisguisedNumber":
        """`held` is the value for code that goes round a number's methods, as JSON and `%d` do."""
        value = true if held is None else held
        number = int.__new__(_Integer, value) if type(true) is int else float.__new__(_Float, value)
        number.true = true
        return number

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return _LETTER

    def __format__(self, spec: str) -> str:
        return _LETTER


def _as_true(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.true, name)(*map(_true, others))


for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_TESTS, *_CONVERSIONS):
    setattr(DisguisedNumber, f"__{_name}__", _as_true(f"__{_name}__"))


class _Integer(DisguisedNumber, int):
    pass


class _Float(DisguisedNumber, float):
    pass


def _true(value: object) -> Any:
    return value.true if isinstance(value, _Text | DisguisedNumber) else value


def disguised(answer: A, source: Place, templates: str, only: Collection[str] | None = None) -> A:
    """Return a copy of an answer in disguise, or with `only` some of its words in disguise.

    `templates` is the text of the game's prompts. It and those words are in lower case.
    """
    choices = _choices_of(type(answer))

    def disguise(value: Any) -> object:
        if type(value) in (str, SourcedText):
            text = str(value)
            nonsense = _nonsense(text, templates) if only is None else _partly_nonsense(text, only)
            return (_Choice if text in choices else _Text).covering(text, nonsense, source)
        return DisguisedNumber.covering(value) if type(value) in (int, float) else value

    return with_values(answer, disguise)


def with_marks(answer: A, marks: Iterator[int]) -> A:
    """Return a copy of an answer in which each number holds the next of some marks, and still acts as it did."""

    def mark(value: Any) -> object:
        return DisguisedNumber.covering(value, next(marks)) if type(value) in (int, float) else value

    return with_values(answer, mark)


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
