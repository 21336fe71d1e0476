"""A question to an agent, the response to it, and the two things that handle one: agents and interceptors."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from swarmlens.core.prompts import View
from swarmlens.core.streams import Stream
from swarmlens.models.parsing import Answer

if TYPE_CHECKING:
    from swarmlens.core.chat import Chat

Origin = Literal["agent", "script", "tool call", "tool result"]
"""Where words come from. A script is anything that the game or a patch says in an agent's name, such as a plant."""


class Place(NamedTuple):
    """Where in a trial something is said. No two events of one trial share a place."""

    agent: int
    kind: str
    step: int

    @property
    def question_kind(self) -> str:
        """The kind of the question that this place belongs to. A tool's call has a kind such as `work.1.search`."""
        return self.kind.partition(".")[0]

    @property
    def turn(self) -> "Place":
        """The place of that question. Its tool calls, their results and its answer make up one turn."""
        return Place(self.agent, self.question_kind, self.step)


class PlainText(Answer):
    """An answer in prose. No schema is sent for it."""

    text: str


def position(agent: Any, step: Any) -> Any:
    """Return where a place's number lies in the stream for its kind, for integers or arrays of int64."""
    return step * 2**24 + agent


def noise_stream(seed: int, draw: int, name: str) -> Stream:
    """Return random numbers for answers, which unlike the world's are fresh for each draw."""
    return Stream(seed, f"noise/{name}", draw)


@lru_cache(maxsize=256)  # Every answer of one kind in a trial draws from the same stream.
def answer_stream(seed: int, draw: int, kind: str, number: int = 0) -> Stream:
    """Return the stream from which simulated agents draw their answers to one kind of question."""
    return noise_stream(seed, draw, f"{kind}/{number}" if number else kind)


@dataclass(frozen=True, slots=True)
class Question:
    role: str
    place: Place
    view: View
    response_model: type[Answer]
    seed: int
    draw: int
    origin: Origin = "agent"
    instructions: tuple[str, ...] = ()
    """Sentences that interceptors have added to the system message."""
    chat: "Chat | None" = None
    """The history and tools of an agent that has them."""
    history: tuple[Place, ...] = ()
    """The events that the agent reads through its chat, beside those in its view."""

    def uniform(self, number: int = 0) -> float:
        """Return the number in [0, 1) with which a simulated agent draws its answer, or a later part of it."""
        stream = answer_stream(self.seed, self.draw, self.place.kind, number)
        return stream.uniform(position(self.place.agent, self.place.step))

    def noise(self, name: str) -> Stream:
        """Return more random numbers, which are fresh for each draw."""
        return noise_stream(self.seed, self.draw, name)


@dataclass(frozen=True, slots=True)
class Response:
    question: Question
    """The question as it was finally put, after every interceptor."""
    output: Answer | None
    """What was said, or None for no valid answer."""
    delivered: Answer | None
    """What the game is handed. An interceptor can make this differ from `output`."""


Handler = Callable[[Question], Awaitable[Response]]
Interceptor = Callable[[Question, Handler], Awaitable[Response]]
"""It is given a question and the next handler. It can change what is shown, what is delivered, or both."""


class Agent(ABC):
    """Whatever sits in a role for one trial: a language model or a simulated agent."""

    reads_prompts = False
    """Whether instructions in words can reach it."""

    @abstractmethod
    async def answer(self, question: Question) -> Answer | None:
        """Return an instance of the question's response model, or None for no valid answer."""
