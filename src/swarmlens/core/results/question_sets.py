"""A user's own questions, as a folder keeps them. Their id is a hash, so edited questions never pool with the old."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from swarmlens.core.results.rubric import NO_LABEL, Channel, RubricQuestion
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.text import digest, fold, quote, short_id

MAX_QUESTIONS, MAX_CHOICES = 50, 50
_COLUMNS = ("item", "text", "channel", "seed", "origin", "rater", "trials")
"""Those that stand beside the questions' own, on a sheet and in the table of labels."""


class Selection(BaseModel, frozen=True):
    """Which words of a trace are graded. With neither kinds nor tools, every answer is."""

    kinds: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    """With none, all that are not private."""
    context: int = 0
    """How many of the latest messages that the agent had read are shown with its own."""


class QuestionSet(BaseModel, frozen=True):
    id: str
    background: str
    channels: tuple[Channel, ...]
    """Each name ends in `@` and the id, and so does the channel of each label."""
    selection: Selection | None = None
    """With None, the items come from the code of a game's rubric."""

    @classmethod
    def of(cls, background: str, channels: Sequence[Channel], items_from: Selection | Sequence[object]) -> Self:
        """Check some questions and give them their id. `items_from` is a selection, or what identifies some code."""
        selection = items_from if isinstance(items_from, Selection) else None
        channels = [channel._replace(questions=tuple(map(_checked, channel.questions))) for channel in channels]
        _check_names(channels)
        background = _tidied(background)
        hashed = digest([background, channels, selection.model_dump() if selection else items_from])
        id = short_id(hashed)
        named = tuple(channel._replace(name=f"{channel.name}@{id}") for channel in channels)
        return cls(id=id, background=background, channels=named, selection=selection)


def _check_names(channels: Sequence[Channel]) -> None:
    names = [question.name for channel in channels for question in channel.questions]
    if not 0 < len(names) <= MAX_QUESTIONS:
        raise InputError(f"there must be from 1 to {MAX_QUESTIONS} questions, not {len(names):,}")
    for listed in (names, [channel.name for channel in channels]):
        folded = list(map(fold, listed))
        for name in listed:
            if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
                raise InputError(f"{quote(name)} cannot be a name; use one word of ASCII letters, digits and _")
            if folded.count(fold(name)) > 1:
                raise InputError(f"the name {name} is used twice")
    for name in names:
        if fold(name) in _COLUMNS or hasattr(Answer, name) or name.startswith("model_"):
            raise InputError(f"the name {name} is taken; give that question another")


def _tidied(text: str) -> str:
    """Drop the differences of spacing and of how accents are encoded, which would make another id."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _checked(question: RubricQuestion) -> RubricQuestion:
    name, choices = question.name, tuple(_tidied(str(choice)) for choice in question.choices)
    if not question.text.strip():
        raise InputError(f"the question {name} has no text")
    if isinstance(question.choices, str) or not 2 <= len(choices) <= MAX_CHOICES:
        raise InputError(f"the question {name} needs a list of 2 to {MAX_CHOICES} choices")
    spellings = list(map(RubricQuestion.spelling, choices))
    for choice, spelling in zip(choices, spellings, strict=True):
        if choice.lower() in NO_LABEL or not spelling:
            raise InputError(f"{quote(choice)} cannot be a choice of {name}, since on a sheet it means no label")
        if spellings.count(spelling) > 1:
            raise InputError(f"the question {name} has the choice {quote(choice)} twice")
    return RubricQuestion(name, _tidied(question.text), choices)
