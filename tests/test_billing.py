"""Whatever goes wrong, the dollars booked are never below what the stand-in billed, and no paid reply is lost."""

import asyncio
import itertools
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from aiohttp import web
from conftest import start, wait_until
from services import answer_to, pack

import swarmlens
from swarmlens.models.budget import Budget
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.service import Service
from swarmlens.store.bills import Bills
from swarmlens.store.database import previewing

PRICE = {"price": (2.5, 100), "max_tokens": 100, "out": "study"}
CALL = (400 * 2.5 + 50 * 100) / 1e6


def booked(folder="study"):
    spending = swarmlens.load(folder).table("spending")
    return 0 if spending.is_empty() else spending["dollars"].sum()


def command(services, *more):
    model = ["--model", "openai:m", "--base-url", services.base("openai"), "--price", "2.5,100", "--yes"]
    settings = ["--set", "agents=4", "--set", "rounds=2", "--set", "max_tokens=100", "--seeds", "0-4"]
    return ["run", "flag", *model, *settings, "--no-report", "--out", "study", *more]


def serve_in_tier(services, tiers):
    """Answer each call in the next of some tiers, and return the list of those used."""
    used, tiers = [], itertools.cycle(tiers)

    def respond(route, body):
        used.append(tier := next(tiers))
        reply = pack(route, answer_to(route, body))
        if route == "anthropic":
            reply["usage"]["speed"] = tier
        elif route == "gemini":
            reply["usageMetadata"]["serviceTier"] = tier
        else:
            reply["service_tier"] = tier
        return reply

    services.respond = respond
    return used


@pytest.fixture
def at_home(services, monkeypatch):
    """The stand-in counts as each maker's own endpoint, so that listed prices apply."""
    for module, name in (("openai", "OpenAI"), ("anthropic", "Anthropic"), ("gemini", "Gemini")):
        monkeypatch.setattr(f"swarmlens.models.routes.{module}.{name}.home", services.base(module))
        monkeypatch.setenv(f"{module.upper()}_API_KEY", "FAKE-KEY-123")


def listed(model, tier):
    """Return what genai-prices itself charges for one of the stand-in's calls."""
    import genai_prices

    usage = genai_prices.Usage(input_tokens=400, output_tokens=50)
    context = {"service_tier": tier, "speed": tier}
    return float(
        genai_prices.calc_price(usage, model.split(":")[1].removeprefix("models/"), price_context=context).total_price
    )


@pytest.mark.parametrize(
    ("model", "tiers"),
    [
        ("openai:gpt-5.5", ["priority"]),
        ("openai:gpt-5.5", ["default", "priority", "flex"]),
        ("responses:gpt-5.5", ["priority"]),
        ("anthropic:claude-opus-5", ["fast", "standard"]),
        ("gemini:models/gemini-4-neon", ["priority", "standard"]),
    ],
)
@pytest.mark.usefixtures("at_home")
def test_a_reply_is_booked_at_the_listed_price_of_its_tier(via, services, model, tiers):
    used = serve_in_tier(services, tiers)
    via(model.split(":")[0], model=model, yes=True, out="study")
    assert booked() == pytest.approx(sum(listed(model, tier) for tier in used))
    assert listed(model, tiers[0]) != listed(model, "default") or len(tiers) > 1


@pytest.mark.parametrize("cap", [0.03, 0.2, 0.5])
@pytest.mark.usefixtures("at_home")
def test_the_cap_holds_for_an_account_that_defaults_to_priority(via, services, cap):
    serve_in_tier(services, ["priority"])
    services.latency = lambda body: 0.01
    for _ in range(2):
        with pytest.raises(swarmlens.Stopped, match="cap is spent"):
            via("openai", model="openai:gpt-5.5", crops="text", max_tokens=50, seeds="0-9", max_cost=cap, out="study")
    assert services.billed * listed("openai:gpt-5.5", "priority") <= cap
    assert not services.billed or booked() == pytest.approx(services.billed * listed("openai:gpt-5.5", "priority"))


@pytest.mark.parametrize(
    ("model", "tier", "options", "factor"),
    [
        ("openai:m", "priority", {}, 2.5),
        ("openai:gpt-5", "priority", {}, 2),
        ("openai:m", "priority", {"extra.service_tier": "auto"}, 2.5),
        ("openai:m", "priority", {"extra.service_tier": "priority"}, 1),
        ("openai:gpt-5", "flex", {}, 1),
    ],
)
def test_a_stated_price_is_raised_for_a_dearer_tier_that_was_not_asked_for(via, services, model, tier, options, factor):
    serve_in_tier(services, [tier])
    via("openai", model=model, yes=True, **options, **PRICE)
    assert booked() == pytest.approx(20 * CALL * factor)
    swarmlens.import_archive(swarmlens.export("study", "study.zip", messages=False), "received")
    via("openai", model=model, **options, **PRICE | {"price": (5, 200), "out": "received"})
    assert booked("received") == pytest.approx(40 * CALL * factor)


def test_a_priority_reply_with_no_usage_is_booked_at_its_tiers_worst_case(via, services):
    services.respond = lambda route, body: pack(route, answer_to(route, body)) | {"usage": None, "service_tier": "fast"}
    via("openai", yes=True, crops="text", **PRICE)
    assert booked() >= 20 * 2.5 * (400 * 2.5 + 100 * 100) / 1e6


def hold_replies(services):
    """Hold each reply, which has been billed, until the returned event is set."""
    release = threading.Event()

    async def wait():
        while not release.is_set():
            await asyncio.sleep(0.005)

    services.before_reply = wait
    return release


@pytest.mark.parametrize("signals", [["SIGHUP", "SIGHUP", "SIGTERM"], ["SIGUSR1"], ["SIGQUIT"]], ids="+".join)
def test_a_stop_signal_saves_the_replies_in_flight(services, signals):
    release = hold_replies(services)
    with start(command(services, "--concurrency", 4)) as child:
        wait_until(lambda: services.billed == 4)
        child.send_signal(getattr(signal, signals[0]))
        assert any("Waiting for 4 replies" in line for line in child.stderr)
        for name in signals[1:]:
            child.send_signal(getattr(signal, name))
        release.set()
    assert (child.returncode, services.billed) == (3, 4)
    assert booked() == pytest.approx(4 * CALL)


def test_a_users_own_script_saves_them_too_and_then_ends_by_the_signal(services):
    release = hold_replies(services)
    options = {"model": "openai:m", "base_url": services.base("openai"), "concurrency": 4, "yes": True}
    script = f"import swarmlens; swarmlens.run('flag', price=(2.5, 100), out='study', **{options})"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as child:
        wait_until(lambda: services.billed == 4)
        child.send_signal(signal.SIGHUP)
        assert any("Waiting for 4 replies" in line for line in child.stderr)
        release.set()
    assert child.returncode == -signal.SIGHUP
    assert booked() == pytest.approx(4 * CALL)


def test_a_first_signal_does_not_abandon_replies_that_a_failing_run_is_waiting_for(services):
    release, answer = hold_replies(services), services.respond
    broke = web.json_response({"error": {"type": "insufficient_quota"}}, status=429)
    services.respond = lambda route, body: broke if services.billed == 3 else answer(route, body)
    with start(command(services, "--concurrency", 4)) as child:
        assert any("Waiting for 3 replies" in line for line in child.stderr)
        child.send_signal(signal.SIGHUP)
        threading.Timer(0.5, release.set).start()  # Too short a wait could only hide a failure, never cause one.
    assert booked() == pytest.approx(3 * CALL)


def with_files_up_to(size):
    """For a child process: writing past this size fails, as on a full disk."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("size", [600_000, 1_100_000])
def test_a_full_disk_loses_no_reply(cli, via, services, size):
    services.latency = lambda body: 0.02
    said = cli(*command(services), status=3, **with_files_up_to(size)).stderr
    assert "free some space on its disk. Every reply so far is saved" in said
    assert "Traceback" not in said
    assert 0 < services.billed < 100
    assert booked() >= services.billed * CALL
    assert list(Path("study").glob("unsaved-*"))

    via("openai", seeds="0-4", yes=True, **PRICE)
    assert (services.billed, swarmlens.replay("study")) == (100, 5)
    assert booked() == pytest.approx(100 * CALL)
    assert not list(Path("study").glob("unsaved-*"))


def test_replies_that_could_be_saved_nowhere_are_owned_up_to(cli, services):
    services.respond = lambda route, body: pack(route, answer_to(route, body)) | {"padding": "x" * 700_000}
    said = cli(*command(services, "--concurrency", 4), status=3, **with_files_up_to(600_000)).stderr
    assert f"{services.billed} replies could not be saved" in said
    assert "Every reply" not in said
    assert booked() >= services.billed * CALL > 0


@pytest.mark.usefixtures("impatient")
def test_a_server_that_answers_every_request_with_an_error_costs_nothing(via, services):
    answer, services.respond = services.respond, lambda route, body: web.json_response({"error": "Unknown path."})
    with pytest.raises((swarmlens.InputError, swarmlens.Stopped), match="Unknown path"):
        via("openai", max_cost=25 * CALL, **PRICE)
    services.respond = answer
    via("openai", max_cost=25 * CALL, **PRICE)
    assert booked() == pytest.approx(services.billed * CALL)


def test_a_run_that_stops_before_any_trial_ends_reports_what_it_spent(via, services, monkeypatch):
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)
    with pytest.raises(swarmlens.Stopped, match="cap is spent"):
        via("openai", agents=20, max_cost=0.4, **PRICE)
    assert booked() == pytest.approx(services.billed * CALL)
    assert services.billed
    assert swarmlens.text.dollars(booked()) in swarmlens.write_report("study").read_text()


def test_money_that_was_granted_to_a_cancelled_call_is_given_back():
    service = Service(Model(name="m", route="openai:m", base_url="http://127.0.0.1:1", price=(0, 1e6), max_tokens=1))
    request = Request.single_turn("", "Hello")

    async def cancel_just_after_the_grant(budget):
        first = await budget.hold(service, 0, request)
        second = asyncio.create_task(budget.hold(service, 0, request))
        await asyncio.sleep(0)
        budget.release(first)
        second.cancel()
        await asyncio.wait([second])
        assert second.cancelled()

    with previewing(Path("nowhere")) as database:
        asyncio.run(cancel_just_after_the_grant(budget := Budget(Bills(database), [service], cap=1)))
    assert budget.has_room(1)
