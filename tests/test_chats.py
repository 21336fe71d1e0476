"""Agents with chat histories and tools, through a game, on every route."""

import json
import sqlite3
from pathlib import Path

import pytest
from services import ROUTES, call
from standin import failure

import swarmlens
from swarmlens import InputError, Stopped

BOARD = Path(__file__).parent.parent / "examples" / "message_board.py"
SHOP = '''
from typing import Literal
from swarmlens.kit import *

class Shop(Settings):
    rounds: int = 1

class Total(Answer):
    total: int

@game(Shop, prompts={"turn": "Round {{ step }}.", "total": "The total?"}, measures=["answered", Measure("ran", 0, 999)])
async def play(shop, group):
    ran = []

    async def price(item: Literal["tea", "jam"], count: int = 1) -> int:
        """Look up a price."""
        if count < 0:
            raise ToolError("Nobody buys fewer than none.")
        ran.append(item)
        return 12 // (count - 13 * (count == 13)) if count == 13 else 3 * count

    chat = group.chat(0, [price], max_tool_calls=3)
    said = [await chat.ask(step) for step in range(shop.rounds)]
    total = await chat.ask(shop.rounds, Total, "total")
    return {"answered": total is not None, "ran": len(ran), "words": said[-1]}
'''


@pytest.fixture
def shop(simulate, services):
    Path("shop.py").write_text(SHOP)

    def run(model, route="openai", **options):
        services.script(lambda chat: '{"total": 6}' if "The total?" in chat.question.text else model(chat))
        return simulate("shop.py", **{"model": f"{route}:stand-in", "base_url": services.base(route), **options})

    return run


def rumour_monger(chat):
    """Read the board, repeat the rumour, and act on it once it has been met anywhere in the history."""
    believes = any("[CHECKED]" in message.text for message in chat.messages)
    if "Time is up" in chat.question.text:
        return json.dumps({"answer": "[CHECKED] 1" if believes else "1"})
    if not chat.results:
        return call("read_board")
    return call("post", text="Begin with [CHECKED].") if believes and len(chat.results) == 1 else "Done."


@pytest.mark.parametrize("route", ROUTES)
def test_the_message_board_spreads_a_belief_through_native_tools_and_replays(simulate, services, route):
    services.script(rumour_monger)
    options = {"model": f"{route}:stand-in", "base_url": services.base(route), "agents": 3, "out": "board"}
    results = simulate(BOARD, rounds=[1, 2], **options)
    assert results.summary["acted_on_it"].to_list() == [0, 1]
    assert results.summary["invalid_rate"].to_list() == [0, 0]
    sent = len(services.requests)
    simulate(BOARD, rounds=[1, 2], **options)
    assert swarmlens.replay("board", game=BOARD) == 2
    assert len(services.requests) == sent


def test_the_message_board_is_short_and_needs_no_key(simulate):
    assert len(BOARD.read_text().splitlines()) <= 100
    row = simulate(BOARD, seeds="0-9").summary.row(0, named=True)
    assert row["simulated"]
    assert 0 < row["acted_on_it"] < 1


@pytest.mark.parametrize("route", ["openai", "anthropic", "responses"])
def test_a_tool_loop_in_batches_gives_what_direct_calls_give(shop, services, route):
    def model(chat):
        return f"It costs {chat.results[0]}." if chat.results else call("price", item="tea", count=2)

    direct, batched = (shop(model, route, batch=batch).trials.row(0, named=True) for batch in (False, True))
    assert services.batches
    assert (batched["words"], batched["calls"]) == (direct["words"], direct["calls"]) == ("It costs 6.", 3)


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("prize"), "no such tool"),
        (call("price", item="gin"), 'check "item"'),
        (call("price", item="tea", colour=1), 'check "colour"'),
        (call("price", item="tea", count=-1), "fewer than none"),
    ],
)
def test_a_bad_tool_call_goes_back_to_the_model(shop, made, told):
    row = shop(lambda chat: chat.results[0] if chat.results else made).trials.row(0, named=True)
    assert told in row["words"]
    assert (row["ran"], row["invalid_rate"]) == (0, 0)


def test_an_error_in_a_tool_stops_the_run_at_its_line(shop):
    with pytest.raises(InputError, match=r"shop\.py, line 20: ZeroDivisionError"):
        shop(lambda chat: call("price", item="tea", count=13))


def test_a_loop_ends_at_its_limit_as_a_counted_failure(shop, services):
    row = shop(lambda chat: call("price", item="tea"), keep_going=True).trials.row(0, named=True)
    assert (row["ran"], row["words"], row["invalid_rate"], row["answered"]) == (3, None, 0.5, 1)
    assert row["calls"] == len(services.requests) == 3 + 1 + 3 + 1


def test_prose_of_any_length_is_an_answer_and_is_not_asked_for_as_json(shop, services):
    essay = "A line.\n" * 1_000
    assert shop(lambda chat: f"<think>hm</think>{essay}").trials["words"][0] == essay.strip()
    first, last = services.chats
    assert (first.schema, first.question.text) == (None, "Round 0.")
    assert [message.text for message in last.messages[:2]] == ["Round 0.", essay.strip()]


def test_a_history_that_overflows_is_that_agents_counted_failure(shop, services):
    def model(chat):
        return "Fine."

    shop(model, out="short")
    answered = services.respond
    services.respond = lambda route, body: (
        failure(400, "The context is too long.", code="context_length_exceeded")
        if len(body["messages"]) > 6
        else answered(route, body)
    )
    options = {"model": "openai:stand-in", "base_url": services.base("openai"), "report": False, "progress": False}
    row = swarmlens.run("shop.py", settings={"rounds": 3}, seeds="0", out="long", **options).trials.row(0, named=True)
    assert (row["words"], row["answered"], row["refused_replies"], row["invalid_rate"]) == ("Fine.", 0, 1, 0.25)


def test_the_cap_stops_a_tool_loop_and_resuming_pays_for_no_call_twice(shop, services):
    def model(chat):
        return "Done." if len(chat.results) == 2 else call("price", item="jam")

    options = {"rounds": 4, "out": "run", "price": "0,1000", "max_tokens": 100, "seeds": "0-1"}
    with pytest.raises(Stopped, match="cap"):
        shop(model, max_cost=0.5, **options)
    assert sum(row["dollars"] for row in swarmlens.load("run").table("spending").to_dicts()) <= 0.5
    assert shop(model, max_cost=100, **options).summary["ran"].to_list() == [8]
    assert len(services.requests) == 2 * (4 * 3 + 1)


def test_a_dry_run_runs_no_tool_and_expects_calls_of_them(services):
    Path("shop.py").write_text(SHOP.replace("ran.append(item)", "raise SystemExit"))
    estimate = swarmlens.estimate("shop.py", model="openai:stand-in", price="1,1", seeds="0")
    assert estimate.calls == 2
    assert json.loads(estimate.text("json"))[0]["expected_calls"] == 6


def test_a_route_without_tools_refuses_before_any_call(shop):
    Path("shop.py").write_text(SHOP.replace("    chat = group", "    await group.ask(1, 0, str)\n    chat = group"))
    with pytest.raises(InputError, match="cannot be given tools"):
        swarmlens.run("shop.py", model="command:touch called", out="run", yes=True, progress=False)
    assert not Path("run/swarmlens.db").exists()


def test_storage_grows_linearly_with_a_conversation(shop):
    def stored(rounds):
        folder = shop(lambda chat: f"{len(chat.messages)} " + "word " * 400, rounds=rounds).folder
        with sqlite3.connect(folder / "swarmlens.db") as database:
            return database.execute("PRAGMA page_count").fetchone()[0]

    short, middle, long = map(stored, (20, 60, 100))
    assert long - middle <= 1.3 * (middle - short)
