"""Rate limits, failing models, and everything going wrong at once."""

import asyncio
import random
import time
from pathlib import Path

import pytest
from aiohttp import web
from conftest import start, wait_until
from services import ROUTES, answer_to, pack

import swarmlens

KEY = "FAKE-KEY-123"
CALL = (400 * 2.5 + 50 * 100) / 1e6


@pytest.fixture
def fast_clock(monkeypatch):
    """Waits of a minute or two pass a thousand times sooner. Returns the list of them."""
    waits, call_later = [], asyncio.BaseEventLoop.call_later

    def sooner(loop, delay, *more, **options):
        if 80 < delay < 200:
            waits.append(delay)
            delay /= 1000
        return call_later(loop, delay, *more, **options)

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_later", sooner)
    return waits


def test_concurrency_falls_to_what_a_service_admits_and_recovers(via, services, fast_clock):
    peaks = {"limited": 0, "free": 0}

    def admits_five_for_a_while(route, body):
        limited = services.billed < 300
        if limited and services.in_flight > 5:
            return web.Response(status=429, headers={"Retry-After": "89"})
        peaks["limited" if limited else "free"] = max(peaks["limited" if limited else "free"], services.in_flight)
        return pack(route, answer_to(route, body))

    services.respond, services.latency = admits_five_for_a_while, lambda body: 0.05 if services.billed > 600 else 0.01
    row = via("openai", agents=40, seeds="0-4", concurrency=32, crops="text").summary.row(0, named=True)
    refused = len(services.requests) - services.billed
    assert row["answered_replies"] == services.billed == 1000
    assert 0 < refused < 100
    assert len([wait for wait in fast_clock if wait >= 89]) >= refused
    assert peaks == {"limited": 5, "free": 32}


def test_a_limit_at_one_endpoint_does_not_slow_another(simulate, services):
    def gemini_waits_for_openai(route, body):
        if route == "gemini" and services.billed < 40:
            return web.Response(status=429, headers={"Retry-After": "0.3"})
        return pack(route, answer_to(route, body))

    services.respond, services.latency = gemini_waits_for_openai, lambda body: 0.05 * ("messages" in body)
    urls = {f"models.{route}:m.base_url": services.base(route) for route in ("gemini", "openai")}
    simulate(model=["gemini:m", "openai:m"], protocol="broadcast", agents=20, rounds=1, concurrency=20, **urls)
    assert (services.billed, services.most_in_flight) == (80, 20)


def test_a_study_whose_replies_mostly_fail_stops_early_with_advice(via, services):
    services.respond = lambda route, body: pack(route, "") | {"stop_reason": "max_tokens"}
    for _ in range(2):
        with pytest.raises(swarmlens.Stopped, match=r"cut off\. Raise max_tokens"):
            via("anthropic", seeds="0-499", concurrency=4, out="study")
    assert 50 <= services.billed < 100
    assert via("anthropic", seeds="0-9", keep_going=True, out="study").summary["cut_off_replies"][0] == 200


@pytest.fixture
def everything(services, monkeypatch):
    """A study of every route, with its keys set."""
    lines = ['game = "flag"', 'seeds = "0-3"', f"model = {[f'{route}:m' for route in ROUTES]}", "[settings]"]
    lines += [
        "agents = 4",
        "rounds = 3",
        "bandwidth = 3",
        "max_tokens = 100",
        "timeout = 5",  # It also limits the look for a batch that may have arrived.
        'key_env = "TEST_KEY"',
        "price = [2.5, 100]",
    ]
    lines += [f'[models."{route}:m"]\nbase_url = "{services.base(route)}"' for route in ROUTES]
    Path("all.toml").write_text("\n".join(lines))
    monkeypatch.setenv("TEST_KEY", KEY)
    return "all.toml"


def assert_no_key(*outputs):
    assert not any(KEY in output or "Traceback" in output for output in outputs)
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize("batch", [[], ["--batch", "--model", "openai:m", "--model", "anthropic:m"]])
def test_faults_in_30_percent_of_requests_and_20_kills_change_no_result(everything, services, cli, batch):
    def command(out):
        return ["run", everything, "--max-cost", 100, "--concurrency", 8, "--no-report", "--out", out, *batch]

    cli(*command("clean"))
    expected, calls = swarmlens.load("clean").trials, services.billed
    clean_requests, services.faults = len(services.headers), 0.3
    done = cli(*command("faulty"))
    assert swarmlens.load("faulty").trials.equals(expected)
    assert services.injected > (len(services.headers) - clean_requests) / 10

    chance, outputs, kills = random.Random(0), [done.stdout, done.stderr], 0
    while kills < 20:
        # Should a study outrun its kills, the rest fall on another.
        folder, services.billed = f"killed-{kills}", 0
        while kills < 20:
            goal = len(services.headers) + chance.randint(1, 3 if batch else 25)
            with start(command(folder)) as child:
                wait_until(lambda goal=goal, child=child: len(services.headers) >= goal or child.poll() is not None)
                time.sleep(chance.random() / 100)
                child.kill()
                outputs.append(child.stderr.read())
            if child.returncode == 0:
                break
            assert child.returncode == -9, outputs[-1]
            kills += 1
        done = cli(*command(folder))
        results = swarmlens.load(folder)
        assert results.trials.equals(expected)
        assert results.table("spending")["dollars"].sum() >= services.billed * CALL * (0.5 if batch else 1) - 1e-9
        assert not batch or services.billed == calls
    assert any(KEY in str(headers) for headers in services.headers)
    assert_no_key(*outputs, done.stdout, done.stderr, swarmlens.write_report(folder).read_text())


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("cap", "concurrency"), [(0.9, 1), (1.7, 16), (3.1, 256)])
def test_the_cap_is_never_exceeded_under_faults_and_kills(everything, services, simulate, cap, concurrency):
    services.faults = 0.3
    for _ in range(2):
        goal = services.billed + 10
        with start(
            ["run", everything, "--max-cost", cap, "--concurrency", min(concurrency, 8), "--out", "study"]
        ) as child:
            wait_until(lambda goal=goal, child=child: services.billed >= goal or child.poll() is not None)
            child.kill()
    with pytest.raises(swarmlens.Stopped, match="cap is spent"):
        simulate(everything, seeds="0-99", max_cost=cap, concurrency=concurrency, out="study")
    assert 0 < services.billed * CALL <= swarmlens.load("study").table("spending")["dollars"].sum() <= cap
