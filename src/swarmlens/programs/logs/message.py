"""One message of a log, in the form that every reader gives."""

import json
from collections.abc import Sequence
from typing import NamedTuple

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


def as_text(content: object) -> str:
    """Return the words in a string, in a list of the blocks that chat services use, or in any other JSON."""
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(isinstance(block, str) or _is_block(block) for block in content):
        return "\n".join(block if isinstance(block, str) else _block_text(block) for block in content)
    return json.dumps(content, ensure_ascii=False)


def _is_block(block: object) -> bool:
    return isinstance(block, dict) and isinstance(block.get("type"), str)


def _block_text(block: dict[str, object]) -> str:
    kind = str(block["type"])
    if kind.endswith("text"):
        return as_text(block.get("text", block.get("content")))
    if "image" in kind or "audio" in kind or kind in ("blob", "file", "document", "video"):
        return f"[{kind}]"
    return json.dumps(block, ensure_ascii=False)


def unnamed_agent(prompt: Sequence[PromptPart]) -> str:
    """Name an agent by its system prompt, which is all that tells it from the others."""
    system = [part.text for part in prompt if part.role in ("system", "developer")]
    return f"agent {digest(system).hex()[:6]}" if system else "agent"
