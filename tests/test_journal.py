"""Resuming, reusing and replaying."""

import asyncio
import gzip
import io
import itertools
import json
import os
import signal
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from conftest import start, wait_until
from standin import StandIn, answer, by_request, failure, fields_of, text_of

import swarmlens
from swarmlens.store.ledger import Ledger


def counter():
    """A model that ignores its request and never repeats itself."""
    count = itertools.count()
    return lambda body: answer(body, fields_of(body)["country"]["enum"][(n := next(count)) % 28], f"reply {n}")


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def hold_after(server, count):
    """Answer `count` requests and hold the rest until the returned event is set."""
    release, arrivals = threading.Event(), itertools.count()

    async def reply(body):
        if next(arrivals) >= count:
            await until(release.is_set)
        return by_request(body)

    server.reply = reply
    return release


def capture_progress(monkeypatch):
    """Return a function that says whether a run in this process has stopped, and waits for its replies."""
    monkeypatch.setattr("sys.stderr", progress := io.StringIO())
    return lambda: "Waiting for" in progress.getvalue()


def command(server, *more):
    """A study of 100 calls."""
    settings = ["--set", "agents=4", "--set", "rounds=2", "--set", "bandwidth=3", "--seeds", "0-4", "--no-report"]
    return ["run", "flag", "--model", "openai:stand-in", "--base-url", server.url, *settings, "--out", "study", *more]


def test_eight_agents_with_one_prompt_get_eight_answers_and_keep_them(ask, server):
    Path("same").mkdir()
    Path("same/agent.txt").write_text("Name a colour")
    server.reply = counter()
    options = {"prompts": "same", "crops": "text", "protocol": "broadcast", "agents": 8, "rounds": 1, "out": "study"}
    ask(**options)
    assert len(server.requests) == 16
    assert all(body == server.requests[0] for body in server.requests)
    results = ask(**options, early_stop=4)
    first, again = (results.record(trial).first.tolist() for trial in results.trials["trial"])
    assert len(set(first)) == 8
    assert (again, len(server.requests)) == (first, 16)


def test_conditions_that_ask_the_same_call_at_once_share_one_request(ask, server):
    server.reply = counter()
    results = ask(early_stop=[4, 5, 6])
    assert (len(server.requests), results.trials["calls"].to_list()) == (20, [20, 20, 20])


def test_replay_needs_no_model_and_notices_a_changed_journal(ask, server, cli):
    server.reply = counter()
    ask(seeds="0-2", bandwidth=3, b_agents=[0, 2], model=["a=openai:m", "b=sim:bayes"], out="study")
    made = len(server.requests)
    assert cli("replay", "study").stdout.startswith("6 trials replayed")
    with closing(sqlite3.connect("study/swarmlens.db")) as database, database:
        database.execute("UPDATE calls SET text = replace(text, 'reply', 'forged') WHERE number = 1")
    assert cli("replay", "study", status=1).stderr.startswith("error: trial ")
    assert len(server.requests) == made


def test_a_hard_kill_loses_only_the_calls_in_flight(ask, server, cli):
    expected = ask(seeds="0-4", bandwidth=3).trials
    server.requests.clear()
    release = hold_after(server, 37)
    with start(command(server, "--concurrency", "4")) as child:
        wait_until(lambda: len(server.requests) == 41)
        assert "another run is writing" in cli(*command(server), status=2).stderr
        assert "unfinished" in cli("results", "study", "--trials").stdout
        child.kill()
    release.set()
    unfinished = swarmlens.load("study").trials.filter(status="unfinished")["trial"][0]
    assert "--- user" in swarmlens.show("study", unfinished, call=0)

    cli(*command(server))
    assert len(server.requests) == 100 + 4
    assert swarmlens.load("study").trials.equals(expected)
    assert "5 already stored, 0 to play" in cli(*command(server)).stderr
    assert len(server.requests) == 100 + 4


def test_repeated_kills_at_any_moment_end_in_the_same_results(ask, server, cli):
    expected = ask(seeds="0-4", bandwidth=3).trials
    server.requests.clear()
    kills = (1, 9, 30, 55, 80)
    for calls in kills:
        # The kill falls anywhere in the next few calls, and always before the study's end.
        release = hold_after(server, calls + 5 - len(server.requests))
        with start(command(server, "--concurrency", "2")) as child:
            wait_until(lambda calls=calls: len(server.requests) >= calls)
            child.kill()
        release.set()
    cli(*command(server))
    assert 100 <= len(server.requests) <= 100 + 2 * len(kills)
    assert swarmlens.load("study").trials.equals(expected)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_polite_stop_saves_the_replies_in_flight(server, cli, stop):
    release = hold_after(server, 37)
    with start(command(server, "--concurrency", "4")) as child:
        wait_until(lambda: len(server.requests) == 41)
        child.send_signal(stop)
        assert any("Waiting for 4 replies" in line for line in child.stderr)
        release.set()
        assert "running it again continues" in child.stderr.read()
    assert (child.returncode, len(server.requests)) == (3, 41)
    assert sum(swarmlens.show("study", str(seed), prompts=True).count("--- reply") for seed in range(5)) == 41
    cli(*command(server))
    assert len(server.requests) == 100


TELLS_WHEN_WAITING = """
import pathlib, sys
from swarmlens.cli import main

def write(text, write=sys.stderr.write):
    if "Waiting for" in text:
        pathlib.Path("waiting").touch()
    return write(text)

sys.stderr.write = write
main()
"""


def test_replies_in_flight_are_saved_although_nobody_reads_the_progress(server, monkeypatch):
    release = hold_after(server, 0)
    monkeypatch.setattr("conftest.COMMAND", [sys.executable, "-c", TELLS_WHEN_WAITING])
    with start(command(server, "--concurrency", "4")) as child:
        wait_until(lambda: len(server.requests) == 4)
        child.stderr.close()
        child.send_signal(signal.SIGINT)
        wait_until(Path("waiting").exists)
        release.set()
    assert swarmlens.load("study").table("spending")["replies"][0] == len(server.requests) == 4


def test_a_second_interrupt_abandons_the_replies_in_flight(server):
    hold_after(server, 0)
    with start(command(server, "--concurrency", "4")) as child:
        wait_until(lambda: len(server.requests) == 4)
        child.send_signal(signal.SIGINT)
        assert any("Waiting for 4 replies" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode == 3


def test_a_failure_in_one_call_saves_the_others_in_flight(ask, server, monkeypatch):
    arrivals, stopped = itertools.count(), capture_progress(monkeypatch)

    async def fails_once(body):
        if next(arrivals) == 3:
            return failure(429, "Pay up.", type="insufficient_quota")
        await until(stopped)
        return by_request(body)

    server.reply = fails_once
    with pytest.raises(swarmlens.Stopped):
        ask(out="study", progress=True)
    server.reply = by_request
    ask(out="study")
    assert len(server.requests) == 20 + 1


def test_a_stopped_study_summarises_only_its_leading_complete_seeds(ask, server, monkeypatch):
    ask(seeds="0-1", agents=[4, 5], out="study")
    ask(seeds="3", agents=4, early_stop=4, out="study")

    finished, finish = threading.Event(), Ledger.finish

    def finish_and_tell(*arguments):
        finish(*arguments)
        finished.set()

    async def fail_after_the_stored_game(body):
        await until(finished.is_set)
        return failure(429, "Pay up.", type="insufficient_quota")

    monkeypatch.setattr(Ledger, "finish", finish_and_tell)
    server.reply = fail_after_the_stored_game
    with pytest.raises(swarmlens.Stopped):
        ask(seeds="0-3", agents=[4, 5], out="study")
    results = swarmlens.load("study")
    assert results.trials.filter(seed=3, agents=4, early_stop=5).select("status", "counted").row(0) == (
        "complete",
        False,
    )
    assert results.summary.filter(early_stop=5).select("trials", "left_out").rows() == [(2, 2), (2, 2)]
    assert "4 trials are left out" in results.text()
    server.reply = by_request
    assert ask(seeds="0-3", agents=[4, 5], out="study").summary.filter(early_stop=5)["trials"].to_list() == [4, 4]


def test_only_what_a_model_sees_makes_a_new_call(ask, server):
    def new_calls(**options):
        server.requests.clear()
        ask(out="study", **{"seeds": "0-19", **options})
        return len(server.requests)

    assert new_calls() == 20 * 20
    assert new_calls(concurrency=3, timeout=5) == 0
    assert new_calls(seeds="0-29") == 10 * 20
    assert new_calls(rounds=3) == 20 * 8
    assert new_calls(temperature=0.2) == 20 * 20
    swarmlens.write_prompts("flag", "mine")
    assert new_calls(prompts="mine") == 0
    server.reply = lambda body: answer(body, "Peru")
    assert new_calls(seeds="40") == 20
    Path("mine/agent.txt").write_text(Path("mine/agent.txt").read_text().replace("Tell another", "Inform another"))
    assert new_calls(seeds="40", prompts="mine") == 8
    assert all("Inform another" in text_of(body) for body in server.requests)


def test_a_measure_that_is_newer_than_the_trials_needs_no_call(ask, server):
    expected = ask(seeds="0-2", out="study").summary
    with closing(sqlite3.connect("study/swarmlens.db")) as database, database:
        database.execute("UPDATE trials SET measures = json_remove(measures, '$.rival_share')")
    assert ask(seeds="0-2", out="study").summary.equals(expected)
    assert len(server.requests) == 60


def test_keys_and_ids_are_frozen(ask, simulate):
    """A change here makes every user pay for their stored calls again."""
    results = ask(agents=2, rounds=1, bandwidth=3, temperature=0.2, concurrency=1, out="study")
    with closing(sqlite3.connect("study/swarmlens.db")) as database:
        (key,) = database.execute("SELECT hex(key) FROM calls WHERE agent = 0 AND step = 0").fetchone()
    assert (key, results.trials["trial"][0]) == ("F3A84DE16C2BB445DDB887F617645EE0", "q7n22cvkna-0")
    results = simulate(model="sim:bayes", graph=["small_world", "scale_free"], rounds=2)
    assert results.trials["trial"].to_list() == ["tikzcaxc5k-0", "grwfgnv3db-0"]
    assert [results.record(trial).answers[-16:].tolist() for trial in results.trials["trial"]] == [
        [1, 15, 13, 13, 27, 17, 17, 17, 2, 4, 17, 3, 19, 21, 16, 13],
        [19, 3, 17, 15, 17, 17, 17, 27, 17, 4, 17, 4, 19, 22, 15, 13],
    ]


def test_a_known_name_at_a_new_endpoint_needs_the_users_word(ask, server):
    ask(out="study")
    with StandIn() as other:
        for seeds in ("0", "0-1"):
            with pytest.raises(swarmlens.InputError, match="--moved"):
                ask(base_url=other.url, seeds=seeds, out="study")
        options = {"base_url": other.url, "seeds": "0-1", "out": "study", "report": False}
        swarmlens.run("flag", model="openai:stand-in", settings={"agents": 4, "rounds": 2}, moved=True, **options)
        assert len(other.requests) == 20
        renamed = ask(model="second", base_url=other.url, out="study", **{"models.second.route": "openai:stand-in"})
        assert (len(other.requests), renamed.summary["model"].to_list()) == (40, ["openai:stand-in", "second"])


def test_a_newer_format_and_a_foreign_file_are_refused_untouched(simulate):
    simulate(out="study")
    with closing(sqlite3.connect("study/swarmlens.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)
        database.execute("PRAGMA user_version = 4")
    Path("other").mkdir()
    Path("other/swarmlens.db").write_text("Someone's notes. " * 50)
    for folder, message in (("study", "has format 4"), ("other", "not a database")):
        before = Path(folder, "swarmlens.db").read_bytes()
        for action in (swarmlens.load, lambda out: simulate(out=out)):
            with pytest.raises(swarmlens.InputError, match=message):
                action(folder)
        assert Path(folder, "swarmlens.db").read_bytes() == before


def test_every_blocking_function_works_inside_a_running_loop(ask):
    async def cell():
        results = ask(agents=[3, 4], out="study")
        assert swarmlens.load("study").trials.equals(results.trials)
        assert swarmlens.compare("study", by="agents", baseline=3)["pairs"].to_list() == [1]
        assert json.loads(swarmlens.compare_text("study", by="agents", baseline=3, format="json"))[0]["pairs"] == 1
        assert "The flag is" in swarmlens.show("study", results.trials["trial"][0])
        assert swarmlens.replay("study") == 2
        assert swarmlens.write_report("study").is_file()
        assert swarmlens.write_prompts("flag", "mine")[0].is_file()
        assert (await swarmlens.run_async("flag", report=False)).summary["trials"][0] == 10

    asyncio.run(cell())


def test_an_interrupted_cell_resumes(ask, server, monkeypatch):
    release, stopped = hold_after(server, 7), capture_progress(monkeypatch)

    def press_stop():
        wait_until(lambda: len(server.requests) == 9)
        os.kill(os.getpid(), signal.SIGINT)
        wait_until(stopped)
        release.set()

    async def cell():
        threading.Thread(target=press_stop).start()
        with pytest.raises(KeyboardInterrupt):
            ask(concurrency=2, out="study", progress=True)
        assert len(server.requests) == 9
        return ask(out="study")

    # Like a notebook, and unlike asyncio.run, this loop leaves Python's own interrupt handler in place.
    with closing(asyncio.new_event_loop()) as loop:
        assert loop.run_until_complete(cell()).trials["status"].to_list() == ["complete"]
    assert len(server.requests) == 20


def test_a_folder_of_format_1_opens_whole_and_can_be_extended(simulate):
    data = Path(__file__).with_name("data")
    Path("old").mkdir()
    Path("old/swarmlens.db").write_bytes(stored := gzip.decompress((data / "format1.db.gz").read_bytes()))
    then = json.loads((data / "format1.json").read_text())

    def now():
        return [
            {name: row[name] for name in then[0]} for row in json.loads(swarmlens.load("old").text("trials", "json"))
        ]

    assert now() == then
    assert swarmlens.replay("old") == len(then)
    assert "--- reply" in swarmlens.show("old", then[0]["trial"], call=4)
    assert swarmlens.write_report("old").is_file()
    assert Path("old/swarmlens.db").read_bytes() == stored

    results = simulate(out="old", agents=3, rounds=2, patch="model agent=0 to=sim:bayes")
    assert now()[:-1] == then
    assert results.summary["patch"].to_list() == [None, None, None, "model agent=0 to=sim:bayes"]
    assert swarmlens.replay("old") == len(then) + 1
