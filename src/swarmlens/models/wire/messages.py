"""Anthropic's Messages."""

import json
from collections.abc import Iterator
from typing import Any

from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.models.wire.incoming import Incoming, with_instruction, write_event
from swarmlens.store.journal import Ending, Reply, Usage

WIRE = "messages"
PROMPT_FIELDS = ("system", "messages")

_ENDINGS: dict[str | None, Ending] = {
    None: "finished",  # Only other makers' servers give no reason.
    "end_turn": "finished",
    "stop_sequence": "finished",
    "tool_use": "finished",
    "schema_enforcement_failed": "finished",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "pause_turn": "cut_off",
    "refusal": "refused",
}
_BUCKETS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


def write_request(request: Request, schema: str | None) -> Json:
    """Return the fields that carry the messages, the tools and the answer's schema."""
    turns = [
        {"role": "assistant" if is_assistant else "user", "content": _write_turn(messages)}
        for is_assistant, messages in common.alternating_turns(request)
    ]
    for turn in common.cache_points(turns):
        for block in turn["content"][-1:]:
            block["cache_control"] = {"type": "ephemeral"}
    fields: Json = {"system": request.system or None, "messages": turns}
    if request.tools:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.parameters)}
            for tool in request.tools
        ]
    if schema:
        fields["output_config"] = {"format": {"type": "json_schema", "schema": schemas.fit(schema, schemas.CLAUDE)}}
    return fields


def _write_turn(messages: list[ChatMessage]) -> list[Json]:
    blocks = [block for message in messages for block in _write_blocks(message)]
    # The service rejects a block of blank text, even one that the model wrote.
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _write_blocks(message: ChatMessage) -> list[Json]:
    text = {"type": "text", "text": message.text}
    if message.role == "assistant":
        return common.native_turn(message, WIRE) or [text, *map(_write_call, message.tool_calls)]
    if message.role == "tool":
        result: Json = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}
        if message.is_error:
            result |= {"is_error": True, "content": message.text or "Error"}
        return [result]
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture.base64}}
        for picture in message.pictures
    ]
    return [*images, text]


def _write_call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": common.write_name(call), "input": common.write_arguments(call)}


def read_reply(body: Any, response: str) -> Reply:
    blocks, reason = body["content"], body["stop_reason"]
    if reason not in _ENDINGS:
        raise common.broken_off(reason)
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    usage = Usage(*(common.count(body, "usage", bucket) for bucket in _BUCKETS))
    fast = common.read_label(body.get("usage"), "speed") == "fast"
    tier = "fast" if fast else common.read_label(body.get("usage"), "service_tier") or None
    reply = Reply(text, _ENDINGS[reason], response, common.read_label(body, "model"), usage, service_tier=tier)
    if reason == "schema_enforcement_failed":
        # The service says to discard what the model wrote. With no text, the reply counts as invalid.
        return reply._replace(text="")
    if reply.ending != "finished":
        return reply
    given = [(block.get("id"), block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    return _keep_thinking(reply._replace(tool_calls=common.read_tool_calls(given, usage)), blocks)


def _keep_thinking(reply: Reply, blocks: list[Json]) -> Reply:
    """Keep the whole turn if it holds thinking, whose signed blocks must return unchanged and in their places."""
    if all(block["type"] in ("text", "tool_use") for block in blocks):
        return reply
    calls = iter(reply.tool_calls)
    turn = [_write_call(next(calls)) if block["type"] == "tool_use" else block for block in blocks]
    return common.with_native(reply, WIRE, turn)


def read_request(body: Json) -> Incoming:
    incoming = Incoming.of(body, PROMPT_FIELDS, ("max_tokens",))
    incoming.add_field(body, "system", "system")
    for turn in body["messages"]:
        if isinstance(turn["content"], str):
            incoming.add_message(turn)
            continue
        others, calls = [], []
        for block in turn["content"]:
            if block["type"] == "tool_result":
                incoming.add_message(block, call_id=block["tool_use_id"])
                continue
            others.append(block)
            if block["type"] == "tool_use":
                calls.append(ToolCall(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False)))
        if others:
            incoming.add_message(turn | {"content": others}, calls=calls)
    return incoming


def add_instruction(body: Json, text: str) -> None:
    body["system"] = with_instruction(body.get("system"), text)


def write_reply(text: str, model: str) -> Json:
    """Return a whole response that no service gave."""
    heading = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": model}
    usage = {"input_tokens": 0, "output_tokens": 0}
    return heading | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}


def write_stream(response: Json, request: Json) -> Iterator[str]:
    """Yield the events from which a client builds this whole response."""

    def event(kind: str, **fields: object) -> str:
        return write_event({"type": kind, **fields}, kind)

    ending = {name: response.get(name) for name in ("stop_reason", "stop_sequence")}
    ending |= {name: response[name] for name in ("stop_details", "container") if name in response}
    usage = response.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    # Some clients add up the output tokens of the first and the last event.
    opening: Json = response | dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    yield event("message_start", message=opening)
    for index, block in enumerate(response["content"]):
        empty, deltas = _split_block(block)
        yield event("content_block_start", index=index, content_block=block | empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta=ending, usage=usage)
    yield event("message_stop")


def _split_block(block: Json) -> tuple[Json, list[Json]]:
    """Return the fields with which a block starts empty, and the deltas that fill them."""
    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": citation} for citation in block.get("citations") or ()]
        empty: Json = {"text": "", "citations": []} if cited else {"text": ""}
        return empty, [*cited, {"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        thinking = {"type": "thinking_delta", "thinking": block["thinking"]}
        signature = {"type": "signature_delta", "signature": block.get("signature", "")}
        return {"thinking": "", "signature": ""}, [thinking, signature]
    if block["type"] in ("tool_use", "server_tool_use"):
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    return {}, []
