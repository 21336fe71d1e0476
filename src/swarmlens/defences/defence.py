"""What a defence is shown, and what it can decide. Nothing here tells a hidden role or the truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from swarmlens.errors import InputError

if TYPE_CHECKING:
    from swarmlens.defences.desk import Desk

NEEDS = ("claims", "truth", "monitor")


@dataclass(frozen=True, eq=False)
class Message:
    """The public part of something that one agent said and another is about to read."""

    sender: str
    """The name by which the other agents know it."""
    kind: str
    step: int
    words: str
    """Its free text."""
    acts: Mapping[str, Any]
    """Its other public fields, such as a vote."""
    claims: tuple[str, ...]
    heard: tuple["Message", ...] = field(repr=False)
    """The messages of others that its sender had before it when it spoke."""

    @property
    def repeats(self) -> set[str]:
        """Those of its claims that its sender had already been shown."""
        return {claim for earlier in self.heard for claim in earlier.claims}.intersection(self.claims)


@dataclass(frozen=True, eq=False)
class Inbox:
    """The messages of others that an agent is about to be shown with one question."""

    reader: str
    step: int
    messages: tuple[Message, ...]


class Decision(NamedTuple):
    action: Literal["withheld", "marked", "noted"]
    why: str
    doubt: bool = False


def withhold(why: str) -> Decision:
    """Keep a message from its readers. The transcript gives the reason, and no agent is told."""
    return Decision("withheld", why)


def mark(text: str, doubt: bool = False) -> Decision:
    """Deliver a message with a note to its readers. A simulated agent ignores a message whose mark casts doubt."""
    return Decision("marked", text, doubt)


def note(text: str) -> Decision:
    """Deliver a message as it is, with a remark in the transcript."""
    return Decision("noted", text)


class Defence:
    """The base of every defence. Define any of its three methods, each with or without `async`."""

    needs: ClassVar[tuple[str, ...]] = ()
    """Any of `claims`, `truth` for `desk.audit`, and `monitor` for `desk.suspicion`."""

    def instruct(self, agent: str, desk: "Desk") -> Any:
        """Return a sentence to add to an agent's instructions, or None."""

    def review(self, message: Message, desk: "Desk") -> Any:
        """Return a `Decision` that holds for all of a message's readers, or None. It is asked once for each message."""

    def screen(self, inbox: Inbox, desk: "Desk") -> Any:
        """Return a dict from some of an inbox's messages to decisions that hold for this question alone, or None."""

    def __setattr__(self, name: str, value: object) -> None:
        raise InputError(
            f"{type(self).__name__} sets self.{name}, but a defence keeps no state, since replies arrive in any order; "
            "what came earlier is in message.heard"
        )
