"""A request that a program sent: its format, what identifies it, and its form after an edit."""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from types import ModuleType
from typing import Any, NamedTuple

from swarmlens.errors import InputError
from swarmlens.models.calls import spelled_tools, stored_message
from swarmlens.models.request import ChatMessage
from swarmlens.models.wire import chat_completions, embeddings, messages, responses
from swarmlens.models.wire.common import Json
from swarmlens.models.wire.incoming import STREAM_FIELDS, Incoming
from swarmlens.store.histories import StoredMessage
from swarmlens.text import digest, quote

NAMED = "named "
SCRATCH_PREFIX = "swarmlens-run-"
SCRATCH_NAME = re.compile(rf"{SCRATCH_PREFIX}\w{{8}}")
"""The name of a run's copy of the program, which is new in each run and can turn up in a prompt."""


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True)


class Wire(NamedTuple):
    name: str
    path: str
    routes: tuple[str, ...]
    """The routes that speak it. The first serves a request that keeps its own model."""
    format: ModuleType


EMBEDDINGS = Wire("embeddings", "/embeddings", ("openai",), embeddings)
WIRES = (
    Wire("Chat Completions", "/chat/completions", ("openai", "openrouter"), chat_completions),
    Wire("Responses", "/responses", ("responses",), responses),
    Wire("Anthropic's Messages", "/messages", ("anthropic",), messages),
    EMBEDDINGS,
)


class Ignored:
    """Patterns for the parts of a request that vary from run to run, such as a timestamp. They are still sent."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = list(dict.fromkeys(filter(None, patterns)))
        self._compiled = [SCRATCH_NAME]
        for pattern in self.patterns:
            try:
                self._compiled.append(re.compile(pattern))
            except re.error as error:
                raise InputError(
                    f"--ignore takes a regular expression, and {quote(pattern)} is none: {error}"
                ) from None

    def remove(self, value: Any) -> Any:
        """Return a JSON value without what the patterns match in its strings."""
        if isinstance(value, str):
            for pattern in self._compiled:
                value = pattern.sub("", value)
            return value
        if isinstance(value, dict):
            return {name: self.remove(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.remove, value))
        return value


class Contents(NamedTuple):
    """All that a request says, in the form that the journal holds too."""

    options: Json
    tools: str | None
    messages: Sequence[StoredMessage]

    def hash(self, sender: Sequence[str], ignored: Ignored) -> str:
        messages = [digest(ignored.remove(message)).hex() for message in self.messages]
        return _hash(sender, ignored.remove(self.options), ignored.remove(self.tools), messages)

    def agent(self, sender: Sequence[str], ignored: Ignored) -> str:
        return _agent_of(sender[0], _system_of(self.messages), ignored)


def _hash(sender: Sequence[str], options: Json, tools: str | None, messages: Sequence[str]) -> str:
    return digest([sender, options, tools, messages]).hex()[:24]


def _system_of(messages: Iterable[ChatMessage | StoredMessage]) -> str:
    return "\n".join(message.text for message in takewhile(lambda message: message.role == "system", messages))


@lru_cache(maxsize=256)
def _agent_of(name: str, system: str, ignored: Ignored) -> str:
    return NAMED + name if name else digest(ignored.remove(system)).hex()[:16]


class ProgramRequest:
    def __init__(self, wire: Wire, raw: bytes, name: str, headers: Mapping[str, str], ignored: Ignored) -> None:
        """Read a body. One that is not of the wire's format raises one of the errors in `MISSHAPEN`."""
        self.wire, self.raw, self.ignored = wire, raw, ignored
        self.name = name
        """The agent's name, or an empty string if the program gave none."""
        self.headers = headers
        """Those that go on to the service."""
        self.body: Json = json.loads(raw)
        self.incoming: Incoming = wire.format.read_request(self.body)
        self.model = f"{wire.routes[0]}:{self.body['model'].strip()}"
        """The model that it asks for, with the route that speaks its format."""
        self.sender = [name, self.model, wire.path, headers.get("anthropic-beta", "")]
        """What tells it from another request with the same contents."""
        self.hash = self._identify()

    @property
    def contents(self) -> Contents:
        incoming = self.incoming
        tools = spelled_tools(tuple(incoming.tools))
        return Contents(incoming.options, tools, list(map(stored_message, incoming.messages)))

    def _identify(self) -> str:
        if self.ignored.patterns or SCRATCH_PREFIX.encode() in self.raw:
            return self.contents.hash(self.sender, self.ignored)
        # This is the same hash, from the messages' own, which the journal needs too.
        incoming = self.incoming
        hashes = [message.hash for message in incoming.messages]
        return _hash(self.sender, incoming.options, spelled_tools(tuple(incoming.tools)), hashes)

    @property
    def system(self) -> str:
        """The system messages with which it starts."""
        return _system_of(self.incoming.messages)

    @property
    def agent(self) -> str:
        """What tells its agent from the others: the name, or else the system prompt."""
        return _agent_of(self.name, self.system, self.ignored)

    @property
    def opens(self) -> bool:
        """Whether it starts a conversation."""
        incoming = self.incoming
        return not incoming.previous_response and all(message.role != "assistant" for message in incoming.messages)

    def edited(self, texts: Mapping[int, str], instructions: Sequence[str]) -> "ProgramRequest":
        """Return the request with other texts in some of its slots, and with sentences added to its system prompt."""
        copy = self._with_body(self.raw)
        for slot, text in texts.items():
            copy.incoming.slots[slot].write(text)
        add: Callable[[Json, str], None] = self.wire.format.add_instruction
        for instruction in instructions:
            add(copy.body, instruction)
        return self._with_body(json.dumps(copy.body).encode())

    def _with_body(self, raw: bytes) -> "ProgramRequest":
        return ProgramRequest(self.wire, raw, self.name, self.headers, self.ignored)

    def to_send(self, served_name: str) -> bytes:
        """Return the body for the service. It asks for no stream, since a reply is stored before it is passed on."""
        if self.body["model"] == served_name and not self.body.get("stream"):
            return self.raw
        kept = {name: value for name, value in self.body.items() if name not in STREAM_FIELDS}
        return json.dumps(kept | {"model": served_name}).encode()
