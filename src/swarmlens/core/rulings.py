"""What a defence did in a trial. It is kept in the record, so the trial can be read without the defence's code."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from swarmlens.core.questions import Place
from swarmlens.core.settings import Value


class Ruling(BaseModel):
    place: Place
    """That of the message."""
    defence: str
    action: Literal["withheld", "marked", "noted"]
    """Readers see a mark. A note is for the transcript alone."""
    why: str
    doubt: bool = False
    """Whether a mark casts doubt on the message."""
    at: list[Place] | None = None
    """The questions at which it held, or None for all."""

    def holds_at(self, question: Place) -> bool:
        return question.agent != self.place.agent and (self.at is None or question in self.at)

    def __str__(self) -> str:
        readers = ""
        if self.at is not None:
            agents = ", ".join(map(str, sorted({place.agent for place in self.at})))
            readers = f", at {len(self.at)} of the questions to agent{'s' if ',' in agents else ''} {agents}"
        return f"{self.action} by {self.defence}{readers}: {self.why}"


class DefenceLog(BaseModel):
    adversaries: list[int] = []
    briefing: str = ""
    """What adaptive adversaries were told of the defence."""
    rulings: list[Ruling] = []
    instructions: dict[int, list[str]] = {}
    """What each agent was told."""
    counts: dict[str, Value] = {}
    """They join the trial's row."""


def by_message(rulings: Iterable[Ruling]) -> dict[Place, list[Ruling]]:
    found = defaultdict(list)
    for ruling in rulings:
        found[ruling.place].append(ruling)
    return dict(found)


Logged = Annotated[DefenceLog | None, Field(exclude_if=lambda log: log is None)]
"""The type of a record's field `defence_log`. A trial with no defence and no adversary is stored without it."""


def log_of(record: object) -> DefenceLog | None:
    return getattr(record, "defence_log", None)
