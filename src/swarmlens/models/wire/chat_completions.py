"""OpenAI's Chat Completions, which OpenRouter and most other servers speak too."""

import json
from collections.abc import Iterator
from typing import Any

from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.models.wire.incoming import Incoming, with_instruction, write_event
from swarmlens.store.journal import Ending, Reply

WIRE = "chat_completions"
PROMPT_FIELDS = ("messages",)

# Every server has its own words for these.
_FINISHED = ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence", "none", "")
_CUT_OFF = ("length", "limit", "max_tokens", "model_length", "model_context_window_exceeded")
_REFUSED = ("content_filter", "refusal", "sensitive", "safety")
_BROKEN = ("error", "abort", "network_error", "insufficient_system_resource", "other", "malformed_response")
# Where servers put reasoning and its signatures. Those that send a field want it back during a tool loop.
_REASONING = ("reasoning_details", "reasoning_content", "reasoning", "extra_content")


def write_request(request: Request, schema: str | None, dialect: schemas.Dialect = schemas.OPENAI) -> Json:
    """Return the fields that carry the messages, the tools and the answer's schema."""
    fields: Json = {"messages": [_write_message(message) for message in common.sendable_messages(request)]}
    if request.tools:
        fields["tools"] = [common.write_function(tool, json.loads(tool.parameters)) for tool in request.tools]
    if schema:
        fields["response_format"] = {"type": "json_schema", "json_schema": schemas.write_openai_format(schema, dialect)}
    return fields


def _write_message(message: ChatMessage) -> Json:
    if message.role == "assistant":
        return common.native_turn(message, WIRE) or _write_assistant(message.text, message.tool_calls)
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": common.write_result(message)}
    if not message.pictures:
        return {"role": message.role, "content": message.text}
    images = [
        {"type": "image_url", "image_url": {"url": common.data_url(picture), "detail": "high"}}
        for picture in message.pictures
    ]
    return {"role": message.role, "content": [*images, {"type": "text", "text": message.text}]}


def _write_assistant(text: str, calls: tuple[ToolCall, ...]) -> Json:
    written: Json = {"role": "assistant", "content": text or None}
    if calls:
        written["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": common.write_name(call), "arguments": common.write_arguments_text(call)},
            }
            for call in calls
        ]
    return written


def ask_for_caching(messages: list[Json]) -> None:
    """Mark a conversation for Claude's prompt cache, in the way that OpenRouter passes on."""
    for message in common.cache_points(messages):
        content = message["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if parts[-1]["text"]:  # Claude rejects a mark on empty text.
            message["content"] = [*parts[:-1], {**parts[-1], "cache_control": {"type": "ephemeral"}}]


def read_reply(body: Any, response: str) -> Reply:
    choice = body["choices"][0]
    message = choice["message"]
    content = message.get("content")
    if isinstance(content, list):
        text = "".join(part["text"] for part in content if part["type"] == "text")
    else:
        text = content if isinstance(content, str) else ""
    usage = common.read_openai_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
    ending = _read_ending(choice, text)
    tier = common.read_label(body, "service_tier") or None
    reply = Reply(text, ending, response, common.read_label(body, "model"), usage, service_tier=tier)
    if ending != "finished":
        return reply._replace(text=text or common.read_label(message, "refusal"))
    # A gateway can call a reply finished although the service behind it said to discard it.
    if "schema_enforcement_failed" in (choice.get("finish_reason"), choice.get("native_finish_reason")):
        return reply._replace(text="")
    calls = map(_read_call, message.get("tool_calls") or ())
    reply = reply._replace(tool_calls=common.read_tool_calls(calls, usage))
    return _keep_reasoning(reply, message)


def _read_call(call: Json) -> tuple[Any, Any, Any]:
    """Return a tool call's id, name and arguments. A custom tool, which only a program offers, takes free text."""
    if call.get("type") == "custom":
        return call.get("id"), call["custom"]["name"], call["custom"].get("input")
    return call.get("id"), call["function"]["name"], call["function"].get("arguments")


def _read_ending(choice: Json, text: str) -> Ending:
    reason = str(choice.get("finish_reason")).lower()
    # OpenRouter adds the word of the service behind it, and Gemini adds its own after a colon.
    reasons = {reason.partition(":")[0], str(choice.get("native_finish_reason")).lower()}
    if choice["message"].get("refusal") or reasons.intersection(_REFUSED):
        return "refused"
    if reasons.intersection(_CUT_OFF):
        return "cut_off"
    if reasons.intersection(_BROKEN) or choice.get("error"):
        raise common.broken_off(choice.get("error") or choice.get("native_finish_reason") or reason)
    if reason not in _FINISHED and not text and not choice["message"].get("tool_calls"):
        raise common.broken_off(reason)
    return "finished"


def _keep_reasoning(reply: Reply, message: Json) -> Reply:
    plain = _write_assistant(reply.text, reply.tool_calls)
    turn = _write_assistant(reply.text, reply.tool_calls)
    turn |= {field: message[field] for field in _REASONING if message.get(field)}
    if "reasoning_details" in turn:  # It holds the same text, with its signature.
        turn.pop("reasoning", None)
    if isinstance(message.get("content"), list):  # Mistral's thinking is one of these parts.
        turn["content"] = message["content"]
    for written, given in zip(turn.get("tool_calls", ()), message.get("tool_calls") or (), strict=True):
        if given.get("extra_content"):  # Gemini's signature.
            written["extra_content"] = given["extra_content"]
    return reply if turn == plain else common.with_native(reply, WIRE, turn)


def read_request(body: Json) -> Incoming:
    incoming = Incoming.of(body, PROMPT_FIELDS, ("max_completion_tokens", "max_tokens"))
    for message in body["messages"]:
        calls = [ToolCall(*map(str, _read_call(call))) for call in message.get("tool_calls") or ()]
        incoming.add_message(message, calls=calls, call_id=message.get("tool_call_id"))
    return incoming


def add_instruction(body: Json, text: str) -> None:
    first = body["messages"][0]
    if first["role"] in ("system", "developer"):
        first["content"] = with_instruction(first["content"], text)
    else:
        body["messages"].insert(0, {"role": "system", "content": text})


def write_reply(text: str, model: str) -> Json:
    """Return a whole response that no service gave."""
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    heading = {"id": "chatcmpl-scripted", "object": "chat.completion", "created": 0, "model": model}
    return heading | {"choices": [choice], "usage": usage}


def write_stream(response: Json, request: Json) -> Iterator[str]:
    """Yield the events from which a client builds this whole response."""
    shared = {name: value for name, value in response.items() if name != "usage"} | {"object": "chat.completion.chunk"}
    for position, choice in enumerate(response["choices"]):
        said = {name: value for name, value in choice["message"].items() if name != "role" and value is not None}
        if said.get("tool_calls"):
            said["tool_calls"] = [call | {"index": index} for index, call in enumerate(said["tool_calls"])]
        ending = {name: value for name, value in choice.items() if name not in ("message", "logprobs")}
        # OpenAI's SDK keeps a gateway's own fields of a choice only from its first chunk.
        opening = ending | {"delta": {"role": choice["message"].get("role", "assistant")}, "finish_reason": None}
        for part in (opening, {"delta": said, "logprobs": choice.get("logprobs")}, ending):
            yield write_event(shared | {"choices": [{"index": position, "delta": {}, "finish_reason": None} | part]})
    if (request.get("stream_options") or {}).get("include_usage"):
        yield write_event(shared | {"choices": [], "usage": response.get("usage")})
    yield "data: [DONE]\n\n"
