"""OpenAI's Responses, used without state: each request holds the whole history, encrypted reasoning included."""

import json
from typing import Any

from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.store.journal import Ending, Reply

WIRE = "responses"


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
