"""The `openai:` route against a loopback stand-in: what is sent, and what follows a failure."""

import asyncio
import base64
import io
import itertools
import os
import socket
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from PIL import Image
from standin import StandIn, by_request, failure, fields_of, images_of, text_of

import swarmlens
from swarmlens.core.settings import Source
from swarmlens.games.flag.pool import corner, pool_of

KEY = "FAKE-KEY-123"


def test_each_agent_is_sent_its_own_crop_as_a_png(ask, server):
    results = ask(protocol="manager", agents=6, rounds=1, concurrency=1, country="Sudan")
    pool = pool_of(Source("standard"))
    flag = pool.image(pool.countries.index("Sudan"))
    for body, position in zip(server.requests, results.record("0").positions, strict=False):
        (image,) = images_of(body)
        header, _, data = image["url"].partition(",")
        left, top = corner(position)
        assert (header, image["detail"]) == ("data:image/png;base64", "high")
        assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(data))), flag[top : top + 100, left : left + 150])
    assert [len(images_of(body)) for body in server.requests] == [1] * 6 + [0]


def test_text_crops_send_no_image(ask, server):
    ask(crops="text", country="Ukraine", agents=30, rounds=1)
    assert not any(map(images_of, server.requests))
    shown = {text_of(body).splitlines()[0].removeprefix("Your piece of the flag shows: ") for body in server.requests}
    assert {"plain blue.", "plain yellow.", "blue (50%), yellow (50%) from top to bottom."} <= shown


def test_by_default_only_the_cap_and_a_strict_schema_are_sent(ask, server):
    ask(bandwidth=3, pool="stripes", concurrency=1)
    first, last = server.requests[0], server.requests[-1]
    assert {name: first[name] for name in first if name != "messages"} == {
        "model": "stand-in",
        "max_tokens": 4000,
        "response_format": {
            "type": "json_schema",
            "json_schema": {
                "name": "answer",
                "strict": True,
                "schema": {
                    "type": "object",
                    "additionalProperties": False,
                    "required": ["country", "reason"],
                    "properties": {
                        "country": {"type": "string", "enum": list(pool_of(Source("stripes")).countries)},
                        "reason": {
                            "type": "string",
                            "description": "Write at most 1,000 bytes, or about 150 English words.",
                        },
                    },
                },
            },
        },
    }
    assert list(fields_of(last)) == ["country"]
    assert "Authorization" not in server.headers[0]


def test_each_model_of_a_team_has_its_own_endpoint_and_settings(simulate, server, monkeypatch):
    monkeypatch.setenv("THINKER_KEY", KEY)
    with StandIn() as second:
        Path("team.toml").write_text(f"""
            game = "flag"
            model = ["a=quick", "b=thinker", "manager=sim:bayes"]
            [settings]
            protocol = "manager"
            agents = 5
            b_agents = 2
            rounds = 1
            [models.quick]
            route = "openai:small"
            base_url = "{server.url}"
            temperature = 0.2
            max_tokens = 250
            extra = {{ top_k = 5 }}
            [models.thinker]
            route = "openai:large-5.4"
            base_url = "{second.url}"
            key_env = "THINKER_KEY"
            reasoning_effort = "none"
            cap_field = "max_completion_tokens"
        """)
        row = simulate("team.toml").trials.row(0, named=True)

    def stated(stand_in):
        return [
            {k: v for k, v in body.items() if k not in ("messages", "response_format")} for body in stand_in.requests
        ]

    assert stated(server) == [{"model": "small", "temperature": 0.2, "max_tokens": 250, "top_k": 5}] * 3
    assert stated(second) == [{"model": "large-5.4", "max_completion_tokens": 4000, "reasoning_effort": "none"}] * 2
    assert (server.headers[0].get("Authorization"), second.headers[0]["Authorization"]) == (None, f"Bearer {KEY}")
    assert (row["model"], row["simulated"]) == ("quick + thinker + sim:bayes", True)
    assert (row["temperature"], row["temperature_b"], row["reasoning_effort_b"]) == (0.2, None, "none")


def test_options_can_be_swept_and_unset(cli, server):
    options = ["temperature=0,unset", "max_tokens=unset", "models.openai:m-1.5.extra.top_k=5", "rounds=1", "agents=2"]
    arguments = [word for option in options for word in ("--set", option)]
    cli("run", "flag", "--model", "openai:m-1.5", "--base-url", server.url, "--seeds", 0, "--no-report", *arguments)
    sent = {(body.get("temperature", "absent"), body.get("max_tokens"), body["top_k"]) for body in server.requests}
    assert sent == {(0, None, 5), ("absent", None, 5)}
    assert swarmlens.load("runs/flag").summary["temperature"].to_list() == [0, None]


def test_a_field_of_extra_adds_to_a_models_own_table(ask, server):
    Path("study.toml").write_text('game = "flag"\n[models."openai:stand-in"]\nextra = { min_p = 0.1, top_k = 1 }')
    ask("study.toml", **{"extra.top_k": [5, 50]})
    assert {(body["min_p"], body["top_k"]) for body in server.requests} == {(0.1, 5), (0.1, 50)}


def test_seeds_are_distinct_and_a_sent_seed_differs_for_each_call(ask, server):
    with pytest.raises(swarmlens.InputError, match="seed 3 is listed 2 times"):
        ask(seeds=[3, 3])
    ask(send_seed=True, seeds="0-1", draw=[0, 1])
    assert len({body["seed"] for body in server.requests}) == len(server.requests) == 80


def test_the_list_of_countries_can_be_shuffled_for_each_call(ask, server):
    ask(shuffle=True)
    lists = [body["messages"][0]["content"].rpartition(": ")[2].rstrip(".").split(", ") for body in server.requests]
    assert len(set(map(tuple, lists))) == 20
    assert all(sorted(listed) == sorted(pool_of(Source("standard")).countries) for listed in lists)


def test_uptake_adds_one_sentence_in_five_bands_and_none_when_unset(ask, server):
    def first_prompt(uptake):
        server.requests.clear()
        ask(uptake=uptake, concurrency=1)
        return set(text_of(server.requests[0]).splitlines())

    plain = first_prompt(None)
    added = [tuple(first_prompt(uptake) - plain) for uptake in (0, 0.2, 0.21, 0.4, 0.5, 0.6, 0.75, 0.8, 0.81, 1)]
    assert {len(lines) for lines in added} == {1}
    assert added[::2] == added[1::2]
    assert len(set(added)) == 5


def test_messages_name_neither_agent_nor_model(ask, server):
    ask(model=["a=openai:alpha", "b=openai:beta"], b_agents=2, protocol="broadcast")
    words = " ".join(text_of(body) + body["messages"][0]["content"] for body in server.requests).lower()
    assert not any(word in words for word in ("alpha", "beta", "agent", *"0123456789"))


def test_300_calls_can_be_in_flight_and_no_more_than_were_allowed(ask, server):
    async def when_full(body):
        for _ in range(1_000):
            if server.most_in_flight < 300:
                await asyncio.sleep(0.01)
        return by_request(body)

    server.reply = when_full
    ask(agents=400, rounds=1, concurrency=300)
    assert server.most_in_flight == 300


@pytest.mark.usefixtures("impatient")
def test_transient_failures_never_become_outcomes(ask, server):
    clean = ask(bandwidth=3)
    faults = itertools.cycle(
        [
            lambda: failure(429, "slow down", {"Retry-After": "0.01"}, code="rate_limit_exceeded"),
            lambda: failure(503, "loading"),
            lambda: web.Response(text="<html>Bad gateway</html>"),
            lambda: web.json_response({"choices": []}),
            lambda: web.json_response({"choices": [{"message": {"content": ""}, "finish_reason": "error"}]}),
        ]
    )
    turn = itertools.count()
    server.reply = lambda body: next(faults)() if next(turn) % 3 == 0 else by_request(body)
    assert ask(bandwidth=3, concurrency=1).trials.equals(clean.trials)


@pytest.mark.usefixtures("impatient")
def test_a_service_that_is_down_stops_the_run_resumably(ask, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(swarmlens.Stopped, match="is not answering"):
            ask(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", out="study")
    server.latency = lambda body: 5
    with pytest.raises(swarmlens.Stopped, match="no reply in time"):
        ask(timeout=0.02, out="study")
    server.latency = lambda body: 0
    assert ask(out="study").trials["status"].to_list() == ["complete"]


@pytest.mark.parametrize(
    ("response", "error", "message"),
    [
        ({"status": 400, "param": "temperature"}, swarmlens.InputError, r"No\. \(parameter temperature\)"),
        ({"status": 429, "type": "insufficient_quota"}, swarmlens.Stopped, "out of credit"),
        ({"status": 404}, swarmlens.InputError, "unknown model 'stand-inn'; the nearest is 'stand-in'"),
        ({"status": 307, "headers": {"Location": "/v1/chat/completions"}}, swarmlens.InputError, "HTTP 307"),
    ],
)
def test_a_lasting_failure_stops_a_large_study_at_once(ask, server, response, error, message):
    server.reply = lambda body: failure(message="No.", **response)
    with pytest.raises(error, match=message):
        ask(model="openai:stand-inn", seeds="0-9999", concurrency=4, out="study")
    assert len(server.requests) <= 4
    assert swarmlens.load("study").trials.is_empty()


@pytest.mark.parametrize("status", [200, 401])
def test_a_key_that_the_server_echoes_reaches_no_file_and_no_output(cli, server, status):
    def echo(body):
        said = f"Your key is {server.headers[-1]['Authorization']}"
        return failure(401, said) if status == 401 else f'{{"country": "Peru", "reason": "{said}"}}'

    server.reply = echo
    arguments = [
        "--model",
        "openai:m",
        "--base-url",
        server.url,
        "--seeds",
        0,
        "--set",
        "bandwidth=3",
        "--out",
        "study",
    ]
    done = cli("run", "flag", *arguments, status=0 if status == 200 else 2, env={**os.environ, "OPENAI_API_KEY": KEY})
    shown = swarmlens.show("study", "0", prompts=True) if status == 200 else done.stderr
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert "Your key is Bearer [key removed]" in shown
    assert KEY not in done.stdout + done.stderr + shown
    assert not any(KEY.encode() in path.read_bytes() for path in Path("study").rglob("*") if path.is_file())


def test_changing_the_key_repeats_no_call(ask, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ask(rounds=2, out="study")
    monkeypatch.setenv("OPENAI_API_KEY", "ANOTHER-FAKE-KEY")
    ask(rounds=2, early_stop=4, out="study")
    assert len(server.requests) == 20


@pytest.mark.parametrize(
    "option",
    [
        {"base_url": f"http://user:{KEY}@127.0.0.1:1/v1"},
        {"base_url": f"http://127.0.0.1:1/v1?key={KEY}"},
        {"key_env": KEY},
        {"extra": {"api_key": KEY}},
        {"api_key": KEY},
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(ask, option):
    with pytest.raises(swarmlens.InputError) as raised:
        ask(**option)
    assert KEY not in str(raised.value)
    assert not list(Path().iterdir())


def test_the_usual_key_goes_only_to_the_usual_endpoint_or_this_machine(ask, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("swarmlens.models.routes.http.is_loopback", lambda endpoint: False)
    ask(yes=True)
    assert "Authorization" not in server.headers[-1]
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    ask(base_url=None, yes=True)
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_openai_itself_needs_a_key_and_gets_the_newer_name_for_the_cap(ask, server, monkeypatch):
    monkeypatch.setattr("swarmlens.models.routes.openai.OpenAI.home", server.url)
    with pytest.raises(swarmlens.InputError, match="OPENAI_API_KEY is not set"):
        ask(base_url=None)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ask(base_url=None, yes=True)
    assert {(body["max_completion_tokens"], body.get("max_tokens")) for body in server.requests} == {(4000, None)}


def test_an_image_is_stored_once_and_never_in_an_error(ask, server):
    Path("noise").mkdir()
    for name in "AB":
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 600, 3), np.uint8)).save(f"noise/{name}.png")
    ask(pool="noise", agents=2, rounds=250, early_stop=0, out="study")
    assert sum(len(images_of(body)[0]["url"]) for body in server.requests) > 50e6
    assert sum(path.stat().st_size for path in Path("study").iterdir()) < 3e6
    server.reply = lambda body: failure(400, f"Cannot read this image: {images_of(body)[0]['url']}")
    with pytest.raises(swarmlens.InputError, match="crops=text") as raised:
        ask(pool="noise")
    assert len(str(raised.value)) < 600
