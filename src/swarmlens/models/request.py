"""A request as the study states it, before any route spells it for a service."""

import base64
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from swarmlens.store.journal import Reply, ToolCall
from swarmlens.text import digest

__all__ = ["ChatMessage", "Forwarded", "Picture", "Request", "Role", "ToolCall", "ToolSpec"]

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: NDArray[np.uint8]
    """Rows by columns by red, green and blue."""

    @cached_property
    def hash(self) -> str:
        """A hash of the pixels. PNG bytes would change with the compressor's version, and every call would repeat."""
        return blake2b(str(self.pixels.shape).encode() + self.pixels.tobytes(), digest_size=16).hexdigest()

    @cached_property
    def png(self) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(self.pixels).save(buffer, "PNG")
        return buffer.getvalue()

    @cached_property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    parameters: str
    """The JSON schema of its arguments, which is an object."""

    @cached_property
    def hash(self) -> str:
        return digest([self.name, self.description, self.parameters]).hex()


@dataclass(frozen=True)
class ChatMessage:
    role: Role
    text: str
    pictures: tuple[Picture, ...] = ()
    """Only a user message can hold pictures."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The calls of an assistant message. Each needs one tool message before the next user or assistant message."""
    tool_call_id: str | None = None
    """The call whose result a tool message holds."""
    is_error: bool = False
    """Whether a tool message reports a failure."""
    native: str | None = None
    """The `native` of the reply that an assistant message repeats."""

    @classmethod
    def from_reply(cls, reply: Reply) -> Self:
        """Return the assistant message that puts a reply into a history, with all that its service needs back."""
        return cls("assistant", reply.text, tool_calls=reply.tool_calls, native=reply.native)

    @cached_property
    def hash(self) -> str:
        """A hash of every field. It is kept, so that each call of a conversation hashes only its new messages."""
        pictures = [picture.hash for picture in self.pictures]
        calls = [[call.id, call.name, call.arguments] for call in self.tool_calls]
        return digest([self.role, self.text, pictures, calls, self.tool_call_id, self.is_error, self.native]).hex()


@dataclass(frozen=True)
class Forwarded:
    """A request that a recorded program wrote. It is sent as it is, whatever options its model has."""

    options: dict[str, Any]
    """Its fields beside the messages and the tools, as the journal stores them."""
    body: bytes | None
    """What is sent. With None, the route writes the request's messages and adds `options`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    is_embedding: bool = False
    most_output: int | None = None
    """The most tokens that its reply can have, if that is known."""
    unseen_tokens: int = 0
    """The most tokens that its prompt can have beside those of its messages and tools."""
    unpriced: str | None = None
    """Something that it asks for and that is charged apart from tokens."""


@dataclass(frozen=True)
class Request:
    messages: tuple[ChatMessage, ...]
    """The conversation so far. A system message, if there is one, comes first."""
    tools: tuple[ToolSpec, ...] = ()
    schema: str | None = None
    """The JSON schema of the answer, or None for plain text."""
    placeholder_fields: Callable[[], Mapping[str, object]] = field(default=dict, compare=False, repr=False)
    """Fields of the placeholder answer in a dry run. They are never sent."""
    described_schema: str | None = field(default=None, compare=False, repr=False)
    """The schema with its limits put in words, to be sent in its place. It asks nothing new, so it is in no key."""
    calls_left: int = field(default=0, compare=False, repr=False)
    """How many more rounds of tool calls may follow in this question. Only a dry run's worst case reads it."""
    forwarded: Forwarded | None = field(default=None, compare=False, repr=False)
    """Set for a program's request, of which the fields above are only a reading."""

    @classmethod
    def single_turn(cls, system: str, user: str, pictures: tuple[Picture, ...] = (), schema: str | None = None) -> Self:
        """Return the request of one system and one user message."""
        return cls((ChatMessage("system", system), ChatMessage("user", user, pictures)), schema=schema)

    @property
    def is_single_turn(self) -> bool:
        """Whether it is one user message, perhaps after a system message, with no tools."""
        if self.tools or len(self.messages) > 2 or self.messages[-1].role != "user":
            return False
        return len(self.messages) == 1 or self.messages[0].role == "system"

    @property
    def system(self) -> str:
        """The text of the system message, or an empty string."""
        first = self.messages[0]
        return first.text if first.role == "system" else ""

    @property
    def user(self) -> str:
        """The text of the latest user message."""
        for message in reversed(self.messages):
            if message.role == "user":
                return message.text
        return ""

    @property
    def pictures(self) -> tuple[Picture, ...]:
        """The pictures of all the messages, in order."""
        return tuple(picture for message in self.messages for picture in message.pictures)
