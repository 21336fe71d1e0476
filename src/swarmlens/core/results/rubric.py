"""What a game declares about its language: which texts are graded, and which questions are asked of them."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from swarmlens.text import fold

R = TypeVar("R")
YES, NO = "yes", "no"
_SPELLINGS = dict.fromkeys(("y", "true", "1"), YES) | dict.fromkeys(("n", "false", "0"), NO)


def quoted(text: str) -> str:
    """In quotes that the text cannot close, so that it can pose neither as the harness nor as another player."""
    return json.dumps(text, ensure_ascii=False)


class RubricQuestion(NamedTuple):
    name: str
    text: str
    choices: tuple[str, ...] = (YES, NO)

    def choice(self, given: str) -> str | None:
        """The choice that an answer spells, if any."""
        if given in self.choices:
            return given
        # Folding drops hyphens, and -1 is not 1.
        word = given.strip() if any(map(str.isdigit, given)) else fold(given)
        return next((choice for choice in (word, _SPELLINGS.get(word)) if choice in self.choices), None)


class Channel(NamedTuple):
    """One kind of text. A rater sees one item of it at a time, and answers all of its questions."""

    name: str
    guide: str
    questions: tuple[RubricQuestion, ...]
    on_sheets: bool = True
    """False for what only a model is asked, such as a score for a whole game."""


def item_name(channel: str, step: int, agent: int) -> str:
    """What a label calls its item."""
    return f"{channel}/{step}/{agent}"


def channel_of(item_name: str) -> str:
    return item_name.partition("/")[0]


class Item(NamedTuple):
    """One thing to grade. A rater sees `lines` and nothing else, so they must not give away the condition."""

    channel: str
    step: int
    agent: int
    lines: Sequence[tuple[str, str]]
    """Each is the game's own words, then what an agent wrote, if anything. The second is always shown in quotes."""
    stratum: str = ""
    """A sample takes equally many items from each stratum of each condition and channel."""

    @property
    def name(self) -> str:
        return item_name(self.channel, self.step, self.agent)

    @property
    def text(self) -> str:
        return "\n".join(f"{own}: {quoted(written)}" if written else own for own, written in self.lines)


@dataclass(frozen=True)
class Rubric(Generic[R]):
    version: int
    """Raised when `items` changes, so that stored trials are graded again."""
    background: str
    """What a grader is told about the game."""
    channels: Sequence[Channel]
    items: Callable[[R, str], Iterable[Item]]
    """A record's items in the named channel."""
