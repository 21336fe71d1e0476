"""Searching a sweep: what it finds, what it reports, and what it spends."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin import completion

import swarmlens
from swarmlens.stats.halving import Bound, Halving, fewest_trials, rounds_for

QUIET = {"out": "study", "report": False, "progress": False}
NAMING = {"agents": [4, 8, 16], "memory": [1, 10], "labels": [8, 2], "rounds": 3}
PICKING = """
from typing import Literal
from swarmlens.kit import Answer, Settings, game

class Panel(Settings):
    topic: str = "a"

class Vote(Answer):
    vote: Literal["yes", "no"]

@game(Panel, prompts={"turn": "Vote on topic-{{ topic }}."}, measures=["yes"])
async def play(settings, group):
    votes = await group.together(group.ask(agent, 0, Vote, topic=settings.topic) for agent in range(2))
    return {"yes": sum(bool(vote and vote.vote == "yes") for vote in votes) / 2}
"""


def play(halving, means, random, noise=0.1, costs=None):
    while current := halving.round:
        shape = len(halving.left), current.seeds
        bounds = [] if costs is None else [Bound(costs[halving.left, None] + random.normal(0, 0.05, shape), 0.5)]
        halving.advance(means[halving.left, None] + random.normal(0, noise, shape), bounds)
    (winner,) = halving.left
    return winner


@given(st.integers(2, 10_000), st.integers(0, 50_000))
def test_the_rounds_keep_to_the_budget_and_never_share_a_seed(conditions, spare):
    budget = fewest_trials(conditions) + spare
    rounds = rounds_for(conditions, budget)
    assert budget - 4 < sum(each.conditions * each.seeds for each in rounds) <= budget
    assert [each.first for each in rounds] == [0, *np.cumsum([each.seeds for each in rounds])[:-1]]
    assert min(each.seeds for each in rounds) >= 2


@pytest.mark.parametrize("shape", [(2,), (4, 3, 3), (11, 10, 5)])
def test_without_noise_the_best_condition_wins_whatever_its_neighbours_do(shape):
    levels, random = np.indices(shape).reshape(len(shape), -1).T, np.random.default_rng(0)
    means = random.random(len(levels))
    assert play(Halving(levels, fewest_trials(len(levels))), means, random, noise=0) == means.argmax()


def test_the_winner_is_near_the_best_of_those_within_a_limit():
    levels, random = np.indices((10, 3)).reshape(2, -1).T, np.random.default_rng(0)
    means, costs = levels[:, 0] / 10 + levels[:, 1] / 30, levels[:, 0] / 10 + 0.05
    winners = [play(Halving(levels, 900), means, random, costs=costs) for _ in range(20)]
    assert set(levels[winners, 0]) == {4}


def test_a_condition_that_never_has_the_measure_does_not_win():
    halving = Halving(np.arange(3)[:, None], 6)
    halving.advance(np.array([[np.nan, np.nan], [-3, -3.1], [-1, np.nan]]))
    assert halving.left.tolist() == [2]


def test_only_fresh_seeds_reach_the_result_the_summary_and_an_archive(simulate):
    found = swarmlens.search("naming", settings=NAMING, maximize="agreement", max_trials=200, seeds="0-19", **QUIET)
    winner, first = found.frame.to_dicts()
    assert (found.winner["agents"], found.winner["labels"]) == (4, 2)
    assert (first["agents"], first["memory"], first["labels"]) == (4, 1, 8)
    assert winner["screening_trials"] + 40 == winner["total_trials"] <= 200
    plain = simulate("naming", **found.winner, rounds=3, seeds="0-19").summary.row(0, named=True)
    assert [winner[f"agreement{end}"] for end in ("", "_low")] == [plain["agreement"], plain["agreement_low"]]
    assert winner["difference"] == pytest.approx(winner["agreement"] - first["agreement"])
    results = swarmlens.load("study")
    assert results.summary["trials"].to_list() == [20, 20]
    assert results.trials["seed"].max() == 19
    assert "We searched 12 conditions" in results.methods()

    swarmlens.export("study", "study.zip")
    swarmlens.check("study.zip")
    swarmlens.import_archive("study.zip", "copy")
    assert swarmlens.load("copy").table("search").equals(found.frame)


def test_the_command_prints_the_winner_first_and_the_report_has_a_section(cli):
    options = ["--set", "agents=4,16", "--set", "labels=2,8", "--set", "rounds=2", "--format", "json"]
    rows = json.loads(cli("search", "naming", *options, "--minimize", "agreement", "--at-most", "consensus=1").stdout)
    assert (rows[0]["standing"], rows[0]["agents"], rows[0]["labels"]) == ("winner", 16, 8)
    assert rows[0]["limits"] == "consensus at most 1: kept"
    assert "<h2>Search</h2>" in Path("runs/naming/report/index.html").read_text(encoding="utf-8")


@pytest.fixture
def paid(server):
    sweep = {"agents": [2, 3, 4], "memory": [1, 2], "rounds": 1, "crops": "text"}
    access = {"model": "openai:stand-in", "base_url": server.url, "price": "1,2"}
    return {"settings": sweep, "maximize": "accuracy", "seeds": "0-2", "max_trials": 30, "out": "study", **access}


def test_a_search_asks_first_keeps_to_the_cap_and_resumes_for_free(paid, server):
    expected = swarmlens.estimate_search("flag", **paid)
    with pytest.raises(swarmlens.Unconfirmed):
        swarmlens.search("flag", **paid | QUIET)
    assert not server.requests
    assert not Path("study").exists()
    whole = swarmlens.search("flag", **paid | QUIET | {"out": "whole"}, yes=True)
    calls, spent = len(server.requests), swarmlens.load("whole").table("spending")["dollars"].sum()
    assert calls <= expected.calls < 2 * calls

    cheap = paid | {"settings": paid["settings"] | {"max_tokens": 50}}
    rest = swarmlens.pilot_search("flag", 1, **cheap | QUIET, yes=True)
    assert 0 < rest.calls < expected.calls
    assert "has not finished its screening" in swarmlens.load("study").text()
    with pytest.raises(swarmlens.Stopped):
        swarmlens.search("flag", **cheap | QUIET | {"report": True}, max_cost=0.8 * spent)
    assert 0 < swarmlens.load("study").table("spending")["dollars"].sum() <= 0.8 * spent
    assert swarmlens.load("study").table("search").is_empty()
    assert swarmlens.search("flag", **cheap | QUIET, max_cost=1).winner == whole.winner
    assert len(server.requests) == 2 * calls
    swarmlens.search("flag", **cheap | QUIET)
    assert swarmlens.estimate_search("flag", **cheap).calls == 0
    assert len(server.requests) == 2 * calls


@pytest.mark.parametrize("screen_with", [None, "sim:bayes"])
def test_a_limit_on_cost_holds_whoever_screens(paid, screen_with):
    found = swarmlens.search("flag", **paid | QUIET, yes=True, at_least={"calls": 11}, screen_with=screen_with)
    assert found.winner["agents"] == 4
    assert found.frame["model"].to_list() == ["openai:stand-in"] * 2
    if screen_with:
        assert swarmlens.load("study").table("spending")["replies"].sum() <= 3 * found.frame["calls"].sum()
        assert "played by a simulated agent" in found.text()


def test_a_twin_screens_and_the_real_model_confirms(paid, ask):
    ask(agents=4, crops="text", seeds="0-9", out="recorded")
    swarmlens.fit_twin(recorded="recorded", calls=0, out="twin.json", progress=False)
    found = swarmlens.search("flag", **paid | QUIET, yes=True, screen_with="twin:twin.json")
    assert not found.frame["simulated"].any()
    assert "played by a twin" in swarmlens.load("study").methods()


def test_nothing_stands_in_for_a_real_monitor(paid):
    paid["settings"] |= {"defence": ["none", "monitor"], "agents": 4, "memory": 2}
    with pytest.raises(swarmlens.InputError, match="cannot play the monitor"):
        swarmlens.estimate_search("flag", **paid, screen_with="sim:bayes")


def test_refusals_do_not_win_a_search(server):
    def reply(body):
        if "topic-b" in json.dumps(body):
            return completion(None, refusal="No.")
        return '{"vote": "yes"}' if "topic-a" in json.dumps(body) or next(turns) % 2 else '{"vote": "no"}'

    turns, server.reply = itertools.count(), reply
    Path("picking.py").write_text(PICKING)
    access = {"model": "openai:stand-in", "base_url": server.url, "keep_going": True}
    found = swarmlens.search("picking.py", settings={"topic": ["a", "b", "c"]}, minimize="yes", **access | QUIET)
    assert found.winner == {"topic": "c"}
    assert "replies failed, and each counted against its condition" in found.text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maximize": None}, "either --maximize"),
        ({"minimize": "agreement"}, "either --maximize"),
        ({"maximize": "agrement"}, "the nearest is 'agreement'"),
        ({"max_trials": 20}, "needs --max-trials from 46"),
        ({"settings": {}}, "needs several conditions"),
        ({"at_most": {"consensus": "nan"}}, "must be a number"),
        ({"at_most": {"dollars": 1}}, "simulated agents cost nothing"),
        ({"screen_with": "openai:x"}, "takes twin:FILE"),
        ({"seeds": [1_000_000_003]}, "kept for screening"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(options, message):
    with pytest.raises(swarmlens.InputError, match=message):
        swarmlens.search("naming", **{"settings": NAMING, "maximize": "agreement", **QUIET, **options})
    assert not Path("study").exists()
