"""What a game is handed: named random streams, and the verb `ask`."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from swarmlens.models.parsing import Answer
from swarmlens.trials.prompts import View
from swarmlens.trials.streams import Stream

A = TypeVar("A", bound=Answer)
NO_ANSWER = "(no valid answer)"
"""What a transcript says where `ask` gave None."""


class Place(NamedTuple):
    """Where in a trial a question is asked. No two questions of one trial share a place."""

    agent: int
    kind: str
    step: int


def position(agent: Any, step: Any) -> Any:
    """Where a place's number lies in the stream for its kind, for integers or arrays of int64."""
    return step * 2**24 + agent


class Agent(ABC):
    """Whatever sits in a role for one trial: a language model or a simulated agent."""

    @abstractmethod
    async def answer(self, trial: "Trial", place: Place, view: View, form: type[A]) -> A | None: ...


@dataclass(frozen=True)
class Trial:
    seed: int
    draw: int
    team: Mapping[str, Agent]
    may_compile: bool = True
    reseated: Mapping[int, str] = field(default_factory=dict)
    """The role of each agent whose model a patch has replaced."""
    cone: Container[Place] = ()
    redraw: int = 0
    """The draw number of the places in `cone`, when a patch's effect is measured over fresh answers."""
    rehearsed: bool = False
    """Whether answers may be a dry run's placeholders, which must not end a game early."""

    def at(self, place: Place) -> "Trial":
        """The trial with the draw number that holds at a place."""
        return self.redrawn() if place in self.cone else self

    def redrawn(self) -> "Trial":
        return replace(self, draw=self.redraw)

    def stream(self, name: str) -> Stream:
        """Randomness of the world, shared by every condition and draw of this seed."""
        return Stream(self.seed, name)

    def noise(self, name: str) -> Stream:
        """Randomness of the answers, fresh for each draw."""
        return Stream(self.seed, f"noise/{name}", self.draw)

    def luck(self, place: Place, number: int = 0) -> float:
        """The number in [0, 1) with which the answer at a place is drawn, or a later label of that answer."""
        return self.luck_of(place.kind, number).uniform(position(place.agent, place.step))

    def luck_of(self, kind: str, number: int) -> Stream:
        return self.noise(f"{kind}/{number}" if number else kind)

    def seat(self, role: str, agent: int) -> Agent:
        """Who plays an agent of this role."""
        return self.team[self.reseated.get(agent, role)]

    async def ask(self, role: str, place: Place, view: View, form: type[A]) -> A | None:
        """The answer of the agent in `role`. A refusal, a cut-off or a reply that stays unreadable gives None."""
        return await self.seat(role, place.agent).answer(self.at(place), place, view, form)
