"""OpenAI's Chat Completions, which OpenRouter and most other servers speak too."""

import json
from typing import Any

from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.store.journal import Ending, Reply

WIRE = "chat_completions"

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
    given = message.get("tool_calls") or []
    calls = [(call.get("id"), call["function"]["name"], call["function"].get("arguments")) for call in given]
    reply = reply._replace(tool_calls=common.read_tool_calls(calls, usage))
    return _keep_reasoning(reply, message)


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
