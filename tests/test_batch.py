"""Batch mode, against stand-ins for OpenAI's and Anthropic's batch services."""

import asyncio
import itertools
import math
import re
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from conftest import start, wait_until
from services import pack

import swarmlens

both = pytest.mark.parametrize("route", ["openai", "anthropic"])
PRICE = {"price": (2.5, 100), "max_tokens": 100, "yes": True}
SEED = 20 * (400 * 2.5 + 50 * 100) / 1e6


def arguments(services, route, *more):
    settings = ["--set", "agents=4", "--set", "rounds=2", "--seeds", "0", "--no-report", "--out", "study"]
    return ["run", "flag", "--model", f"{route}:m", "--base-url", services.base(route), *settings, *more]


@both
def test_batches_give_the_same_results_at_half_the_price(via, services, route):
    direct = via(route, seeds="0-2", bandwidth=3, **PRICE)
    services.requests.clear()
    batched = via(route, seeds="0-2", bandwidth=3, batch=True, **PRICE)
    assert batched.trials.equals(direct.trials)
    assert (services.requests, services.billed) == ([], 120)
    assert batched.table("spending")["dollars"][0] == pytest.approx(1.5 * SEED)
    assert swarmlens.replay(batched.folder) == 3
    assert "--- reply (finished)" in swarmlens.show(batched.folder, "0", call=0)


def test_the_number_of_waits_follows_the_depth_of_the_circuit(via, services):
    via("openai", agents=[16, 128], rounds=10, crops="text", batch=True)
    assert services.billed > 2_688
    assert len(services.batches) <= 30


def test_one_wave_holds_every_seed_condition_and_model(simulate, services):
    urls = {f"models.{route}:m.base_url": services.base(route) for route in ("openai", "anthropic")}
    simulate(
        model=["openai:m", "anthropic:m"],
        protocol="broadcast",
        rounds=1,
        bandwidth=[1, 3],
        seeds="0-4",
        batch=True,
        concurrency=1,
        **urls,
    )
    assert [batch["size"] for batch in services.batches.values()] == [80] * 4


def test_a_wave_is_split_to_fit_the_service_or_the_users_limit(via, services, monkeypatch):
    via("openai", protocol="broadcast", agents=8, rounds=1, batch=True, batch_calls=5)
    assert [batch["size"] for batch in services.batches.values()] == [5, 3, 5, 3]
    monkeypatch.setattr("swarmlens.models.routes.openai_batches.OpenAIBatches.most_calls", 6)
    via("openai", protocol="broadcast", agents=8, rounds=1, batch=True)
    assert [batch["size"] for batch in services.batches.values()][4:] == [6, 2, 6, 2]


@both
@pytest.mark.parametrize("again", [["--batch"], []])
def test_a_restart_attaches_to_a_batch_even_without_the_flag(cli, services, route, again):
    services.hold_batches = True
    with start(arguments(services, route, "--batch")) as child:
        assert any("it is safe to stop" in line for line in child.stderr)
        child.kill()
    services.hold_batches = False
    cli(*arguments(services, route, *again))
    assert services.billed == 20


@both
def test_a_kill_between_submitting_and_hearing_back_pays_nothing_twice(cli, services, route):
    cli(*arguments(services, route, "--batch", "--set", "draw=1"))  # Fills several pages of the service's list.
    services.on_create = lambda: asyncio.sleep(30)
    with start(arguments(services, route, "--batch")) as child:
        wait_until(lambda: services.billed > 20)
        child.kill()
    services.on_create = lambda: None
    cli(*arguments(services, route, "--batch"))
    assert services.billed == 40


@both
@pytest.mark.usefixtures("impatient")
def test_a_batch_that_cannot_be_found_stops_the_run_and_asks(cli, via, services, route):
    def lose_it():
        services.batches.clear()
        return web.json_response({"id": "lost"})

    services.on_create = lose_it
    for _ in range(2):
        with pytest.raises(swarmlens.Stopped, match="add --resubmit"):
            via(route, batch=True, out="study", **PRICE)
        services.on_create = lambda: None
    lost = services.billed
    assert not services.batches
    dry = arguments(services, route, "--batch", "--dry-run", "--price", "2.5,100", "--set", "max_tokens=100")
    assert f"In all, {20 - lost} new calls" in cli(*dry).stdout
    assert re.search(f"(?s)In all, 20 new calls.*\n{lost} of the new calls are owed", cli(*dry, "--resubmit").stdout)
    row = via(route, batch=True, resubmit=True, out="study", **PRICE).table("spending").row(0, named=True)
    assert (row["replies"], row["unmetered"], services.billed) == (20, lost, 20 + lost)


@pytest.mark.usefixtures("impatient")
def test_another_batch_of_the_same_size_is_not_taken_for_ours(via, services):
    def twin_and_fail():
        services.on_create = lambda: None
        ((name, ours),) = services.batches.items()
        services.batches["someone-elses"] = ours
        services.files["someone-elses"] = services.files[name].replace('"custom_id": "', '"custom_id": "x')
        return web.Response(status=500)

    services.on_create = twin_and_fail
    assert via("anthropic", batch=True).summary["answered_replies"][0] == services.billed == 20


@pytest.fixture
def clock(monkeypatch):
    """The time as batches see it. Their pauses pass at once, and a test can move it on."""
    clock = SimpleNamespace(time=lambda: clock.now, now=time.time())

    async def sleep(seconds):
        clock.now += seconds
        await asyncio.sleep(0)

    for module in ("models.waves", "models.routes.batch", "store.batches"):
        monkeypatch.setattr(f"swarmlens.{module}.time", clock)
    monkeypatch.setattr("swarmlens.models.routes.batch.asyncio", SimpleNamespace(sleep=sleep))
    return clock


def list_first_batch_late(services, clock, seconds, status=504):
    """Take the first batch in, answer with an error, and leave it out of the service's list for a while."""

    class Late(dict):
        def items(self):
            return [(name, batch) for name, batch in super().items() if clock.now >= batch.get("listed", 0)]

    def fail():
        services.on_create = lambda: None
        next(iter(services.batches.values()))["listed"] = clock.now + seconds
        return web.Response(status=status)

    services.batches, services.on_create = Late(), fail


def booked(folder="study"):
    return swarmlens.load(folder).table("spending")["dollars"].sum()


@both
@pytest.mark.parametrize(("status", "seconds"), [(504, 6), (503, 14), (200, 6)])
def test_a_batch_that_is_listed_late_is_not_sent_again(via, services, clock, route, status, seconds):
    list_first_batch_late(services, clock, seconds, status)
    assert via(route, batch=True, out="study", **PRICE).summary["answered_replies"][0] == services.billed == 20
    assert booked() == pytest.approx(SEED / 2)


@both
def test_a_batch_that_is_listed_after_it_was_sent_again_is_booked_twice(via, services, clock, route):
    list_first_batch_late(services, clock, 300)
    via(route, batch=True, out="study", **PRICE)
    assert services.billed > 20
    assert booked() > services.billed * SEED / 40
    clock.now += 600
    via(route, batch=True, seeds="0-1", out="study", **PRICE)
    assert booked() == pytest.approx(services.billed * SEED / 40)


def test_a_batch_that_never_arrived_counts_as_spent_only_until_that_is_sure(via, services, clock):
    list_first_batch_late(services, clock, math.inf)
    via("openai", batch=True, out="study", **PRICE)
    assert booked() > SEED / 2
    clock.now += 600
    via("openai", batch=True, seeds="0-1", out="study", **PRICE)
    assert booked() == pytest.approx(SEED)


def test_a_cap_that_could_not_cover_a_second_copy_waits_for_the_first(via, services, clock):
    list_first_batch_late(services, clock, 300)
    via("openai", batch=True, protocol="broadcast", agents=20, rounds=1, max_cost=0.25, out="study", **PRICE)
    assert booked() == pytest.approx(services.billed * SEED / 40) == SEED


@pytest.mark.parametrize("route", ["openai", "responses", "anthropic"])
def test_histories_and_tools_go_through_batches(via, services, chatting, route):
    services.item = lambda route, body: pack(route, '{"country": "Peru"}')
    results = via(route, batch=True, agents=2, rounds=1, **PRICE)
    assert results.summary["answered_replies"][0] == services.billed > 0
    assert "[tool call c1] look_up({})" in swarmlens.show(results.folder, "0", call=0)
    assert swarmlens.replay(results.folder) == 1


@both
@pytest.mark.usefixtures("impatient")
def test_a_damaged_line_of_results_costs_that_call_alone(via, services, route):
    def damage():
        services.on_create = lambda: None
        (name,) = services.batches
        services.files[name] = services.files[name][9:]

    services.on_create = damage
    assert via(route, batch=True).summary["answered_replies"][0] == services.billed - 1 == 20


def test_an_open_batch_is_collected_under_other_options_and_resubmit_spares_it(cli, via, services):
    services.hold_batches = True
    with start(arguments(services, "openai", "--batch")) as child:
        assert any("it is safe to stop" in line for line in child.stderr)
        child.kill()
    assert "batches still owe" in swarmlens.load("study").text()
    services.hold_batches = False
    assert "still owe" not in via("openai", batch=True, resubmit=True, temperature=0.2, out="study").text()
    via("openai", batch=True, out="study")
    assert services.billed == 40


def test_a_free_teammate_is_called_directly(simulate, services):
    options = {f"models.{route}:m.base_url": services.base(route) for route in ("anthropic", "openai")}
    options["models.anthropic:m.price"] = (1, 1)
    simulate(
        model=["a=anthropic:m", "b=openai:m"],
        protocol="broadcast",
        b_agents=3,
        rounds=1,
        batch=True,
        yes=True,
        **options,
    )
    assert (len(services.requests), [batch["size"] for batch in services.batches.values()]) == (6, [5, 5])


@both
def test_items_that_fail_or_expire_are_sent_again(via, services, route):
    expected, outcomes = via(route).trials, itertools.cycle([None, 500, None, "expired", None])
    services.item = lambda route, body: next(outcomes) or services.respond(route, body)
    assert via(route, batch=True).trials.equals(expected)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded"}]}}, "batch_calls=N"),
        ({"status": "cancelled"}, "was cancelled"),
    ],
)
def test_a_batch_that_fails_or_is_cancelled_stops_the_run_and_costs_nothing(via, services, state, message):
    services.on_create = lambda: next(iter(services.batches.values())).update(
        override={**state, "output_file_id": None}
    )
    with pytest.raises(swarmlens.Stopped, match=message) as stop:
        via("openai", batch=True, **PRICE)
    assert len(services.batches) == 1
    assert stop.value.results.table("spending").is_empty()


@both
def test_the_cap_holds_in_batches(via, services, route):
    with pytest.raises(swarmlens.Stopped, match="cap is spent") as stop:
        via(route, batch=True, seeds="0-9", max_cost=1.7 * SEED, **PRICE)
    assert services.billed * SEED / 40 <= 1.7 * SEED
    assert stop.value.results.summary["trials"][0] >= 2


def test_the_estimate_says_how_many_waves_a_tight_cap_forces(via, services):
    study = {"protocol": "broadcast", "agents": 20, "rounds": 1, "max_tokens": 1_000}
    options = {"price": (2.5, 100), "batch": True, "out": "study"}
    via("openai", yes=True, **study, **options)
    services.batches.clear()
    options |= {"seeds": "0-4", "max_cost": 1.5}
    text = swarmlens.estimate(
        "flag", model="openai:m", base_url=services.base("openai"), settings=study, **options
    ).text()
    via("openai", **study, **options)
    assert int(re.search(r"forces about (\d+) waves", text)[1]) == pytest.approx(len(services.batches), abs=2)
    assert len(services.batches) > 6


def test_a_paid_model_with_no_batch_service_is_refused(via):
    with pytest.raises(swarmlens.InputError, match="has no batch service"):
        via("gemini", batch=True, **PRICE)
