"""OpenAI's Responses. Our own requests use no state: each holds the whole history, encrypted reasoning included."""

import json
from collections.abc import Iterator
from typing import Any

from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.models.wire.incoming import UNSEEN_FILE_TOKENS, Incoming, with_instruction, write_event
from swarmlens.store.journal import Ending, Reply

WIRE = "responses"
PROMPT_FIELDS = ("instructions", "input")

# In a stream, the fields with which each type of item starts empty.
_EMPTY_ITEMS: dict[str, Json] = {
    "message": {"content": [], "status": "in_progress"},
    "function_call": {"arguments": "", "status": "in_progress"},
    "reasoning": {"summary": []},
}


def write_request(request: Request, schema: str | None, dialect: schemas.Dialect = schemas.OPENAI) -> Json:
    """Return the fields that carry the messages, the tools and the answer's schema."""
    fields: Json = {"input": [item for message in common.sendable_messages(request) for item in _write_items(message)]}
    if request.tools:
        # Strict mode is the default here, and would make the model give every optional argument.
        fields["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": json.loads(tool.parameters),
                "strict": False,
            }
            for tool in request.tools
        ]
    if schema:
        fields["text"] = {"format": {"type": "json_schema", **schemas.write_openai_format(schema, dialect)}}
    return fields


def _write_items(message: ChatMessage) -> list[Json]:
    if message.role == "assistant":
        said = [{"role": "assistant", "content": message.text}] if message.text else []
        return common.native_turn(message, WIRE) or [*said, *map(_write_call, message.tool_calls)]
    if message.role == "tool":
        result = common.write_result(message)
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": result}]
    if not message.pictures:
        return [{"role": message.role, "content": message.text}]
    images = [
        {"type": "input_image", "image_url": common.data_url(picture), "detail": "high"} for picture in message.pictures
    ]
    return [{"role": message.role, "content": [*images, {"type": "input_text", "text": message.text}]}]


def _write_call(call: ToolCall) -> Json:
    name, arguments = common.write_name(call), common.write_arguments_text(call)
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments}


def read_reply(body: Any, response: str) -> Reply:
    items = body["output"]
    messages = [item for item in items if item["type"] == "message"]
    # A model may comment on its work before it answers.
    final = [message for message in messages if message.get("phase") != "commentary"] or messages
    parts = [part for message in final for part in message["content"]]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
    usage = common.read_openai_usage(body.get("usage"), "input_tokens", "output_tokens")
    ending = "refused" if refusals else _read_ending(body)
    tier = common.read_label(body, "service_tier") or None
    reply = Reply(
        text or "".join(refusals), ending, response, common.read_label(body, "model"), usage, service_tier=tier
    )
    if ending != "finished":
        return reply
    given = [item for item in items if item["type"] == "function_call"]
    calls = [(item.get("call_id"), item["name"], item.get("arguments")) for item in given]
    return _keep_reasoning(reply._replace(tool_calls=common.read_tool_calls(calls, usage)), items)


def _read_ending(body: Json) -> Ending:
    if body["status"] == "completed":
        return "finished"
    if body["status"] == "incomplete":
        filtered = common.read_label(body.get("incomplete_details"), "reason") == "content_filter"
        return "refused" if filtered else "cut_off"
    code = common.read_label(body.get("error"), "code")
    if "policy" in code or code == "invalid_prompt":
        return "refused"
    if code:
        raise ValueError("the response holds an error, which the route reads as it does any other")
    raise common.broken_off(body["status"])


def _keep_reasoning(reply: Reply, items: list[Json]) -> Reply:
    """Keep the whole output, since the service rejects a reasoning item without the item that followed it."""
    reasoning = [item for item in items if item["type"] == "reasoning"]
    # An item with no content is only a pointer into the service's store, and nothing was stored.
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return reply
    if not reasoning and not any(item.get("phase") for item in items):
        return reply
    calls = iter(reply.tool_calls)
    turn = [
        item | _write_call(next(calls)) if item["type"] == "function_call" else item
        for item in json.loads(json.dumps(items), object_hook=_without_nulls)
    ]
    while turn and turn[-1]["type"] == "reasoning":
        turn.pop()
    return common.with_native(reply, WIRE, turn)


def _without_nulls(fields: Json) -> Json:
    """Leave out the fields that may be null in a response but not in a request."""
    return {name: value for name, value in fields.items() if value is not None}


def read_request(body: Json) -> Incoming:
    incoming = Incoming.of(body, PROMPT_FIELDS, ("max_output_tokens",))
    incoming.previous_response = body.get("previous_response_id")
    if body.get("prompt") or body.get("conversation"):
        incoming.unseen_tokens = UNSEEN_FILE_TOKENS
    incoming.add_field(body, "instructions", "system")
    if not isinstance(body.get("input"), list):
        incoming.add_field(body, "input", "user")
        return incoming
    for item in body["input"]:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind.endswith("_output"):
            incoming.add_message(item, "output", call_id=item.get("call_id") or kind)
        elif kind == "function_call":
            incoming.add_message(item, calls=[ToolCall(item["call_id"], item["name"], item["arguments"])])
        else:
            incoming.add_message(item)
        if kind == "item_reference":
            incoming.unseen_tokens = max(incoming.unseen_tokens, UNSEEN_FILE_TOKENS)
    return incoming


def add_instruction(body: Json, text: str) -> None:
    body["instructions"] = with_instruction(body.get("instructions"), text)


def write_reply(text: str, model: str) -> Json:
    """Return a whole response that no service gave."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "msg_scripted", "role": "assistant", "status": "completed", "content": content}
    heading = {"id": "resp_scripted", "object": "response", "created_at": 0, "model": model, "status": "completed"}
    return heading | {"output": [message], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}


def write_stream(response: Json, request: Json) -> Iterator[str]:
    """Yield the events from which a client builds this whole response."""
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events: list[tuple[str, Json]] = [("created", {"response": opening}), ("in_progress", {"response": opening})]
    for index, item in enumerate(response["output"]):
        empty = {name: value for name, value in _EMPTY_ITEMS.get(item["type"], {}).items() if item.get(name)}
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        where = {"output_index": index, "item_id": item.get("id")}
        events += [(kind, where | fields) for kind, fields in _item_events(item)]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append((response["status"], {"response": response}))
    for number, (kind, fields) in enumerate(events):
        yield write_event({"type": f"response.{kind}", "sequence_number": number, **fields}, f"response.{kind}")


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    """Yield the events that fill one item of the output."""
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
    elif item["type"] == "reasoning":
        for index, part in enumerate(item.get("summary") or ()):
            where = {"summary_index": index}
            yield "reasoning_summary_part.added", where | {"part": part | {"text": ""}}
            yield "reasoning_summary_text.delta", where | {"delta": part["text"]}
            yield "reasoning_summary_text.done", where | {"text": part["text"]}
            yield "reasoning_summary_part.done", where | {"part": part}
    elif item["type"] == "message":
        for index, part in enumerate(item["content"]):
            where = {"content_index": index}
            field = "refusal" if part["type"] == "refusal" else "text"
            more = {"logprobs": part.get("logprobs") or []} if field == "text" else {}
            yield "content_part.added", where | {"part": part | {field: ""}}
            yield f"{part['type']}.delta", {**where, **more, "delta": part[field]}
            yield f"{part['type']}.done", {**where, **more, field: part[field]}
            yield "content_part.done", where | {"part": part}
