"""Writing one valid answer. The punctuation is ours; the model decides every value.

Each method is a generator that yields the reads it needs and resumes once they are filled, so that the engine can
advance many answers with one pass.
"""

import json
import re
from collections.abc import Generator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

import numpy as np

from swarmlens.models.local.chat import Chat, Prompt, Tokens
from swarmlens.models.local.draws import Draws
from swarmlens.models.local.reads import Read
from swarmlens.models.local.shapes import (
    Choice,
    Either,
    Items,
    Number,
    Record,
    Shape,
    Text,
    as_json,
    unsupported,
)
from swarmlens.models.parsing import MAX_TEXT_BYTES

_THINKING = re.compile("</?think>")
# The inside of a JSON string, and then its end, half an escape or nothing. \u could spell half a character.
_STRING = re.compile(r'((?:[^"\\\x00-\x1f]|\\["\\/bfnrt])*)(?:(".*)|\\|)', re.DOTALL)

T = TypeVar("T")
Steps = Generator[list[Read], None, T]


class Spot(NamedTuple):
    """Where a value stands in the answer."""

    path: str
    ends: tuple[str, ...]
    """Each run of punctuation that can follow it. Tokenizers merge these with the value's last character."""
    rest: str
    """Text as long as what must still be written after it."""


class Writer:
    def __init__(self, chat: Chat, prompt: Prompt, draws: Draws, cap: int) -> None:
        self._chat, self._prompt, self._draws, self._cap = chat, prompt, draws, cap
        self.text = ""
        self.choices: list[dict[str, Any]] = []
        self.limited: list[dict[str, str]] = []
        """The places where a limit, and not the model, decided."""

    def length(self, answer: str) -> int:
        """Count the tokens of an answer."""
        tokens, before = self._chat.after(self._prompt, answer), self._chat.after(self._prompt, "")
        return len(tokens) - _shared([tokens, before])

    def least(self, shape: Shape) -> str:
        """Return text as long as the room that a value needs: enough for any closed choice, and for nothing free."""
        match shape:
            case Choice():
                return max(shape.values, key=self.length)
            case Text():
                return as_json("0" * shape.shortest)
            case Number():
                return "-0." + "0" * len(str(max(shape.high, -shape.low)))
            case Record():
                return shape.opening + self._fields(shape, 0).removeprefix(", ")
            case Items():
                return f"[{', '.join([self.least(shape.shape)] * shape.fewest)}]"
            case Either():
                return min(map(self.least, shape.shapes), key=self.length)

    def _fields(self, record: Record, start: int) -> str:
        return "".join(f", {field.lead}{self.least(field.shape)}" for field in record.fields[start:]) + record.closing

    def _fits(self, more: str) -> bool:
        answer = self.text + more
        return len(answer.encode()) < self._cap or self.length(answer) <= self._cap

    def write_text(self) -> Steps[int]:
        """Let the model write freely until it ends its turn. Return the tokens, which pass the cap if it did not."""
        before = self._chat.before_text(self._prompt)
        drawn: Tokens = ()
        while len(drawn) <= self._cap:
            yield [read := Read(before + drawn)]
            token = next(self._draws.ranked(read.scores[: self._chat.size]))
            if token in self._chat.special:
                break
            drawn = (*drawn, token)
        self.text = self._chat.spell(drawn[: self._cap]).strip()
        return len(drawn)

    def write(self, shape: Shape, spot: Spot) -> Steps[None]:
        match shape:
            case Choice() | Either():
                yield from self._pick(shape, spot)
            case Text():
                yield from self._string(shape, spot)
            case Number():
                yield from self._number(shape, spot)
            case Items():
                yield from self._items(shape, spot)
            case Record():
                self.text += shape.opening
                for at, field in enumerate(shape.fields):
                    self.text += (", " if at else "") + field.lead
                    rest = self._fields(shape, at + 1) + spot.rest
                    yield from self.write(
                        field.shape, Spot(f"{spot.path}/{field.name}", _ends(shape, at, spot.ends), rest)
                    )
                self.text += shape.closing

    def _starts(self, shape: Shape, ends: tuple[str, ...]) -> list[str]:
        """List every way that a value can begin, as far as its first decision."""
        match shape:
            case Choice():
                return [value + end for value in shape.values for end in ends]
            case Text():
                return ['"']
            case Number():
                return sorted(filter(shape.begins, {text.strip() for text in self._chat.numeric.values()} - {""}))
            case Record():
                first = shape.fields[0]
                return [
                    shape.opening + first.lead + start for start in self._starts(first.shape, _ends(shape, 0, ends))
                ]
            case Items():
                empty = [] if shape.fewest else [f"[]{end}" for end in ends]
                return empty + [f"[{start}" for start in self._starts(shape.shape, _item_ends(shape, 1, ends))]
            case Either():
                return [start for branch in shape.shapes for start in self._starts(branch, ends)]

    def _pick(self, shape: Choice | Either, spot: Spot) -> Steps[None]:
        branches = list(shape.shapes) if isinstance(shape, Either) else [shape]
        if len(branches) > 1:
            roomy = [branch for branch in branches if self._fits(self.least(branch) + spot.rest)]
            if roomy and roomy != branches:
                self.limited.append({"at": spot.path, "by": "max_tokens"})
                branches = roomy
        options: dict[str, Shape] = {}
        for at, branch in enumerate(branches):
            if isinstance(branch, Choice):
                options |= {value: Choice((value,)) for value in branch.values}
            else:
                options[f"<{type(branch).__name__.lower()} {at}>"] = branch
        label = yield from self._choose({name: self._starts(of, spot.ends) for name, of in options.items()}, spot.path)
        if isinstance(options[label], Choice):
            self.text += label
        else:
            yield from self.write(options[label], spot)

    def _choose(self, options: Mapping[str, list[str]], path: str) -> Steps[str]:
        """Draw an option, whose probability is the sum over the texts that spell it."""
        if len(options) == 1:
            return next(iter(options))
        spellings = [(text, label) for label, texts in options.items() for text in texts]
        owners = dict(spellings)
        if any(owners.get(text[: at + 1], label) != label for text, label in spellings for at in range(len(text))):
            raise unsupported(f"alternatives at {path} that begin alike; put a field that tells them apart first")
        spelled = [_disjoint([self._chat.after(self._prompt, self.text + t) for t in ts]) for ts in options.values()]
        every = [tokens for option in spelled for tokens in option]
        # The tokens that all options share would cancel when the scores are normalised.
        start = _shared(every)
        wanted: dict[Tokens, set[int]] = {}
        for tokens in every:
            for at in range(start, len(tokens)):
                wanted.setdefault(tokens[:at], set()).add(tokens[at])
        yield (reads := [Read(before, sorted(following)) for before, following in wanted.items()])
        score = {(*r.tokens, t): float(s) for r in reads for t, s in zip(r.wanted or (), r.scores, strict=True)}
        total = {tokens: sum(score[tokens[: at + 1]] for at in range(start, len(tokens))) for tokens in every}
        scores = np.array([np.logaddexp.reduce([total[tokens] for tokens in option]) for option in spelled])
        label = list(options)[next(self._draws.ranked(scores))]
        self.choices.append(
            {
                "at": path,
                "chosen": label,
                "probabilities": dict(zip(options, self._draws.chances(scores), strict=True)),
                "log_probabilities": dict(zip(options, (scores - np.logaddexp.reduce(scores)).tolist(), strict=True)),
            }
        )
        return label

    def _items(self, shape: Items, spot: Spot) -> Steps[None]:
        self.text += "["
        item, count = shape.shape, 0
        while count < shape.most:
            path, comma, ends = f"{spot.path}/{count}", ", " if count else "", _item_ends(shape, count + 1, spot.ends)
            rest = f", {self.least(item)}" * (shape.fewest - count - 1) + "]" + spot.rest
            if count >= shape.fewest:
                if not self._fits(comma + self.least(item) + rest):
                    self.limited.append({"at": spot.path, "by": "max_tokens"})
                    break
                more = [","] if count else self._starts(item, ends)
                if (yield from self._choose({"<more>": more, "<end>": [f"]{e}" for e in spot.ends]}, path)) == "<end>":
                    break
            self.text += comma
            start, count = len(self.text), count + 1
            yield from self.write(item, Spot(path, ends, rest))
            if shape.unique and isinstance(item, Choice):
                item = Choice(tuple(value for value in item.values if value != self.text[start:]))
        self.text += "]"

    def _string(self, shape: Text, spot: Spot) -> Steps[None]:
        before, value = self._chat.after(self._prompt, self.text + '"'), ""
        drawn: Tokens = ()
        closed = False
        while not closed:
            yield [read := Read(before + drawn)]
            drawn, longer, closed = self._extend(drawn, read, shape)
            # Only a string that a limit ends below its minLength is ever left with this padding.
            if limit := self._limit(longer.ljust(shape.shortest), len(drawn), shape, spot):
                self.limited.append({"at": spot.path, "by": limit})
                if limit == "maxLength" and not self._limit(longer[: int(shape.longest)], 0, shape, spot):
                    value = longer[: int(shape.longest)]
                value = value.rstrip("\N{REPLACEMENT CHARACTER}").ljust(shape.shortest)
                break
            value = longer
        self.text += as_json(value)

    def _extend(self, drawn: Tokens, read: Read, shape: Text) -> tuple[Tokens, str, bool]:
        """Draw a token that keeps a string valid. Returns its tokens, its value, and whether the model closed it."""
        for token in self._draws.ranked(read.scores[: self._chat.size]):
            if token not in self._chat.special and (match := _STRING.fullmatch(self._chat.spell((*drawn, token)))):
                value = json.loads(f'"{match[1]}"')
                if not _THINKING.search(value) and (not match[2] or len(value) >= shape.shortest):
                    return (*drawn, token), value, bool(match[2])
        raise unsupported("a string, which this model's tokens cannot spell")

    def _limit(self, value: str, tokens: int, shape: Text, spot: Spot) -> str:
        if len(value) > shape.longest:
            return "maxLength"
        if len(value.encode()) > MAX_TEXT_BYTES:
            return "bytes"
        return "" if tokens <= self._cap and self._fits(as_json(value) + spot.rest) else "max_tokens"

    def _number(self, shape: Number, spot: Spot) -> Steps[None]:
        # The space before a number is left to the model, since it may be one token with the sign or the first digits.
        space = " " if self.text.endswith(" ") else ""
        tokens, written, numeric = self._chat.after(self._prompt, self.text.removesuffix(" ")), "", self._chat.numeric
        while True:
            complete = shape.allows(written.removeprefix(space))
            allowed = [
                token
                for token, text in numeric.items()
                if (complete and text[0] in ",]}")
                or ((written + text).startswith(space) and shape.begins((written + text).removeprefix(space)))
            ]
            yield [read := Read(tokens, allowed)]
            token = allowed[next(self._draws.ranked(read.scores))]
            if numeric[token][0] in ",]}":
                break
            tokens, written = (*tokens, token), written + numeric[token]
        self.text += written.removeprefix(space)


def _ends(record: Record, at: int, ends: tuple[str, ...]) -> tuple[str, ...]:
    return (",",) if at + 1 < len(record.fields) else tuple(record.closing + end for end in ends)


def _item_ends(items: Items, count: int, ends: tuple[str, ...]) -> tuple[str, ...]:
    more = (",",) if count < items.most else ()
    closings = tuple(f"]{end}" for end in ends) if count >= items.fewest else ()
    return more + closings


def _shared(sequences: Sequence[Tokens]) -> int:
    """Count the tokens that they all start with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))))


def _disjoint(sequences: list[Tokens]) -> list[Tokens]:
    """Leave out the sequences that continue another, whose probability is already counted in that one's."""
    every = set(sequences)
    return sorted(tokens for tokens in every if not any(tokens[:at] in every for at in range(len(tokens))))
