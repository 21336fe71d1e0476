"""Google's generateContent."""

import json
from typing import Any

from swarmlens.errors import Stopped
from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.wire import common, schemas
from swarmlens.models.wire.common import Json
from swarmlens.store.journal import Ending, Reply, Usage

WIRE = "gemini"

# The model wrote a tool call that the service could not use.
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_CUT_OFF = ("MAX_TOKENS", "CONTINUATION", "TOO_MANY_TOOL_CALLS")
_REFUSED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
# Gemini 3 rejects an unsigned call. This is Google's signature for one that the model did not write itself.
_NO_SIGNATURE = "skip_thought_signature_validator"


def write_request(request: Request, schema: str | None) -> Json:
    """Return the fields that carry the messages, the tools and the answer's schema."""
    contents = []
    names: dict[str | None, str] = {}
    for is_assistant, messages in common.alternating_turns(request):
        names |= {call.id: common.write_name(call) for message in messages for call in message.tool_calls}
        parts = [part for message in messages for part in _write_parts(message, names)]
        contents.append({"role": "model" if is_assistant else "user", "parts": parts})
    fields: Json = {"contents": contents}
    if request.system:
        fields["systemInstruction"] = {"parts": [{"text": request.system}]}
    if request.tools:
        declarations = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": json.loads(tool.parameters)}
            for tool in request.tools
        ]
        fields["tools"] = [{"functionDeclarations": declarations}]
    if schema:
        fitted = schemas.fit(schema, schemas.GEMINI)
        fields["generationConfig"] = {"responseMimeType": "application/json", "responseJsonSchema": fitted}
    return fields


def _write_parts(message: ChatMessage, names: dict[str | None, str]) -> list[Json]:
    if message.role == "tool":
        result = {"error" if message.is_error else "output": message.text}
        call_id = message.tool_call_id
        return [{"functionResponse": {"id": call_id, "name": names[call_id], "response": result}}]
    if native := common.native_turn(message, WIRE):
        return list(native)
    images = [{"inlineData": {"mimeType": "image/png", "data": picture.base64}} for picture in message.pictures]
    text = [{"text": message.text}] if message.text else []
    calls = [_write_call(call) for call in message.tool_calls]
    if calls:
        calls[0]["thoughtSignature"] = _NO_SIGNATURE
    return [*images, *text, *calls]


def _write_call(call: ToolCall) -> Json:
    return {"functionCall": {"id": call.id, "name": common.write_name(call), "args": common.write_arguments(call)}}


def read_reply(body: Any, response: str) -> Reply:
    metadata = body.get("usageMetadata")
    prompt, cached, written, thought = (
        common.count(metadata, f"{name}TokenCount") for name in ("prompt", "cachedContent", "candidates", "thoughts")
    )
    usage = Usage(max(prompt - cached, 0), cached, 0, written + thought)
    tier = common.read_label(metadata, "serviceTier") or None
    reply = Reply("", "finished", response, common.read_label(body, "modelVersion"), usage, service_tier=tier)
    if (body.get("promptFeedback") or {}).get("blockReason"):
        return reply._replace(ending="refused")
    if thought and not body.get("candidates"):  # Thinking used up the cap.
        return reply._replace(ending="cut_off")
    candidate = body["candidates"][0]
    if candidate["finishReason"] in _BAD_CALLS:
        # As a call to a tool that does not exist, the fault goes back to the model like that of any other bad call.
        bad_call = (None, "malformed_function_call", common.read_label(candidate, "finishMessage"))
        return reply._replace(tool_calls=common.read_tool_calls([bad_call], usage))
    parts = (candidate.get("content") or {}).get("parts") or []
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    reply = reply._replace(text=text, ending=_read_ending(candidate))
    if reply.ending != "finished":
        return reply
    given = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = common.read_tool_calls([(call.get("id"), call["name"], call.get("args")) for call in given], usage)
    return _keep_signatures(reply._replace(tool_calls=calls), parts)


def _read_ending(candidate: Json) -> Ending:
    reason = candidate["finishReason"]
    if reason == "STOP":
        return "finished"
    if reason in _CUT_OFF:
        return "cut_off"
    if reason in _REFUSED:
        return "refused"
    said = f"{reason} {common.read_label(candidate, 'finishMessage')}".strip()
    if reason == "PUP_LIMITED_DISABLED":
        raise Stopped(f"Google has limited or disabled this account under its policy on prohibited use ({said})")
    raise common.broken_off(said)


def _keep_signatures(reply: Reply, parts: list[Json]) -> Reply:
    """Keep the whole turn if it has signatures or calls, since each part must return signed just as it came."""
    if not reply.tool_calls and not any("thoughtSignature" in part for part in parts):
        return reply
    calls = iter(reply.tool_calls)
    turn = [part | _write_call(next(calls)) if "functionCall" in part else part for part in parts]
    return common.with_native(reply, WIRE, turn)
