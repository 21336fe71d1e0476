"""One message of a log, in the form that every reader gives."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from swarmlens.text import digest


class PromptPart(NamedTuple):
    role: str
    text: str
    call_id: str | None = None
    """For a tool's result, the call that it answers."""


class LoggedCall(NamedTuple):
    id: str
    tool: str
    arguments: str


class Message(NamedTuple):
    trial: str
    agent: str
    text: str
    order: float = 0
    """A trial's messages are sorted by this, and then by their place in the file."""
    time: str = ""
    """As the log wrote it."""
    to: str | Sequence[str] = ""
    """Its recipients, or nothing if it went to all."""
    prompt: Sequence[PromptPart] = ()
    calls: Sequence[LoggedCall] = ()
    model: str = ""
    thinking: str = ""
    origin: Literal["agent", "script", "tool result"] = "agent"
    """A script is a system message. Only where this is `agent` is `agent` known to name one."""
    call_id: str = ""
    """For a tool's result, the call that it answers."""


def unnamed_agent(prompt: Sequence[PromptPart]) -> str:
    """Name an agent by its system prompt, which is all that tells it from the others."""
    system = [part.text for part in prompt if part.role in ("system", "developer")]
    return f"agent {digest(system).hex()[:6]}" if system else "agent"
