"""Estimates, confirmation and the cap. The stand-in reports 400 tokens in and 50 out for every call."""

import asyncio
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from conftest import COMMAND, start, wait_until
from services import answer_to, pack
from standin import answer

import swarmlens
from swarmlens.models.model import Model
from swarmlens.models.request import ChatMessage, Request
from swarmlens.models.service import Service
from swarmlens.runner.dry_run import DryRunClient
from swarmlens.store.database import previewing
from swarmlens.store.journal import Address, Journal, Usage

PRICE = {"price": (2.5, 100), "max_tokens": 100}
CALL = (400 * 2.5 + 50 * 100) / 1e6
SEED = 20 * CALL


@pytest.fixture
def estimate(services):
    def dry_run(settings=(), **options):
        settings = {"agents": 4, "rounds": 2, "max_tokens": 100, **dict(settings)}
        options = {
            "model": "openai:m",
            "base_url": services.base("openai"),
            "price": PRICE["price"],
            "out": "study",
            **options,
        }
        return swarmlens.estimate("flag", settings=settings, **options)

    return dry_run


def arguments(services, *more):
    settings = [
        "--set",
        "agents=4",
        "--set",
        "rounds=2",
        "--set",
        "max_tokens=100",
        "--price",
        "2.5,100",
        "--no-report",
    ]
    return [
        "run",
        "flag",
        "--model",
        "openai:m",
        "--base-url",
        services.base("openai"),
        *settings,
        "--out",
        "study",
        *more,
    ]


def spent(folder="study"):
    return swarmlens.load(folder).table("spending")["dollars"].sum()


def test_a_dry_run_sends_and_writes_nothing_and_shows_a_prompt(cli, services):
    shown = cli(*arguments(services, "--set", "bandwidth=1,3", "--dry-run", "--max-cost", "1")).stdout
    assert "of 10 seeds fit the cap of $1.00" in shown
    assert "--- user\n[image " in shown
    rows = json.loads(cli(*arguments(services, "--set", "memory=1,8", "--dry-run", "--format", "json")).stdout)
    assert [(row["memory"], row["calls_to"], row["calls"] + row["reused_calls"]) for row in rows] == [
        (1, "openai:m", 200),
        (8, "openai:m", 200),
    ]
    assert all(0 < row["expected_dollars"] < row["worst_dollars"] for row in rows)
    assert (services.headers, list(Path().iterdir())) == ([], [])


@pytest.mark.parametrize(
    "model", ["openai:gpt-4o", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-pro", "openrouter:openai/gpt-4o"]
)
def test_a_hosted_model_is_priced_from_the_list_with_no_key(model):
    expected = swarmlens.estimate("flag", model=model, seeds="0")
    assert expected.calls == 168
    assert 0.02 < expected.expected < 2 < expected.worst


def test_a_list_price_is_not_assumed_where_it_may_not_apply(services):
    assert swarmlens.estimate("flag", model="openai:gpt-4o", base_url=services.base("openai")).expected is None
    assert (
        swarmlens.estimate("flag", model="openai:gpt-4o", settings={"extra.service_tier": "priority"}).expected is None
    )


def test_an_estimate_counts_calls_exactly_less_what_is_stored_or_shared(via, estimate, services):
    assert estimate(seeds="0-2").calls == 60
    assert estimate({"early_stop": [4, 5]}, seeds="0-2").calls == 60
    via("openai", seeds="0-1", out="study", yes=True, **PRICE)
    assert estimate(seeds="0-1").calls == 0
    assert estimate(seeds="0-2").calls == 20
    longer = estimate({"rounds": 3}, seeds="0-2")
    via("openai", seeds="0-2", rounds=3, out="study", yes=True, **PRICE)
    assert longer.calls == services.billed - 40 == 8 + 8 + 28
    assert longer.expected == pytest.approx(longer.calls * CALL, rel=0.03)


def test_an_estimate_splits_a_team_by_model_and_leaves_out_simulated_seats(estimate):
    team = ["a=openai:x", "b=sim:bayes", "manager=openai:y"]
    frame = estimate({"protocol": "manager", "b_agents": 1}, model=team, seeds="0-4").frame
    assert dict(frame.select("calls_to", "calls").rows()) == {"openai:x": 30, "openai:y": 10}


def test_the_worst_case_holds_for_a_model_that_does_its_worst(via, estimate, services):
    def worst_behaviour(route, body):
        last_try = "not allowed" in json.dumps(body)
        text = (
            answer(body, "Peru", "x" * 1000)
            if last_try
            else '{"country": "Gaul"}'
            if "Your last" in json.dumps(body)
            else "?"
        )
        size = len(body["messages"][0]["content"]) + len(body["messages"][1]["content"])
        return pack(route, text, prompt=size, output=100)

    services.respond = worst_behaviour
    settings = {"bandwidth": 3, "crops": "text", "rounds": 6, "early_stop": 0}
    worst = estimate(settings, seeds="0").worst
    via("openai", out="study", yes=True, **settings, **PRICE)
    assert 0.7 * worst < spent() <= worst


def test_a_pilot_plays_reusable_seeds_and_corrects_the_estimate(cli, estimate, services):
    services.respond = lambda route, body: pack(route, answer(body, "Peru"), output=90)
    early = ["--set", "early_stop=2", "--yes"]
    guessed = estimate({"early_stop": 2}).expected
    (row,) = json.loads(cli(*arguments(services, *early, "--pilot", 2, "--format", "json")).stdout)
    assert (services.billed, row["trials"], row["calls"], row["expected_calls"]) == (24, 8, 160, 96)
    cli(*arguments(services, *early))
    assert services.billed == 120
    assert row["expected_dollars"] == pytest.approx(0.8 * spent(), rel=0.03)
    assert guessed != pytest.approx(spent(), rel=0.3)


def test_a_paid_study_needs_a_yes_or_a_cap_and_a_finished_one_needs_neither(cli, services):
    refused = cli(*arguments(services), status=2).stderr
    assert "expected_dollars" in refused
    assert "--max-cost USD, or --yes" in refused
    assert (services.headers, list(Path().iterdir())) == ([], [])
    assert "Spent: $1.20" in cli(*arguments(services, "--yes")).stdout
    cli(*arguments(services))


def test_a_remote_server_counts_as_paid_although_its_price_is_unknown(via, services, monkeypatch):
    monkeypatch.setattr("swarmlens.models.routes.http.is_loopback", lambda endpoint: False)
    with pytest.raises(swarmlens.Unconfirmed, match="not known"):
        via("openai")
    assert not services.headers


@pytest.mark.parametrize(("typed", "status", "calls"), [("y", 0, 20), ("n", 2, 0), ("", 2, 0)])
def test_a_terminal_is_asked(services, typed, status, calls):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    done = subprocess.run(
        [*COMMAND, *arguments(services, "--seeds", "0")], stdin=terminal, capture_output=True, timeout=60
    )
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, services.billed) == (status, calls)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the price of openai:m"),
        ({"price": (1, 1), "max_tokens": None}, "needs a token cap"),
        ({"price": "1"}, "price cannot be"),
        ({"price": "1,-2"}, "price cannot be"),
        ({"price": (1, 1), "max_cost": float("nan")}, "number of dollars"),
    ],
)
def test_a_cap_that_could_not_hold_is_an_error(via, services, options, message):
    with pytest.raises(swarmlens.InputError, match=message):
        via("openai", **{"max_cost": 1, **options})
    assert not services.headers


@pytest.mark.parametrize("max_tokens", [30_000, 10], ids=["an honest service", "one that ignores the token cap"])
def test_of_64_slow_calls_at_three_cents_a_ten_cent_cap_sends_three(via, services, max_tokens):
    services.respond = lambda route, body: pack(route, answer_to(route, body), output=30_000)
    services.latency = lambda body: 0.1
    with pytest.raises(swarmlens.Stopped, match=r"\$0\.09 of the \$0\.10 cap") as stop:
        via("openai", agents=64, rounds=1, concurrency=64, price=(0, 1), max_tokens=max_tokens, max_cost=0.1)
    assert services.billed == 3
    assert stop.value.results.trials["status"].to_list() == ["unfinished"]
    assert stop.value.results.summary.is_empty()


def test_a_capped_study_completes_leading_seeds_in_every_condition_then_continues(cli, via, services):
    both = ["--model", "openai:n", "--set", "bandwidth=1,3", "--concurrency", "4", "--format", "json"]
    cli(*arguments(services, *both, "--pilot", "1", "--yes"))
    each = spent()
    cap = ["--max-cost", 3.5 * each]
    assert "3 of 10 seeds fit" in cli(*arguments(services, *both[:-2], *cap, "--dry-run")).stdout
    done = cli(*arguments(services, *both, *cap), status=3)
    assert [(row["trials"], row["left_out"]) for row in json.loads(done.stdout)] == [(3, 7)] * 4
    assert "seed 3 is expected to cost" in done.stderr
    assert set(swarmlens.load("study").trials["status"]) == {"complete", "not started"}
    assert spent() == pytest.approx(services.billed * CALL)

    assert [row["trials"] for row in json.loads(cli(*arguments(services, *both, "--max-cost", 99)).stdout)] == [10] * 4
    assert swarmlens.load("study").table("spending")["replies"].sum() == services.billed


def test_the_cap_covers_what_the_folder_has_already_spent_on_other_models(via, services):
    via("anthropic", seeds="0-4", out="study", yes=True, **PRICE)
    with pytest.raises(swarmlens.Stopped, match="cap is spent"):
        via("openai", out="study", max_cost=5 * SEED, **PRICE)
    assert services.billed == 100


def test_earlier_calls_at_an_unknown_price_must_be_priced_before_a_cap_can_hold(via, services):
    via("anthropic", out="study", max_tokens=100)
    with pytest.raises(swarmlens.InputError, match="calls to anthropic:m at an unknown price"):
        via("openai", out="study", max_cost=9, **PRICE)
    via("anthropic", out="study", **PRICE)
    via("openai", out="study", max_cost=9, **PRICE)
    assert (services.billed, spent()) == (40, pytest.approx(2 * SEED))


def test_a_corrected_price_applies_to_the_calls_already_made(via):
    via("openai", out="study", price=(0.0025, 0.1), max_tokens=100, yes=True)
    with pytest.raises(swarmlens.Stopped, match="cap is spent"):
        via("openai", out="study", seeds="0-1", max_cost=1.5 * SEED, **PRICE)
    assert spent() == pytest.approx(SEED)


def test_each_variant_of_a_model_is_tried_alone_first(via, services):
    services.respond = lambda route, body: pack(
        route, answer_to(route, body), output=30_000 if body["temperature"] else 1
    )
    services.latency = lambda body: 0.05
    with pytest.raises(swarmlens.Stopped):
        via("openai", agents=32, rounds=1, temperature=[0, 1], price=(0, 1), max_tokens=10, max_cost=0.1, out="study")
    assert spent() <= 0.1


def test_a_stopped_study_is_summarised_on_the_same_seeds_in_conditions_old_and_new(via):
    via("openai", seeds="0-5", out="study", yes=True, **PRICE)
    with pytest.raises(swarmlens.Stopped) as stop:
        via("openai", seeds="0-5", draw=[0, 1], out="study", max_cost=8.5 * SEED, **PRICE)
    assert stop.value.results.summary["trials"].to_list() == [2, 2]
    assert via("openai", seeds="0-5", out="study", **PRICE).summary["trials"].to_list() == [6, 2]
    with pytest.raises(swarmlens.Stopped) as stop:
        via("openai", seeds="0-5", draw=[0, 2], out="study", max_cost=0, **PRICE)
    assert stop.value.results.summary["trials"].to_list() == [6, 2]


def test_a_prompt_that_a_filter_rejects_costs_nothing(via, services):
    services.respond = lambda route, body: web.json_response({"error": {"code": "content_filter"}}, status=400)
    via("openai", out="study", yes=True, **PRICE)
    assert spent() == 0


def test_a_reservation_that_a_kill_left_unsettled_counts_as_spent(services, via):
    services.latency = lambda body: 30 * (services.billed > 1)
    with start(arguments(services, "--concurrency", 3, "--max-cost", 9)) as child:
        wait_until(lambda: services.billed == 4)
        child.kill()
    services.latency = lambda body: 0
    row = via("openai", out="study", max_cost=9, **PRICE).table("spending").row(0, named=True)
    assert (row["replies"], row["unmetered"]) == (20, 3)
    assert row["dollars"] - SEED == pytest.approx(row["unmetered_dollars"])
    assert row["unmetered_dollars"] > 3 * 100 * 100 / 1e6


@pytest.mark.usefixtures("impatient")
def test_a_rejected_request_costs_nothing(via, services):
    services.respond = lambda route, body: (
        web.Response(status=429) if len(services.requests) % 2 else pack(route, answer_to(route, body))
    )
    via("openai", out="study", yes=True, concurrency=1, **PRICE)
    assert spent() == pytest.approx(SEED)


def test_a_gemini_model_is_priced_under_either_of_its_names():
    short, long = (swarmlens.estimate("flag", model=f"gemini:{at}gemini-2.5-pro", seeds="0") for at in ("", "models/"))
    assert short.expected == long.expected > 0


def rehearse(turns, batched=False, calls_left=0):
    """Dry-run one agent's conversation in plain text, and return its service and what it asks of it."""
    model = Model(name="m", route="anthropic:m", price=(3, 15, 0.3, 3.75), max_tokens=100)
    service, messages = Service(model), (ChatMessage("system", "word " * 1_000),)
    service.batched = batched
    with previewing(Path("nowhere")) as database:
        client = DryRunClient(Journal(database), {model.variant: service})
        for step in range(turns):
            request = Request((*messages, ChatMessage("user", "word " * 80)), calls_left=calls_left)
            reply = asyncio.run(client.generate(model, Address(0, 0, 0, "talk", step, 0), request, 0))
            messages = (*request.messages, ChatMessage.from_reply(reply))
    return service, client.demands[0, model.variant]


def test_a_dry_run_writes_each_part_of_a_history_to_the_cache_once_and_reads_it_after():
    _, direct = rehearse(10)
    _, batched = rehearse(10, batched=True)
    first_prompt, each_turn = 1_350, 124  # At four bytes a token.
    # The first call is a single turn, which no service is asked to cache.
    assert direct.usage.input == first_prompt
    assert direct.usage.cache_write == pytest.approx(first_prompt + 9 * each_turn, rel=0.01)
    assert direct.usage.prompt == pytest.approx(10 * first_prompt + 45 * each_turn, rel=0.01)
    assert (batched.usage.cache_read, batched.usage.prompt) == (0, direct.usage.prompt)


def test_the_worst_case_covers_a_history_in_which_every_round_fills_the_token_cap():
    service, demand = rehearse(5, calls_left=3)
    prompt, dollars = 5_000, 0
    for _ in range(5):
        prompt += 400
        for _ in range(3):  # A tool call and its result.
            dollars += service.price.of(Usage(0, 0, prompt, 100))
            prompt += 200
        dollars += 3 * service.price.of(Usage(0, 0, prompt, 100))
        prompt += 100
    assert dollars <= demand.worst_dollars < 1.2 * dollars


def test_the_cap_holds_for_a_service_that_charges_a_token_for_each_byte_of_a_history(via, services, chatting):
    def charge_for_everything(route, body):
        sizes.append(len(json.dumps([body["messages"], body["tools"]], separators=(",", ":"))))
        return pack(route, '{"country": "Peru"}', prompt=sizes[-1], output=10)

    sizes, services.respond, services.latency = [], charge_for_everything, lambda body: 0.01
    with pytest.raises(swarmlens.Stopped, match="cap is spent"):
        via("openai", agents=40, crops="text", price=(1, 0, 1, 1), max_tokens=10, max_cost=0.15, out="study")
    assert 0.14 < sum(sizes) / 1e6 == pytest.approx(spent())
    assert spent() <= 0.15
