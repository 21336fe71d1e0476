"""Reading OpenTelemetry's GenAI spans from OTLP JSON. Each trace is a trial, and each model call a message."""

import json
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from swarmlens.errors import InputError
from swarmlens.programs.logs.content import Content, as_text
from swarmlens.programs.logs.files import json_values
from swarmlens.programs.logs.message import LoggedCall, Message, PromptPart, unnamed_agent
from swarmlens.text import brief, quote

SIGNALS = {"resourceSpans", "resourceLogs", "resourceMetrics"}
"""The keys by which a file of OTLP is known. A collector can write all three into one."""
_AGENT, _OUTPUT = "gen_ai.agent.name", "gen_ai.output.messages"
_NOT_MODEL_CALLS = ("invoke_agent", "invoke_workflow", "create_agent", "execute_tool")
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError, OSError, RecursionError)
_RECORD_CONTENT = "have the framework record the content of messages, in the current GenAI conventions"
_DEEPEST = 1_000

_Attributes = dict[str, Any]


def span_messages(path: Path, columns: Mapping[str, str]) -> Iterator[tuple[str, Message]]:
    """Yield each message with its place in the file. `columns` can name the attributes that hold agent and trial."""
    if others := columns.keys() - {"agent", "trial"}:
        raise InputError(f"in spans, --column can name the attribute for agent or trial, but not {min(others)}")
    names = columns.get("agent", _AGENT), columns.get("trial", "")
    # A span is written when it ends, so its parents, which may name its agent, come later in the file.
    family: dict[str, tuple[str, tuple[str, ...]]] = {}
    for _, span, attributes in _spans(path):
        trace = span.get("traceId")
        own = tuple(sys.intern(as_text(attributes.get(name))) for name in names)
        family[f"{trace}/{span.get('spanId')}"] = f"{trace}/{span.get('parentSpanId')}", own
    seen: set[str] = set()
    for where, span, attributes in _spans(path):
        key = f"{span.get('traceId')}/{span.get('spanId')}"
        if _OUTPUT not in attributes or attributes.get("gen_ai.operation.name") in _NOT_MODEL_CALLS or key in seen:
            continue
        seen.add(key)  # An exporter that tries again can write a span twice.
        agent, trial = (_inherited(family, key, column) for column in range(2))
        for column, value in (("agent", agent), ("trial", trial)):
            if columns.get(column) and not value:
                raise InputError(f"{where}: neither it nor a span above it has {quote(columns[column])}")
        try:
            yield where, _message(span, attributes, agent, trial or ("0" if "trial" in columns else span["traceId"]))
        except _MALFORMED as error:
            raise InputError(
                f"{where} does not follow the GenAI conventions ({type(error).__name__}: {brief(error)}); a limit on "
                "the length of attributes may have cut its messages short"
            ) from None
        except InputError as error:
            raise InputError(f"{where} {error}") from None
    if not seen:
        raise InputError(f"no span of a model call has {_OUTPUT}; {_RECORD_CONTENT}")


def _inherited(family: Mapping[str, tuple[str, tuple[str, ...]]], key: str, column: int) -> str:
    for _ in range(_DEEPEST):
        if key not in family:
            break
        key, values = family[key]
        if values[column]:
            return values[column]
    return ""


def _spans(path: Path) -> Iterator[tuple[str, dict[str, Any], _Attributes]]:
    for line, value in json_values(path):
        try:
            for batch in value if isinstance(value, list) else [value]:
                for resource in batch.get("resourceSpans", ()):
                    shared = _attributes(resource.get("resource", {}).get("attributes", ()))
                    for span in (span for scope in resource.get("scopeSpans", ()) for span in scope.get("spans", ())):
                        where = f"span {quote(span['spanId'])} at line {line:,}"
                        yield where, span, shared | _attributes(span.get("attributes", ()))
        except _MALFORMED as error:
            raise InputError(f"line {line:,} is not OTLP ({type(error).__name__}: {brief(error)})") from None


def _attributes(pairs: Any) -> _Attributes:
    return {pair["key"]: _value(pair.get("value", {})) for pair in pairs}


def _value(wrapped: dict[str, Any]) -> Any:
    if "arrayValue" in wrapped:
        return [_value(item) for item in wrapped["arrayValue"].get("values", ())]
    if "kvlistValue" in wrapped:
        return _attributes(wrapped["kvlistValue"].get("values", ()))
    return next(iter(wrapped.values()), None)


def _message(span: dict[str, Any], attributes: _Attributes, agent: str, trial: str) -> Message:
    def listed(name: str) -> Any:
        value = attributes.get(name) or []
        return json.loads(value) if isinstance(value, str) else value

    given = [{"role": "system", "parts": listed("gen_ai.system_instructions")}, *listed("gen_ai.input.messages")]
    prompt = [shown for message in given for part in message["parts"] if (shown := _part(message["role"], part))]
    reply = [part for choice in listed(_OUTPUT)[:1] for part in choice["parts"]]
    if any(part["type"] == "text" and "content" not in part for part in reply):
        raise InputError(f"has a reply without its words; {_RECORD_CONTENT}")
    said = [as_text(part["content"]) for part in reply if part["type"] == "text"]
    thought = [as_text(part.get("content")) for part in reply if part["type"] in ("reasoning", "thinking")]
    text, thinking = Content(said, thought).words()
    ended = int(span["endTimeUnixNano"])
    return Message(
        trial=str(trial),
        agent=agent or unnamed_agent(prompt),
        text=text,
        thinking=thinking,
        order=min(ended, 2**63 - 1),
        time=datetime.fromtimestamp(ended / 1e9, UTC).isoformat(timespec="seconds"),
        prompt=prompt,
        calls=[_call(part) for part in reply if part["type"] == "tool_call"],
        model=as_text(attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")),
    )


def _call(part: dict[str, Any]) -> LoggedCall:
    return LoggedCall(as_text(part.get("id")), as_text(part["name"]), as_text(part.get("arguments")))


def _part(role: str, part: dict[str, Any]) -> PromptPart | None:
    match part["type"]:
        case "text":
            return PromptPart(str(role), as_text(part.get("content")))
        case "tool_call":
            call = _call(part)
            return PromptPart(str(role), f"{call.tool}({call.arguments})")
        case "tool_call_response":
            return PromptPart("tool", as_text(part.get("response", part.get("result"))), as_text(part.get("id")))
    return None
