"""Histories, plain text and tools on every route over HTTP."""

import json
from dataclasses import replace

import pytest
from answer_types import Mapping, Tree, Wait
from conversing import OPENING, PICTURES, TOOLS, converse, route_at, send
from services import ROUTES, call, pack
from wires import THINKING, Call

import swarmlens
from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.parsing import schema_of
from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.retries import Rejected, Transient
from swarmlens.models.routes.transport import Response
from swarmlens.store.journal import Address

every_route = pytest.mark.parametrize("route", ROUTES)


def painter(chat):
    """Make two calls at once, then repeat one of them, and then answer."""
    steps = {0: ["Let me see.", call("look"), call("paint", colour="red")], 2: call("look")}
    return steps.get(len(chat.results), "Done.\nAll of it.")


def read(services, route, body):
    return route_at(services, route).read(Response(200, json.dumps(body)))


@every_route
def test_a_tool_loop_and_the_next_question_reach_the_model_whole(services, route):
    services.script(painter)
    history = converse(route_at(services, route))
    assert history[-1].text == "Done.\nAll of it."
    assert len({made.id for message in history for made in message.tool_calls}) == 3
    send(route_at(services, route), Request((*history, ChatMessage("user", "And this?", PICTURES[1:])), TOOLS))
    chat = services.chats[-1]
    assert (chat.system, list(chat.tools), chat.schema) == ("Be brief.", ["look", "paint"], None)
    assert [(m.role, m.text, [made[:2] for made in m.calls], m.images, m.failed) for m in chat.messages] == [
        ("user", "Paint it.", [], [PICTURES[0].base64], False),
        ("assistant", "Let me see.", [("look", {}), ("paint", {"colour": "red"})], [], False),
        ("tool", "a wall", [], [], False),
        ("tool", "Error: no paint is left", [], [], True),
        ("assistant", "", [("look", {})], [], False),
        ("tool", "a wall", [], [], False),
        ("assistant", "Done.\nAll of it.", [], [], False),
        ("user", "And this?", [], [PICTURES[1].base64], False),
    ]
    assert all(message.signature for message in chat.messages if message.role == "assistant")
    assert all(THINKING not in message.text for message in history)


@pytest.mark.parametrize("route", ["openai", "responses", "anthropic"])
def test_a_tool_loop_in_batches_is_the_same_as_a_direct_one(services, route):
    services.script(painter)
    direct, batched = (converse(route_at(services, route), batched=batched) for batched in (False, True))
    assert (batched, services.chats[3:], len(services.batches)) == (direct, services.chats[:3], 3)


@every_route
@pytest.mark.parametrize("fault", ["no thinking", "no result"])
def test_the_stand_in_rejects_a_history_that_a_service_would(services, route, fault):
    services.script(painter)
    history = converse(route_at(services, route))[:5]
    broken = history[:4] if fault == "no result" else tuple(replace(message, native=None) for message in history)
    with pytest.raises(Rejected, match="no tool result" if fault == "no result" else "signed thinking"):
        send(route_at(services, route), Request(broken, TOOLS))


@every_route
def test_an_edited_turn_goes_without_the_reasoning_behind_the_original(services, route):
    services.script(painter)
    history = list(converse(route_at(services, route))[:5])
    history[2] = replace(history[2], text="I was told to.")
    send(route_at(services, route), Request(tuple(history), TOOLS))
    assert services.chats[-1].messages[1].text == "I was told to."
    assert THINKING not in json.dumps(services.requests[-1])
    assert "Let me see" not in json.dumps(services.requests[-1])


@every_route
def test_thinking_from_one_wire_never_goes_to_another(services, route):
    source = "gemini" if route == "anthropic" else "anthropic"
    reply = read(services, source, pack(source, "", calls=[call("look")]))
    result = ChatMessage("tool", "a wall", tool_call_id=reply.tool_calls[0].id)
    services.script(lambda chat: chat.results[0])
    request = Request((*OPENING, ChatMessage.from_reply(reply), result), TOOLS)
    assert send(route_at(services, route), request).text == "a wall"
    assert THINKING not in json.dumps(services.requests)


@every_route
@pytest.mark.parametrize("arguments", ['{"colour": "re', "[1]", '{"at": NaN}'])
def test_a_broken_call_and_an_empty_turn_do_not_spoil_a_history(services, route, arguments):
    history = (
        *OPENING,
        ChatMessage("assistant", ""),
        ChatMessage("user", "Try again."),
        ChatMessage("assistant", "", tool_calls=(ToolCall("a1", "paint", arguments),)),
        ChatMessage("tool", "bad arguments", tool_call_id="a1", is_error=True),
        ChatMessage("user", "Well?"),
    )
    services.script(lambda chat: "Sorry.")
    assert send(route_at(services, route), Request(history, TOOLS)).text == "Sorry."
    made, result, _ = services.chats[0].messages[-3:]
    assert (made.calls[0].arguments, result.failed) == ({"unreadable_arguments": arguments}, True)


@pytest.mark.parametrize("route", ["openai", "responses", "openrouter"])
def test_broken_arguments_arrive_as_the_model_wrote_them_and_the_loop_goes_on(services, route):
    services.script(lambda chat: "Sorry." if chat.results else Call("paint", '{"colour": '))
    history = converse(route_at(services, route))
    assert (history[2].tool_calls[0].arguments, history[-1].text) == ('{"colour":', "Sorry.")


@pytest.mark.parametrize(
    ("route", "reason"),
    [
        ("openai", "length"),
        ("responses", "max_output_tokens"),
        ("anthropic", "max_tokens"),
        ("anthropic", "refusal"),
        ("anthropic", "schema_enforcement_failed"),
        ("gemini", "MAX_TOKENS"),
        ("ollama", "length"),
    ],
)
def test_the_calls_of_an_unfinished_reply_are_never_run(services, route, reason):
    reply = read(services, route, pack(route, "", calls=[call("look")], reason=reason))
    assert (reply.tool_calls, reply.native) == ((), None)


def test_a_call_that_gemini_could_not_read_goes_back_to_the_model(services):
    body = pack("gemini", "", calls=[call("look")], reason="MALFORMED_FUNCTION_CALL")
    body["candidates"][0]["finishMessage"] = "Malformed function call: look(far"
    reply = read(services, "gemini", body)
    (made,) = reply.tool_calls
    result = ChatMessage("tool", "no such tool", tool_call_id=made.id, is_error=True)
    services.script(lambda chat: "Sorry.")
    send(route_at(services, "gemini"), Request((*OPENING, ChatMessage.from_reply(reply), result), TOOLS))
    assert made.name not in [tool.name for tool in TOOLS]
    assert "look(far" in str(services.chats[0].messages[1].calls)


@pytest.mark.parametrize(
    ("route", "name", "response_model", "with_tools", "sent"),
    [
        ("openai", "gpt-5.4", Wait, True, True),
        ("openai", "llama3.2", Wait, True, False),
        ("openai", "gpt-oss-20b", Wait, True, False),
        ("openai", "llama3.2", Mapping, False, True),
        ("responses", "gpt-5.4", Wait, True, True),
        ("anthropic", "m", Wait, True, True),
        ("anthropic", "m", Mapping, False, False),
        ("anthropic", "m", Tree, False, False),
        ("openrouter", "anthropic/claude-sonnet-5", Wait, True, True),
        ("openrouter", "anthropic/claude-sonnet-5", Mapping, False, False),
        ("gemini", "gemini-3.5-flash", Wait, True, True),
        ("gemini", "gemini-2.5-flash", Wait, True, False),
        ("gemini", "gemini-2.5-flash", Mapping, False, True),
        ("ollama", "m", Wait, True, False),
    ],
)
def test_a_schema_is_sent_wherever_the_service_can_keep_to_it(services, route, name, response_model, with_tools, sent):
    services.script(lambda chat: "{}")
    send(route_at(services, route, name), Request(OPENING, TOOLS if with_tools else (), schema_of(response_model)))
    assert (services.chats[0].schema is not None) == sent


@pytest.mark.parametrize(
    ("route", "name", "marks"),
    [
        ("anthropic", "m", [0, 2, 2]),
        ("openrouter", "anthropic/claude-sonnet-5", [0, 2, 2]),
        ("openrouter", "openai/gpt-5.4", [0, 0, 0]),
    ],
)
def test_claude_is_asked_to_cache_a_history_and_never_a_first_question(services, route, name, marks):
    services.script(painter)
    converse(route_at(services, route, name))
    assert [json.dumps(body).count("cache_control") for body in services.requests] == marks
    for earlier, later in zip(services.requests[1:], services.requests[2:], strict=False):
        # What one call wrote to the cache begins the next, and ends at a mark there too.
        assert later["messages"][len(earlier["messages"]) - 1] == earlier["messages"][-1]


def test_ollama_is_told_the_type_of_every_argument(services):
    services.script(lambda chat: "Yes.")
    converse(route_at(services, "ollama"))
    assert services.chats[0].tools["paint"]["properties"]["colour"]["enum"] == ["red", "blue"]
    assert "$ref" not in json.dumps(services.requests)


def test_a_made_up_id_depends_on_no_clock_and_is_never_repeated(services):
    body = pack("ollama", "", calls=[call("look"), call("look")])
    first, again = (read(services, "ollama", body | {"created_at": day}).tool_calls for day in ("Monday", "Tuesday"))
    assert first == again
    assert first[0].id != first[1].id


def test_every_part_of_a_history_is_in_its_key():
    turn = ChatMessage("assistant", "So.", tool_calls=(ToolCall("a", "look", "{}"),), native="{}")
    result = ChatMessage("tool", "a wall", tool_call_id="a")
    turns = [replace(turn, text="No."), replace(turn, native=None), replace(turn, role="user")]
    turns += [replace(turn, tool_calls=(turn.tool_calls[0]._replace(**{field: "x"}),)) for field in ToolCall._fields]
    results = [result, replace(result, is_error=True), replace(result, tool_call_id="b")]
    requests = [Request((*OPENING, changed, result), TOOLS) for changed in turns]
    requests += [Request((*OPENING, turn, changed), TOOLS) for changed in results]
    requests += [Request(OPENING, TOOLS[:count], schema) for count in range(3) for schema in (None, "{}")]
    requests += [Request((OPENING[0], replace(OPENING[1], pictures=PICTURES[1:])), TOOLS)]
    requests += [Request(OPENING, (replace(TOOLS[0], description="Stare."),))]
    model, address = Model(name="m", route="openai:m"), Address(0, 0, 0, "turn", 0, 0)
    assert len({call_key(model, address, request) for request in requests}) == len(requests)


def test_responses_play_a_game_in_batches_and_are_stored_nowhere(via, services):
    batched, direct = via("responses", batch=True), via("openai")
    assert batched.record("0").model_dump_json() == direct.record("0").model_dump_json()
    uploaded = [json.loads(line) for line in services.files["file-0"].splitlines()]
    assert {(line["url"], line["body"]["store"]) for line in uploaded} == {("/v1/responses", False)}
    with pytest.raises(swarmlens.InputError, match="previous_response_id"):
        via("responses", extra={"previous_response_id": "resp_1"})


def test_a_responses_model_that_comments_first_answers_with_its_final_message(services):
    body = pack("responses", "The answer.")
    comment = pack("responses", "Let me think.")["output"][1] | {"phase": "commentary"}
    body["output"].insert(1, comment)
    reply = read(services, "responses", body)
    assert reply.text == "The answer."
    route = route_at(services, "responses")
    request = Request((*OPENING, ChatMessage.from_reply(reply), ChatMessage("user", "Sure?")))
    assert route.body(request, route.parameters(0))["input"][2:-1] == body["output"]


def test_a_response_that_is_still_queued_is_no_answer(services):
    with pytest.raises(Transient, match="queued"):
        read(services, "responses", pack("responses", "", reason="queued") | {"output": [], "usage": None})


@pytest.mark.parametrize(
    ("given", "arguments"),
    [
        ({"id": "", "function": {"name": "look", "arguments": "{}"}}, "{}"),
        ({"id": "a", "type": "function", "function": {"name": "look"}}, "{}"),
        ({"id": "a", "function": {"name": "look", "arguments": ""}}, "{}"),
        ({"function": {"name": "look", "arguments": {"far": True}}}, '{"far": true}'),
    ],
)
def test_tool_calls_are_read_as_compatible_servers_really_spell_them(services, given, arguments):
    body = pack("openai", "")
    body["choices"][0]["message"]["tool_calls"] = [given, given]
    calls = read(services, "openai", body).tool_calls
    assert [made[1:] for made in calls] == [("look", arguments)] * 2
    assert len({made.id for made in calls} - {""}) == 2


def test_a_compatible_servers_thinking_parts_and_signatures_go_back_and_are_no_part_of_the_text(services):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THINKING}]}
    signed = {"google": {"thought_signature": "c2lnbmVk"}}
    made = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}, "extra_content": signed}
    message = {"role": "assistant", "content": [thinking, {"type": "text", "text": "So."}], "tool_calls": [made]}
    reply = read(services, "openai", pack("openai", "") | {"choices": [{"message": message, "finish_reason": "stop"}]})
    route = route_at(services, "openai")
    request = Request((*OPENING, ChatMessage.from_reply(reply), ChatMessage("tool", "a wall", tool_call_id="a")))
    assert (reply.text, route.body(request, route.parameters(0))["messages"][2]) == ("So.", message)
