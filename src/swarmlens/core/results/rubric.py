"""What a game declares about its language: which texts are graded, and which questions are asked of them."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from swarmlens.text import fold

if TYPE_CHECKING:
    from swarmlens.core.results.question_sets import QuestionSet

R = TypeVar("R")
YES, NO = "yes", "no"
NO_LABEL = ("", "n/a", "na", "#n/a")
"""What a sheet's cell holds when it gives no label."""
_SPELLINGS = dict.fromkeys(("y", "true", "1"), YES) | dict.fromkeys(("n", "false", "0"), NO)


def quoted(text: str) -> str:
    """Put text in quotes that it cannot close, so that it can pose neither as the harness nor as another player."""
    return json.dumps(text, ensure_ascii=False)


class RubricQuestion(NamedTuple):
    name: str
    text: str
    choices: tuple[str, ...] = (YES, NO)

    def choice(self, given: str) -> str | None:
        """Return the choice that an answer spells, if any."""
        if given in self.choices:
            return given
        choices, word = {self.spelling(choice): choice for choice in self.choices}, self.spelling(given)
        return choices.get(word) or choices.get(_SPELLINGS.get(word, word))

    @staticmethod
    def spelling(word: str) -> str:
        # Folding drops hyphens, and -1 is not 1.
        return word.strip().casefold() if any(map(str.isdigit, word)) else fold(word)


class Channel(NamedTuple):
    """One kind of text. A rater sees one item of it at a time, and answers all of its questions."""

    name: str
    guide: str
    questions: tuple[RubricQuestion, ...]
    on_sheets: bool = True
    """False for what only a model is asked, such as a score for a whole game."""

    @property
    def plain_name(self) -> str:
        """Return its name without the id that a user's own questions add to it."""
        return self.name.partition("@")[0]


def item_name(channel: str, step: int, agent: int) -> str:
    """Return what a label calls its item."""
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
    kind: str = ""
    """It tells apart the items of one agent, step and channel."""

    @property
    def name(self) -> str:
        name = item_name(self.channel, self.step, self.agent)
        return f"{name}/{self.kind}" if self.kind else name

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
    question_set: "QuestionSet | None" = None
    """What a folder keeps of the rubric of a game whose code it lacks. `@game` fills it in."""
