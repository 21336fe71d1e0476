"""The routes and the stand-in, held to the makers' own SDKs. Only their types are used, so nothing is sent by them."""

import collections.abc
import json
import re
import types
import typing
from copy import deepcopy
from functools import cache
from pathlib import Path

import anthropic.types
import ollama
import openai.types.chat
import openai.types.responses
import openai.types.shared.chat_model
import pytest
import typing_extensions
from answer_types import VALID, Anything, Mapping, Wait
from anthropic import transform_schema
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from conversing import OPENING, TOOLS, converse, route_at, send
from google.genai import types as genai
from openai.lib._pydantic import _ensure_strict_json_schema
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response import IncompleteDetails
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from services import ROUTES, call, pack, unpack

import swarmlens
from swarmlens.models.parsing import described_schema_of, schema_of
from swarmlens.models.placeholder import placeholder
from swarmlens.models.request import ChatMessage, Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.transport import Response

ROOT = Path(__file__).parent.parent
MODELS = [
    ("openai", "gpt-5.4"),
    ("responses", "gpt-5.4"),
    ("anthropic", "claude-sonnet-5"),
    ("gemini", "gemini-3.5-flash"),
    ("openrouter", "anthropic/claude-sonnet-5"),
    ("ollama", "m"),
]
every_model = pytest.mark.parametrize(("route", "name"), MODELS)


@cache
def fields_of(typed_dict):
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def conforms(value, kind):
    """Say whether JSON is of one of an SDK's request types. Unlike pydantic, this allows no unknown field."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.Annotated):
        return conforms(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(conforms(item, arguments[1]) for item in value.values())
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if typing_extensions.is_typeddict(kind):
        fields = fields_of(kind)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        if not (isinstance(value, dict) and required <= value.keys() <= fields.keys()):
            return False
        return all(conforms(item, fields[name]) for name, item in value.items())
    return isinstance(value, int | float if kind is float else origin or kind)


def parts_of(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    children += [*schema.get("anyOf", ()), *schema.get("prefixItems", ())]
    children += [schema[name] for name in ("items", "additionalProperties") if isinstance(schema.get(name), dict)]
    for child in children:
        yield from parts_of(child)


def check_strict(answer_format):
    if answer_format["strict"]:
        changed = deepcopy(answer_format["schema"])
        assert _ensure_strict_json_schema(changed, path=(), root=changed) == answer_format["schema"]
        assert answer_format["schema"]["type"] == "object"


def check_gemini(body):
    assert body.keys() <= {"contents", "systemInstruction", "tools", "generationConfig"}
    for content in [body["systemInstruction"], *body["contents"]]:
        genai.Content.model_validate_json(json.dumps(content))
    for tool in body.get("tools", ()):
        genai.Tool.model_validate(tool)
    config = genai.GenerationConfig.model_validate(body["generationConfig"])
    if config.thinking_config and config.thinking_config.thinking_level:
        assert config.thinking_config.thinking_level.name in genai.ThinkingLevel.__members__
    # The SDK lists the keywords that the service supports in this field's description.
    described = genai.GenerateContentConfig.model_fields["response_json_schema"].description
    supported = set(re.findall(r"- `([$\w]+)`", " ".join(described.split())))
    for part in parts_of(config.response_json_schema or {}):
        assert part.keys() <= supported
        assert "$ref" not in part or len(part) == 1


def check_ollama(body):
    # These are fields of the server's own request type that its Python client lacks.
    newer = {"truncate", "shift", "id", "tool_call_id"}
    assert body.keys() - newer <= ollama._types.ChatRequest.model_fields.keys()
    assert body["options"].keys() <= ollama.Options.model_fields.keys()
    ollama._types.ChatRequest.model_validate(body)
    for message in body["messages"]:
        assert message.keys() - newer <= ollama.Message.model_fields.keys()
        ollama.Message.model_validate(message | {"images": None})


def check_request(route, body):
    schema = unpack(route, body)[3]
    if route in ("anthropic", "openrouter") and schema:
        assert transform_schema(schema) == schema
    if route == "anthropic":
        assert conforms(body, MessageCreateParamsNonStreaming)
    elif route == "responses":
        assert conforms(body, ResponseCreateParamsNonStreaming)
        if schema:
            check_strict(body["text"]["format"])
    elif route == "gemini":
        check_gemini(body)
    elif route == "ollama":
        check_ollama(body)
    else:
        # Other services add these. OpenAI would get one back only if it had sent it.
        added = {"reasoning_content"}
        if route == "openrouter":
            added = {"reasoning_details", "provider", "plugins", "reasoning", "cache_control"}
        plain = json.loads(json.dumps(body), object_hook=lambda part: {k: part[k] for k in part.keys() - added})
        assert conforms(plain, CompletionCreateParamsNonStreaming)
        if schema and route == "openai":
            check_strict(body["response_format"]["json_schema"])


@pytest.mark.parametrize(
    ("route", "change"),
    [
        ("openai", {"max_output_tokens": 5}),
        ("openai", {"reasoning_effort": "some"}),
        ("responses", {"text": {"format": {"type": "json_schema", "schema": {}}}}),
        ("anthropic", {"output_config": {"effort": "none"}}),
        (
            "anthropic",
            {"output_config": {"format": {"type": "json_schema", "schema": {"type": "integer", "minimum": 1}}}},
        ),
        ("gemini", {"generationConfig": {"maxTokens": 5}}),
        ("ollama", {"options": {"max_tokens": 5}}),
    ],
)
def test_the_check_fails_on_a_request_that_a_service_would_reject(services, route, change):
    sender = route_at(services, route)
    body = sender.body(Request(OPENING), sender.parameters(0))
    check_request(route, body)
    with pytest.raises((AssertionError, ValueError)):
        check_request(route, body | change)


GAMES = {
    "flag": {"protocol": "manager", "agents": 2, "rounds": 1, "bandwidth": 3},
    "naming": {"agents": 2, "rounds": 1},
    "false-claims": {"agents": 3, "rounds": 2},
    "treasure": {},
}


@pytest.mark.parametrize("game", GAMES)
def test_every_game_sends_what_the_sdks_allow(simulate, services, game):
    sent = []

    def respond(route, body):
        sent.append((route, body))
        return pack(route, json.dumps(placeholder(json.dumps(unpack(route, body)[3]), 0)))

    services.respond = respond
    models = [f"{route}:{name}" for route, name in MODELS]
    urls = {f"models.{route}:{name}.base_url": services.base(route) for route, name in MODELS}
    simulate(game, model=models, keep_going=True, **GAMES[game], **urls)
    distinct = {(route, json.dumps(unpack(route, body)[3])): body for route, body in sent}
    assert {route for route, _ in distinct} == set(ROUTES)
    for (route, _), body in distinct.items():
        check_request(route, body)


def allows(schema, value, root):
    """Say whether a value has the types, fields and choices that a schema asks for."""
    if "$ref" in schema:
        return allows(root["$defs"][schema["$ref"].rpartition("/")[2]], value, root)
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return any(allows(branch, value, root) for branch in branches)
    if "enum" in schema or "const" in schema:
        return value in schema.get("enum", [schema.get("const")])
    if isinstance(value, dict) and schema.get("type") == "object":
        parts = {name: schema.get("properties", {}).get(name, schema.get("additionalProperties", {})) for name in value}
        complete = set(schema.get("required", ())) <= value.keys()
        return complete and all(part is not False and allows(part, value[name], root) for name, part in parts.items())
    if isinstance(value, list) and schema.get("type") == "array":
        return all(allows(schema.get("items", {}), item, root) for item in value)
    kinds = {"string": str, "integer": int, "number": int | float, "boolean": bool, "null": type(None), None: object}
    return isinstance(value, kinds.get(schema.get("type"), ()))


@every_model
def test_every_answer_type_is_sent_as_the_sdks_allow_and_can_still_be_answered(services, route, name):
    sender = route_at(services, route, name)
    for response_model, valid in VALID.items():
        request = Request(OPENING, (), schema_of(response_model), described_schema=described_schema_of(response_model))
        body = sender.body(request, sender.parameters(0))
        check_request(route, body)
        if schema := unpack(route, body)[3]:
            assert allows(schema, valid, schema), response_model
            assert not allows(schema, {}, schema) or response_model.model_validate({})
        if route in ("openai", "responses"):
            assert ('"strict": true' in json.dumps(body)) == (response_model not in (Mapping, Anything))


@every_model
def test_a_tool_loop_sends_what_the_sdks_allow(services, route, name):
    steps = {0: ["So.", call("look"), call("paint", colour="red")], 2: call("look")}
    services.script(lambda chat: steps.get(len(chat.results), "Done."))
    sender = route_at(services, route, name)
    history = converse(sender, schema=schema_of(Wait))
    edited = [ChatMessage("assistant", "Edited.", tool_calls=history[2].tool_calls), *history[3:]]
    send(sender, Request((*OPENING, *edited, ChatMessage("user", "Next.")), TOOLS))
    assert len(services.requests) == 4
    for body in services.requests:
        check_request(route, body)


@every_model
@pytest.mark.parametrize("effort", ["none", "low", "high"])
def test_a_level_of_reasoning_is_one_that_the_sdk_has(services, route, name, effort):
    sender = route_at(services, route, name, reasoning_effort=effort)
    parameters = sender.parameters(0)
    check_request(route, sender.body(Request(OPENING), parameters))
    assert parameters != route_at(services, route, name).parameters(0)


def literals(kind):
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [value for option in typing.get_args(kind) for value in literals(option)]


RESPONSE_TYPES = {
    "openai": openai.types.chat.ChatCompletion,
    "openrouter": openai.types.chat.ChatCompletion,
    "responses": openai.types.responses.Response,
    "anthropic": anthropic.types.Message,
    "gemini": genai.GenerateContentResponse,
    "ollama": ollama.ChatResponse,
}
REASONS = {
    "openai": literals(openai.types.chat.chat_completion.Choice.model_fields["finish_reason"].annotation),
    "responses": literals(openai.types.responses.ResponseStatus)
    + literals(IncompleteDetails.model_fields["reason"].annotation),
    "anthropic": literals(anthropic.types.StopReason),
    "gemini": list(genai.FinishReason.__members__),
    "ollama": ["stop", "length", "load", "unload"],
}
# Any other reason, such as one that a newer SDK adds, must be a failure of the service.
OUTCOMES = {
    "answer": "stop tool_calls function_call completed end_turn stop_sequence tool_use STOP",
    "invalid": "schema_enforcement_failed MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL",
    "cut_off": "length incomplete max_output_tokens max_messages steered reasoning_deadline_exceeded max_tokens "
    "pause_turn model_context_window_exceeded MAX_TOKENS CONTINUATION TOO_MANY_TOOL_CALLS",
    "refused": "content_filter refusal SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY "
    "IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION ESCALATION MODEL_ARMOR",
    "stopped": "PUP_LIMITED_DISABLED",
}


def built_by_sdk(route, body):
    """Return a response as the SDK's own type spells it, having validated it."""
    built = RESPONSE_TYPES[route].model_validate_json(json.dumps(body))
    return built.model_dump_json(by_alias=True, exclude_none=route == "gemini")


def outcome_of(route, text):
    try:
        reply = route.read(Response(200, text))
    except Transient as failure:
        return "failure" if failure.billable else "unbilled failure"
    except swarmlens.Stopped:
        return "stopped"
    assert reply.usage == (400, 0, 0, 50)
    if reply.ending == "finished":
        return "answer" if reply.text else "invalid"
    return reply.ending


@pytest.mark.parametrize("route", REASONS)
def test_every_finish_reason_that_an_sdk_knows_has_its_outcome(services, route):
    expected = {reason: outcome for outcome, reasons in OUTCOMES.items() for reason in reasons.split()}
    reader = route_at(services, route)
    found = {why: outcome_of(reader, built_by_sdk(route, pack(route, "{}", reason=why))) for why in REASONS[route]}
    assert found == {reason: expected.get(reason, "failure") for reason in REASONS[route]}
    assert {"answer", "cut_off"} <= set(found.values())


@pytest.mark.parametrize("route", ROUTES)
def test_the_stand_ins_tool_calls_are_of_the_sdks_type_and_can_be_sent_back(services, route):
    sender = route_at(services, route, dict(MODELS)[route])
    body = pack(route, "So.", calls=[call("paint", colour="red")])
    reply, plain = (sender.read(Response(200, text)) for text in (built_by_sdk(route, body), json.dumps(body)))
    assert (reply.text, reply.tool_calls) == ("So.", plain.tool_calls)
    assert [made[1:] for made in reply.tool_calls] == [("paint", '{"colour": "red"}')]
    result = ChatMessage("tool", "done", tool_call_id=reply.tool_calls[0].id)
    request = Request((*OPENING, ChatMessage.from_reply(reply), result), TOOLS)
    check_request(route, sender.body(request, sender.parameters(0)))


def test_the_manual_uses_models_that_the_sdks_list_with_no_shutdown_date():
    manual = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    listing = openai.types.shared.chat_model
    _, _, retiring = Path(listing.__file__).read_text(encoding="utf-8").partition("Deprecated values")
    current = [name for name in literals(listing.ChatModel) if f'"{name}"' not in retiring]
    current += [name for name in literals(anthropic.types.Model) if name not in anthropic._data.DEPRECATED_MODELS]
    named = re.findall(r"\b(?:openai|responses|anthropic):((?:gpt|claude|o\d)[\w.-]*\w)", manual)
    assert named
    assert set(named) <= set(current)
