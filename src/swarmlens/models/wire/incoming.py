"""What the formats share in reading a request that a program wrote, and in writing a stream for it."""

import base64
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from swarmlens.models.request import ChatMessage, Picture, Role, ToolCall, ToolSpec
from swarmlens.models.wire.common import Json
from swarmlens.text import to_canonical

STREAM_FIELDS = ("stream", "stream_options")
UNSEEN_FILE_TOKENS = 1_000_000
"""What is set aside for a file or a stored item, whose tokens only the service can count."""
_UNSEEN_IMAGE_TOKENS = 50_000
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_IMAGE_PARTS = ("image", "image_url", "input_image")
_FILE_PARTS = ("file", "input_file", "document", "input_audio", "container_upload")
# The program runs these itself, so they cost only their tokens.
_OWN_TOOLS = (
    "function",
    "custom",
    "namespace",
    "bash",
    "text_editor",
    "computer",
    "memory",
    "local_shell",
    "apply_patch",
)
_PRICED_APART = ("web_search_options", "mcp_servers", "audio", "container", "plugins")


class Slot(NamedTuple):
    """Where a request's body holds one piece of text."""

    holder: Json
    key: str

    @property
    def text(self) -> str:
        text: str = self.holder[self.key]
        return text

    def write(self, text: str) -> None:
        self.holder[self.key] = text


@dataclass
class Incoming:
    """A program's request in the terms that all formats share. Writing to its slots changes the body itself."""

    options: Json
    """The fields that are neither the model, the messages, the tools nor about streaming."""
    token_cap: int | None = None
    choices: int = 1
    previous_response: str | None = None
    """The id of a reply that the service has stored, and puts before these messages with all that led to it."""
    messages: list[ChatMessage] = field(default_factory=list)
    """Each one's `native` is its JSON without its text and pictures, where that says more than its role."""
    tools: list[ToolSpec] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    unseen_tokens: int = 0
    """The most tokens that may lie behind addresses and in files."""
    unpriced: str | None = None
    """Something that it asks for and that is charged apart from tokens, such as a hosted tool."""

    @classmethod
    def of(cls, body: Json, prompt_fields: Iterable[str], cap_fields: Iterable[str]) -> "Incoming":
        """Read all of a body but its messages."""
        apart = {"model", "tools", *STREAM_FIELDS, *prompt_fields}
        incoming = cls({name: value for name, value in body.items() if name not in apart})
        incoming.token_cap = next((body[name] for name in cap_fields if _is_count(body.get(name))), None)
        incoming.choices = body["n"] if _is_count(body.get("n")) else 1
        incoming.unpriced = next((name for name in _PRICED_APART if body.get(name) not in (None, [])), None)
        for tool in body.get("tools") or ():
            incoming._add_tool(tool)
        return incoming

    def _add_tool(self, tool: Json) -> None:
        kind = tool.get("type") or "custom"
        if not kind.startswith(_OWN_TOOLS):
            self.unpriced = kind
        flat = {name: value for name, value in tool.items() if name != kind} | (tool.get(kind) or {})
        name, description = flat.pop("name", kind), flat.pop("description", None) or ""
        self.tools.append(ToolSpec(str(name), str(description), json.dumps(flat)))

    def add_message(
        self, item: Json, key: str = "content", calls: Sequence[ToolCall] = (), call_id: str | None = None
    ) -> None:
        """Read the message whose text, or list of parts, is `item[key]`."""
        role = "tool" if call_id else _ROLES.get(item.get("role", "assistant"), "user")
        content = item.get(key)
        if isinstance(content, str) and len(item) == 2 and item.get("role") == role and not (calls or call_id):
            self._add_plain(role, Slot(item, key))
            return
        texts = [Slot(item, key)] if isinstance(content, str) else []
        pictures: list[tuple[Slot, Picture]] = []
        for part in content if isinstance(content, list) else ():
            kind = part.get("type")
            if kind in _TEXT_PARTS:
                texts.append(Slot(part, "text"))
            elif kind in _IMAGE_PARTS and (slot := _image_slot(part)) and (picture := _decode(slot.text)):
                pictures.append((slot, picture))
            elif kind in _IMAGE_PARTS:
                self.unseen_tokens += _UNSEEN_IMAGE_TOKENS
            elif kind in _FILE_PARTS:
                self.unseen_tokens = max(self.unseen_tokens, UNSEEN_FILE_TOKENS)
        native = _spell_without(item, [*texts, *(slot for slot, _ in pictures)])
        text, shown = "\n".join([slot.text for slot in texts]), tuple(picture for _, picture in pictures)
        self.messages.append(ChatMessage(role, text, shown, tuple(calls), call_id, bool(item.get("is_error")), native))
        self.slots += texts

    def add_field(self, body: Json, key: str, role: Role) -> None:
        """Read a message that is a field of the body itself, as a system prompt can be."""
        if isinstance(body.get(key), str):
            self._add_plain(role, Slot(body, key))
        elif body.get(key):
            self.add_message({"role": role, "content": body[key]})

    def _add_plain(self, role: Role, slot: Slot) -> None:
        self.messages.append(_plain_message(role, slot.text))
        self.slots.append(slot)


@lru_cache(maxsize=512)  # An agent sends its system prompt and history with each call, and a message keeps its hash.
def _plain_message(role: Role, text: str) -> ChatMessage:
    return ChatMessage(role, text)


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _image_slot(part: Json) -> Slot | None:
    """Return where a part holds its image's address or data, in any of the formats."""
    for holder, key in ((part, "image_url"), (part.get("image_url"), "url"), (part.get("source"), "data")):
        if isinstance(holder, dict) and isinstance(holder.get(key), str):
            return Slot(holder, key)
    return None


@lru_cache(maxsize=16)  # A conversation sends its pictures again with each call.
def _decode(data: str) -> Picture | None:
    """Return the picture in base64 or in a data URL, or None for an address or anything unreadable."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(data.rpartition(",")[2], validate=True))) as image:
            on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return Picture(np.asarray(on_white.convert("RGB")))
    except (ValueError, OSError, Image.DecompressionBombError):
        return None


def _spell_without(item: Json, slots: list[Slot]) -> str:
    texts = [slot.text for slot in slots]
    for slot in slots:
        slot.write("")
    spelled = to_canonical(item)
    for slot, text in zip(slots, texts, strict=True):
        slot.write(text)
    return spelled


def with_instruction(content: str | list[Json] | None, text: str) -> str | list[Json]:
    """Return a system prompt, which is text or a list of parts, with a paragraph added."""
    if isinstance(content, list):
        return [*content, {"type": "text", "text": text}]
    return f"{content}\n\n{text}" if content else text


def write_event(data: Any, name: str | None = None) -> str:
    """Return one server-sent event."""
    heading = f"event: {name}\n" if name else ""
    return f"{heading}data: {json.dumps(data, separators=(',', ':'))}\n\n"
