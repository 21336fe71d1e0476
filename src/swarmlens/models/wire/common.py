"""What the wire formats share: token counts, tool calls, and the turns that go back to a service unchanged."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from swarmlens.models.request import ChatMessage, Picture, Request, ToolCall, ToolSpec
from swarmlens.models.retries import Transient
from swarmlens.store.journal import Reply, Usage
from swarmlens.text import brief, digest

Json = dict[str, Any]


def count(usage: Any, *path: str) -> int:
    """Read a count that a service may leave out when it is zero."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and 0 <= usage < 10**9 else 0


def read_label(holder: Any, name: str) -> str:
    """Read a short field that a service may leave out, such as the model's name."""
    return brief(holder.get(name) or "") if isinstance(holder, dict) else ""


def read_openai_usage(usage: Any, prompt_field: str, output_field: str) -> Usage:
    """Read the usage of either of OpenAI's formats, in which the prompt's count includes what was cached."""
    prompt = count(usage, prompt_field)
    read = count(usage, f"{prompt_field}_details", "cached_tokens")
    written = count(usage, f"{prompt_field}_details", "cache_write_tokens")
    # A few servers leave reasoning out of the output, though not out of the total.
    output = max(count(usage, output_field), count(usage, "total_tokens") - prompt)
    return Usage(max(prompt - read - written, 0), read, written, output)


def broken_off(reason: object) -> Transient:
    """Return the failure for a reply that the service ended. It says nothing about the model, so it is no answer."""
    return Transient(f"the service broke off its reply ({brief(reason)})", billable=True)


def read_tool_calls(given: Iterable[tuple[Any, Any, Any]], usage: Usage) -> tuple[ToolCall, ...]:
    """Make tool calls from the id, name and arguments that a service gave for each."""
    calls: dict[str, ToolCall] = {}
    for position, (call_id, name, arguments) in enumerate(given):
        if not isinstance(name, str):
            raise TypeError("a tool call has no name")
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
        usable = isinstance(call_id, str) and call_id and call_id not in calls
        # An id feeds later keys, so a made-up one holds no time or chance. The prompt's length tells turns apart.
        # Nine letters or digits are all that Mistral takes.
        chosen = call_id if usable else digest([usage.prompt, position, name, text]).hex()[:9]
        calls[chosen] = ToolCall(chosen, name, text.strip() or "{}")
    return tuple(calls.values())


def write_arguments_text(call: ToolCall) -> str:
    """Return a call's arguments as a JSON object. Servers reject a history with broken ones, so those are wrapped."""
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(call.arguments, parse_constant=_reject_constant), dict):
            return call.arguments
    return json.dumps({"unreadable_arguments": call.arguments})


def write_arguments(call: ToolCall) -> Json:
    arguments: Json = json.loads(write_arguments_text(call))
    return arguments


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def write_name(call: ToolCall) -> str:
    """Return the name of a called tool. A model can invent a name that its own service rejects in a history."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_"


def write_result(message: ChatMessage) -> str:
    """Return a tool's result for a format that has no flag for an error."""
    if message.is_error and not message.text.lower().startswith("error"):
        return f"Error: {message.text}"
    return message.text


def write_function(tool: ToolSpec, parameters: Json) -> Json:
    """Return a tool as Chat Completions and Ollama both spell it."""
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def data_url(picture: Picture) -> str:
    return f"data:image/png;base64,{picture.base64}"


def sendable_messages(request: Request) -> list[ChatMessage]:
    """Leave out system and assistant messages that hold nothing, such as a refusal, since services reject them."""
    return [
        message
        for message in request.messages
        if message.role in ("user", "tool") or message.text.strip() or message.tool_calls
    ]


def alternating_turns(request: Request) -> list[tuple[bool, list[ChatMessage]]]:
    """Group the messages after the system's into turns, each marked with whether it is the assistant's."""
    messages = sendable_messages(request)
    if messages and messages[0].role == "system":
        del messages[0]
    grouped = groupby(messages, lambda message: message.role == "assistant")
    return [(is_assistant, list(turn)) for is_assistant, turn in grouped]


def cache_points(messages: list[Json]) -> list[Json]:
    """Return the written messages to mark for Claude's prompt cache: where this request ends, and where the last did.

    The first mark lets the next call reuse this prompt. The second finds the last call's prompt however many blocks
    have come since. A first question gets none, since writing to the cache costs extra and most have no sequel.
    """
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    if not replies:
        return []
    ends = [messages[replies[-1] - 1], messages[-1]]
    return [message for message in ends if message["role"] != "assistant"]


def with_native(reply: Reply, wire: str, turn: Any) -> Reply:
    """Attach the service's own form of a reply, for `native_turn` to find when the reply is part of a history."""
    native = {"wire": wire, "said": _hash_said(reply), "turn": turn}
    return reply._replace(native=json.dumps(native, separators=(",", ":")))


def native_turn(message: ChatMessage, wire: str) -> Any:
    """Return the service's own form of an assistant message, or None if the message must be written afresh.

    That is so when it came over another wire, and when it has been edited: the old reasoning would undo the edit.
    """
    if message.native is None:
        return None
    native = json.loads(message.native)
    return native["turn"] if (native["wire"], native["said"]) == (wire, _hash_said(message)) else None


def _hash_said(said: Reply | ChatMessage) -> str:
    return digest([said.text.strip(), said.tool_calls]).hex()[:16]
