"""The edits that every user's game gets. Each acts at a question, so the game itself needs no code for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from swarmlens.trials.edits import Edit
from swarmlens.trials.settings import Settings
from swarmlens.trials.trial import Place, Trial


class Aimed(Edit):
    agent: int = Field(ge=0)
    step: int | None = Field(default=None, ge=0)
    kind: str | None = None

    def hits(self, place: Place) -> bool:
        return self.agent == place.agent and self.step in (None, place.step) and self.kind in (None, place.kind)


class Show(Aimed):
    """This agent is shown another value, text or JSON, of one variable of its prompt."""

    verb = "view"
    field: str
    to: str


class Overrule(Aimed):
    """One field of this agent's answer, if it gives one, becomes this text or JSON."""

    verb = "answer"
    field: str
    to: str


class Mute(Aimed):
    """This agent is not asked, and the game goes on as if it had given no valid answer."""

    verb = "silence"


EDITS = (Show, Overrule, Mute)


@dataclass(frozen=True)
class _From:
    step: int

    def __contains__(self, place: object) -> bool:
        return isinstance(place, Place) and place.step >= self.step


def cone(settings: Settings, trial: Trial, edits: Sequence[Edit]) -> _From:
    """Only the game knows who hears whom, so this is every question from the first edited step on.

    `Group` adds whatever the game goes on to ask after one of those, in case its steps start again.
    """
    return _From(min(getattr(edit, "step", None) or 0 for edit in edits))
