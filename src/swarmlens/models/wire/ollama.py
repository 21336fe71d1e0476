"""Ollama's own chat format."""

import json
from typing import Any

from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.store.journal import Reply, Usage

WIRE = "ollama"


def write_request(request: Request, schema: str | None) -> Json:
    """Return the fields that carry the messages, the tools and the answer's schema."""
    messages = []
    names: dict[str | None, str] = {}
    for message in common.sendable_messages(request):
        names |= {call.id: call.name for call in message.tool_calls}
        messages.append(_write_message(message, names))
    fields: Json = {"messages": messages}
    if request.tools:
        # Ollama drops a reference in a tool's parameters, and the model would not learn that argument's type.
        fields["tools"] = [
            common.write_function(tool, schemas.inline_references(tool.parameters)) for tool in request.tools
        ]
    if schema:
        fields["format"] = json.loads(schema)
    return fields


def _write_message(message: ChatMessage, names: dict[str | None, str]) -> Json:
    written: Json = {"role": message.role, "content": common.write_result(message)}
    if message.role == "tool":
        written |= {"tool_name": names[message.tool_call_id], "tool_call_id": message.tool_call_id}
    if message.pictures:
        written["images"] = [picture.base64 for picture in message.pictures]
    if message.tool_calls:
        written["tool_calls"] = [_write_call(call) for call in message.tool_calls]
    if thinking := common.native_turn(message, WIRE):
        written["thinking"] = thinking
    return written


def _write_call(call: ToolCall) -> Json:
    return {"id": call.id, "function": {"name": call.name, "arguments": common.write_arguments(call)}}


def read_reply(body: Any, response: str) -> Reply:
    message, reason = body["message"], body.get("done_reason") or "stop"
    text = message.get("content") or ""
    if body.get("error") or not body["done"] or not isinstance(text, str):
        raise ValueError("an unfinished reply")
    usage = Usage(common.count(body, "prompt_eval_count"), 0, 0, common.count(body, "eval_count"))
    reply = Reply(text, "finished", response, common.read_label(body, "model"), usage)
    if reason == "length":
        return reply._replace(ending="cut_off")
    if reason != "stop":
        raise common.broken_off(reason)
    given = message.get("tool_calls") or []
    calls = [(call.get("id"), call["function"]["name"], call["function"].get("arguments")) for call in given]
    reply = reply._replace(tool_calls=common.read_tool_calls(calls, usage))
    return common.with_native(reply, WIRE, message["thinking"]) if message.get("thinking") else reply
