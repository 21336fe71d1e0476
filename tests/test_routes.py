"""Every route over HTTP, against a loopback server that speaks its wire format."""

import itertools
import json
from pathlib import Path

import pytest
from aiohttp import web
from conversing import route_at
from hypothesis import given
from hypothesis import strategies as st
from services import ROUTES, answer_to, call, pack

import swarmlens
from swarmlens.models.model import Model
from swarmlens.models.retries import Transient
from swarmlens.models.routes import route_of
from swarmlens.models.routes.transport import Response

VALID = '{"country": "France"}'


def spending(results):
    return results.table("spending").row(0, named=True)


def test_every_route_shows_a_model_the_same_game_and_keeps_its_reasoning_private(via, services):
    records = {via(route, bandwidth=3).record("0").model_dump_json() for route in ROUTES}
    assert len(records) == 1
    assert len(services.requests) == 20 * len(ROUTES)
    assert "CANARY" not in json.dumps(services.requests)


@pytest.mark.parametrize(
    ("route", "header", "expected"),
    [
        (
            "anthropic",
            ("x-api-key", "KEY"),
            {"model": "m", "max_tokens": 99, "temperature": 0.2, "output_config": {"effort": "low"}, "more": {"a": 1}},
        ),
        (
            "gemini",
            ("x-goog-api-key", "KEY"),
            {
                "generationConfig": {
                    "maxOutputTokens": 99,
                    "temperature": 0.2,
                    "thinkingConfig": {"thinkingLevel": "LOW"},
                },
                "more": {"a": 1},
            },
        ),
        (
            "openrouter",
            ("Authorization", "Bearer KEY"),
            {
                "model": "m",
                "temperature": 0.2,
                "max_tokens": 99,
                "reasoning": {"effort": "low"},
                "provider": {"allow_fallbacks": False, "require_parameters": True},
                "plugins": [{"id": "context-compression", "enabled": False}],
                "more": {"a": 1},
            },
        ),
        (
            "ollama",
            ("Authorization", None),
            {
                "model": "m",
                "stream": False,
                "truncate": False,
                "shift": False,
                "think": "low",
                "options": {"num_ctx": 8192, "num_predict": 99, "temperature": 0.2},
                "more": {"a": 1},
            },
        ),
    ],
)
def test_options_are_spelled_for_the_service_and_recorded_as_sent(via, services, monkeypatch, route, header, expected):
    monkeypatch.setenv(f"{route.upper()}_API_KEY", "KEY")
    results = via(
        route,
        protocol="broadcast",
        temperature=0.2,
        max_tokens=99,
        reasoning_effort="low",
        extra={"more": {"a": 1}},
        concurrency=1,
    )
    sent = {
        k: v
        for k, v in services.requests[0].items()
        if k not in ("messages", "system", "contents", "systemInstruction", "format", "response_format")
    }
    for holder in (sent.get("output_config", {}), sent.get("generationConfig", {})):
        for schema_field in ("format", "responseMimeType", "responseJsonSchema"):
            holder.pop(schema_field, None)
    shown = swarmlens.show(results.folder, "0", call=0)
    assert sent == expected == json.loads(shown.split("--- parameters\n")[1].splitlines()[0])
    assert services.headers[0].get(header[0]) == header[1]
    assert spending(results)["served_by"].startswith("m-1")


@pytest.mark.parametrize(
    ("route", "option", "message"),
    [
        ("anthropic", {"send_seed": True}, "cannot use send_seed"),
        ("anthropic", {"max_tokens": None}, "needs max_tokens"),
        ("openai", {"host": "x"}, "cannot use host"),
        ("gemini", {"extra": {"generationConfig": {"maxOutputTokens": 10**6}}}, "cannot set 'maxOutputTokens'"),
        ("gemini", {"extra": {"generationConfig": {"candidateCount": 8}}}, "cannot set 'candidateCount'"),
        ("ollama", {"extra": {"truncate": True}}, "cannot set 'truncate'"),
        ("openai", {"extra": {"messages": []}}, "cannot set 'messages'"),
    ],
)
def test_an_option_that_cannot_be_sent_is_refused_not_dropped(via, services, route, option, message):
    with pytest.raises(swarmlens.InputError, match=message):
        via(route, **option)
    assert not services.headers


def test_three_routes_share_a_team(simulate, services):
    team = {"a": "anthropic", "b": "gemini", "manager": "ollama"}
    urls = {f"models.{route}:m.base_url": services.base(route) for route in team.values()}
    results = simulate(
        model=[f"{role}={route}:m" for role, route in team.items()], protocol="manager", b_agents=3, rounds=1, **urls
    )
    assert dict(results.table("spending").select("model", "replies").rows()) == {
        "anthropic:m": 5,
        "gemini:m": 3,
        "ollama:m": 1,
    }


@pytest.mark.parametrize(
    ("route", "change", "tally"),
    [
        ("openai", {"choices": [{"message": {"content": None}, "finish_reason": "length"}]}, "cut_off"),
        ("anthropic", {"stop_reason": "max_tokens"}, "cut_off"),
        ("anthropic", {"stop_reason": "model_context_window_exceeded"}, "cut_off"),
        ("anthropic", {"stop_reason": "refusal", "content": []}, "refused"),
        ("gemini", {"candidates": [{"finishReason": "MAX_TOKENS"}]}, "cut_off"),
        (
            "gemini",
            {"candidates": None, "usageMetadata": {"promptTokenCount": 400, "thoughtsTokenCount": 50}},
            "cut_off",
        ),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, "refused"),
        ("gemini", {"candidates": None, "promptFeedback": {"blockReason": "OTHER"}}, "refused"),
        ("ollama", {"done_reason": "length"}, "cut_off"),
    ],
)
def test_cut_offs_and_refusals_are_counted_apart_and_paid_once(via, services, route, change, tally):
    services.respond = lambda route, body: pack(route, VALID) | change
    results = via(route, price=(1, 10), max_cost=10)
    row = results.summary.row(0, named=True)
    assert (row[f"{tally}_replies"], row["answered_replies"], row["invalid_replies"], services.billed) == (20, 0, 0, 20)
    assert spending(results)["dollars"] == pytest.approx(20 * (400 + 500) / 1e6)


@pytest.mark.parametrize("route", ROUTES)
def test_a_schema_that_is_not_enforced_is_checked_here(via, services, route):
    services.respond = lambda route, body: pack(route, "Probably Italy.")
    assert via(route, country="Italy").summary.select("accuracy", "invalid_replies").row(0) == (0, 60)
    assert "Reply with one JSON object" in json.dumps(services.requests[0])


@pytest.mark.parametrize(
    ("route", "usage", "buckets"),
    [
        (
            "openai",
            {
                "usage": {
                    "prompt_tokens": 1000,
                    "completion_tokens": 510,
                    "prompt_tokens_details": {"cached_tokens": 900},
                }
            },
            (100, 900, 0, 510),
        ),
        (
            "openai",
            {
                "usage": {
                    "prompt_tokens": 100,
                    "completion_tokens": 10,
                    "total_tokens": 610,
                    "prompt_tokens_details": None,
                }
            },
            (100, 0, 0, 510),
        ),
        (
            "anthropic",
            {"usage": {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 510}},
            (100, 900, 0, 510),
        ),
        (
            "anthropic",
            {"usage": {"input_tokens": 100, "cache_creation_input_tokens": 900, "output_tokens": 510}},
            (100, 0, 900, 510),
        ),
        (
            "gemini",
            {
                "usageMetadata": {
                    "promptTokenCount": 1000,
                    "cachedContentTokenCount": 900,
                    "candidatesTokenCount": 10,
                    "thoughtsTokenCount": 500,
                }
            },
            (100, 900, 0, 510),
        ),
    ],
)
def test_usage_goes_into_buckets_that_do_not_overlap(via, services, route, usage, buckets):
    services.respond = lambda route, body: pack(route, VALID) | usage
    row = spending(via(route, price="2,10,0.2", yes=True))
    assert tuple(row[f"{name}_tokens"] / 20 for name in ("input", "cache_read", "cache_write", "output")) == buckets
    assert row["dollars"] == pytest.approx(
        20 * sum(n * rate for n, rate in zip(buckets, (2, 0.2, 2.5, 10), strict=True)) / 1e6
    )


@pytest.mark.parametrize(
    "usage", [None, {}, {"prompt_tokens": 400}, {"prompt_tokens": "many", "completion_tokens": -1}]
)
def test_missing_usage_is_unknown_not_zero(via, services, usage):
    services.respond = lambda route, body: pack(route, VALID) | {"usage": usage}
    results = via("openai", price=(0, 10), max_tokens=100, yes=True)
    assert spending(results)["dollars"] == spending(results)["unmetered_dollars"] == pytest.approx(20 * 100 * 10 / 1e6)
    assert "whose usage is unknown" in results.text()


def test_openrouter_is_pinned_to_the_first_host_for_good_and_its_own_cost_is_used(via, services):
    def with_cost(route, body):
        response = pack(route, VALID)
        response["usage"]["cost"] = 0.0125
        return response

    services.respond = with_cost
    via("openrouter", out="study")
    results = via("openrouter", seeds="0-1", out="study")
    assert [body["provider"].get("order") for body in services.requests] == [None] + [["HostA"]] * 39
    assert (spending(results)["served_by"], spending(results)["dollars"]) == ("m-1 at HostA", pytest.approx(0.5))
    assert "WARNING" not in results.text()
    via("openrouter", host="host-b")
    assert services.requests[-20]["provider"]["order"] == ["host-b"]


def test_a_refusal_by_moderation_does_not_leave_openrouter_unpinned(via, services):
    flagged = {"error": {"code": 403, "metadata": {"flagged_input": "..."}}}
    services.respond = lambda route, body: (
        pack(route, VALID) if services.requests[1:] else web.json_response(flagged, status=403)
    )
    via("openrouter")
    assert [body["provider"].get("order") for body in services.requests] == [None] * 2 + [["HostA"]] * 18


def test_another_context_window_is_another_condition(via, services):
    assert via("ollama", context=[512, 4096]).summary["context"].to_list() == [512, 4096]
    assert services.billed == 40


def test_a_mixture_of_hosts_is_warned_of(via, services):
    hosts = itertools.cycle(["HostA", "HostB"])
    services.respond = lambda route, body: pack(route, VALID) | {"provider": next(hosts)}
    assert (
        "WARNING: openrouter:m was answered by several deployments: m-1 at HostA; m-1 at HostB"
        in via("openrouter").text()
    )


def test_a_prompt_that_was_shortened_is_warned_of(via, services):
    Path("long").mkdir()
    Path("long/system.txt").write_text("A long history. " * 2_500)
    for tokens, warned in ((9_000, False), (2_050, True)):
        services.respond = lambda route, body, tokens=tokens: pack(route, VALID, prompt=tokens)
        assert ("may be shortening" in via("ollama", prompts="long").text()) == warned


DAILY = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
MINUTE = {"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}


@pytest.mark.parametrize(
    ("route", "status", "error", "headers", "outcome"),
    [
        ("openai", 429, {"type": "insufficient_quota"}, {}, swarmlens.Stopped),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}, {}, swarmlens.Stopped),
        ("openai", 429, {"code": "rate_limit_exceeded"}, {"Retry-After": "0.05"}, None),
        ("openai", 429, {}, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, None),
        ("openai", 429, {}, {"Retry-After": "Sat, 21 Oct 2215 07:28:00 GMT"}, swarmlens.Stopped),
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, {}, swarmlens.Stopped),
        (
            "anthropic",
            400,
            {"type": "invalid_request_error", "why": "Your credit balance is too low"},
            {},
            swarmlens.Stopped,
        ),
        ("anthropic", 529, {"type": "overloaded_error"}, {}, None),
        ("anthropic", 401, {"type": "authentication_error"}, {}, swarmlens.InputError),
        ("gemini", 429, {"details": [{"violations": [DAILY]}, {"retryDelay": "1s"}]}, {}, swarmlens.Stopped),
        ("gemini", 429, {"details": [{"violations": [MINUTE]}, {"retryDelay": "0.05s"}]}, {}, None),
        ("gemini", 429, {"details": [{"retryDelay": "9000s"}]}, {}, swarmlens.Stopped),
        ("openai", 200, {"type": "insufficient_quota"}, {}, swarmlens.Stopped),
        ("openrouter", 402, {}, {}, swarmlens.Stopped),
        ("openrouter", 402, {}, {"Retry-After": "0.05"}, None),
        ("openrouter", 200, {"code": 402}, {}, swarmlens.Stopped),
        ("openrouter", 200, {"code": 502}, {}, None),
        ("ollama", 404, {}, {}, swarmlens.InputError),
        ("ollama", 503, {}, {}, None),
    ],
)
def test_a_failure_halts_or_waits_by_what_its_body_says(via, services, route, status, error, headers, outcome):
    def fails_first(route, body):
        if len(services.requests) > 1:
            return pack(route, answer_to(route, body))
        return web.json_response(
            {"error": {"message": "The service's words.", **error}}, status=status, headers=headers
        )

    services.respond = fails_first
    if outcome:
        with pytest.raises(outcome, match="The service's words"):
            via(route, concurrency=1)
        assert services.billed == 0
    else:
        assert via(route, concurrency=1).summary["answered_replies"][0] == services.billed == 20


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("\ud800"),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "error", "code"]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("route", ROUTES)
@given(data=st.data())
def test_any_damage_to_a_response_gives_a_storable_reply_or_a_known_failure(route, data):
    body = holder = pack(route, VALID, calls=data.draw(st.sampled_from([[], [call("look", far=True)]])))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or not holder[key] or data.draw(st.booleans()):
            break
        holder = holder[key]
    holder[key] = data.draw(JSON)
    reader = route_of(Model(name="m", route=f"{route}:m", base_url="http://127.0.0.1:1", max_tokens=9))
    try:
        reply = reader.read(Response(data.draw(st.sampled_from([200, 200, 200, 400, 429])), json.dumps(body)))
    except (Transient, swarmlens.SwarmLensError) as failure:
        said = str(failure)
    else:
        said = reply.served_by + reply.response
        assert isinstance(reply.text, str)
        assert all(isinstance(field, str) for made in reply.tool_calls for field in made)
        assert all(0 <= tokens < 10**9 for tokens in reply.usage or ())
    assert said.encode()


@pytest.mark.parametrize("reason", ["OTHER", "MALFORMED_RESPONSE", "A_REASON_OF_NEXT_YEAR"])
def test_a_reply_that_the_service_broke_off_is_asked_again_and_is_no_fault_of_the_model(
    via, services, impatient, reason
):
    services.respond = lambda route, body: pack(route, VALID, reason=reason if len(services.requests) == 2 else None)
    row = via("gemini", concurrency=1).summary.row(0, named=True)
    assert (row["answered_replies"], row["invalid_replies"], services.billed) == (20, 0, 21)


def test_a_disabled_account_stops_the_run(via, services):
    services.respond = lambda route, body: pack(route, "", reason="PUP_LIMITED_DISABLED")
    with pytest.raises(swarmlens.Stopped, match="disabled this account"):
        via("gemini", concurrency=1)
    assert services.billed == 1


def test_a_reply_that_the_service_says_to_discard_is_no_answer(via, services):
    services.respond = lambda route, body: pack(route, VALID, reason="schema_enforcement_failed")
    assert via("anthropic").summary.select("answered_replies", "invalid_replies").row(0) == (0, 60)


@pytest.mark.parametrize(
    ("route", "holder", "fields", "tier"),
    [
        ("openai", None, {"service_tier": "priority"}, "priority"),
        ("responses", None, {"service_tier": "flex"}, "flex"),
        ("anthropic", "usage", {"service_tier": "priority"}, "priority"),
        ("anthropic", "usage", {"service_tier": "standard", "speed": "fast"}, "fast"),
        ("gemini", "usageMetadata", {"serviceTier": "priority"}, "priority"),
        ("openrouter", None, {"service_tier": None}, None),
    ],
)
def test_a_reply_says_which_tier_served_it(services, route, holder, fields, tier):
    body = pack(route, VALID)
    (body[holder] if holder else body).update(fields)
    assert route_at(services, route).read(Response(200, json.dumps(body))).service_tier == tier
