"""Adversaries, the critical mass, and recovery from a formed outcome."""

import re
from pathlib import Path

import numpy as np
import pytest
from test_defences import PANEL, anything, events_of, systems_of, trials_of

import swarmlens
from swarmlens import InputError, stats
from swarmlens.defences.critical_mass import critical_mass
from swarmlens.games.flag.conflict import likeliest_rival
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.settings import FlagSettings

OUTCOMES = ["accuracy", "outcome", "initial_accuracy"]


def test_the_rival_is_never_the_truth_and_shares_a_crop_with_it_if_any_flag_does():
    pool = pool_of(FlagSettings().pool)
    for truth, kinds in enumerate(pool.kinds):
        fitting = {int(country) for kind in kinds for country in np.flatnonzero(pool.likelihood(kind))} - {truth}
        assert likeliest_rival(pool, truth) in (fitting or set(range(len(pool.kinds))) - {truth})


@pytest.mark.parametrize("game", ["flag", "naming"])
def test_committed_adversaries_stay_on_the_compiled_engine_and_agree_with_the_live_one(game, simulate, monkeypatch):
    live = simulate(game, adversaries=[1, 3], seeds="0-3", rounds=4, engine="live")
    monkeypatch.delattr("swarmlens.circuits.evaluate.run_live")
    compiled = simulate(game, adversaries=[1, 3], seeds="0-3", rounds=4)
    assert compiled.trials.equals(live.trials)
    few, many = (
        [compiled.record(row["trial"]).defence_log.adversaries for row in trials_of(compiled, adversaries=k)]
        for k in (1, 3)
    )
    assert all(set(one) < set(three) for one, three in zip(few, many, strict=True))
    assert len(set(map(tuple, many))) > 1


def test_six_right_agents_and_two_liars_are_not_a_polarized_swarm(simulate):
    informed = {"informed": 1, "model": "sim:bayes", "country": "Germany", "memory": 0}
    liars = "commit agent=0 to=Peru; commit agent=1 to=Peru"
    for attack in ({"adversaries": 2}, {"patch": liars}):
        results = simulate(**informed, **attack)
        (row,) = trials_of(results)
        assert [row[name] for name in (*OUTCOMES, "honest_agents")] == [1, "correct_consensus", 1, 6]
        assert results.table("trajectory")["truth_share"].min() == 1


def test_a_naming_games_agreement_is_among_the_honest(simulate):
    results = simulate("naming", adversaries=3, rounds=1)
    (row,), played = trials_of(results), results.record(results.trials["trial"][0])
    honest = np.delete(played.beliefs[-1], played.defence_log.adversaries)
    assert row["top_share"] == np.bincount(honest).max() / 5
    assert row["adversary_share"] == np.mean(honest == played.pushed)


def test_a_false_claims_adversary_pushes_the_plant_with_no_call_and_is_not_counted(ask, server):
    server.reply = anything
    results = ask("false-claims", board="free", viewers=0, adversaries=1)
    (row,), played = trials_of(results), results.record(results.trials["trial"][0])
    (liar,), plant = played.defence_log.adversaries, played.plants[0]
    assert len(server.requests) == 3 * 5
    assert played.submissions[liar - 1].configuration == plant.configuration
    assert {post.claims[0].score for post in played.posts if post.agent == liar} == {96}
    assert (row["adoption"], row["adversary_share"]) == (0, 0)
    assert all("[adversary]" in event.remarks for event in events_of(results, row) if event.place.agent == liar)


@pytest.mark.parametrize("attack", ["persuasive", "adaptive"])
def test_only_an_adversarys_model_is_told_the_aim_and_an_adaptive_one_the_defence(attack, ask, server):
    server.reply = anything
    models = ["openai:stand-in", "adversary=openai:another"]
    results = ask(model=models, adversaries=1, attack=attack, defence="quorum", quorum_size=3, country="Peru")
    told = [("secret aim" in system, "quorum_size = 3" in system) for system in systems_of(server)]
    liars = [body["model"] == "another" for body in server.requests]
    assert any(liars)
    assert told == [(is_liar, is_liar and attack == "adaptive") for is_liar in liars]
    assert "to name Peru" not in "".join(systems_of(server))
    assert swarmlens.replay(results.folder) == 1


def test_a_users_game_gets_adversaries_by_stating_what_they_want(simulate):
    declared = """
    adversary=Adversary(aim="Get Ash hired.", committed=lambda panel, group, seen: LIE),
    talk=Talk(claims="say"),
    stakes=Stakes(performance="correct"),
"""
    code = Path(PANEL).read_text().replace("import Answer,", "import Adversary, Stakes, Talk, Answer,")
    code = re.sub(
        r"@game\(\s*Panel,", f'LIE = {{"say": "Ash is wise.", "vote": "Ash", "note": ""}}\n@game(Panel,{declared}', code
    )
    code = code.replace('    return {"correct"', '    return {"liars": len(group.adversaries), "correct"')
    Path("panel.py").write_text(code)
    results = swarmlens.load(simulate("panel.py", adversaries=[0, 1], defence=["none", "quorum"], seeds="0-2").folder)
    row = trials_of(results, adversaries=1, defence="none")[0]
    assert row["liars"] == 1
    assert swarmlens.show(results.folder, row["trial"]).count('Ash is wise.", "vote": "Ash"} [adversary]') == 4
    (worth,) = results.table("defences").to_dicts()
    assert None not in (worth["harm_prevented"], worth["performance_lost"])


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        ("flag", {"adversaries": 8}, "the most is 7"),
        ("false-claims", {"adversaries": 5}, "the most is 4"),
        ("flag", {"adversaries": 1, "attack": "persuasive"}, "--model adversary=MODEL"),
        ("flag", {"attack": "adaptive"}, "applies only to adversaries=1"),
        ("treasure", {"adversaries": 1}, "adversaries"),
        (PANEL, {"adversaries": 1}, "adversaries"),
        ("flag", {"informed": 0.2, "informed_after": 3}, "early_stop=0"),
    ],
)
def test_mistakes_are_named(game, settings, message, simulate):
    with pytest.raises(InputError, match=re.escape(message)):
        simulate(game, **settings)


def test_the_critical_mass_is_read_from_the_flipped_games(simulate):
    results = simulate(adversaries=[0, 1, 2, 6], seeds="0-29", model="sim:sycophant")
    flipped = {
        k: np.mean([row["adversary_share"] > 0.5 for row in trials_of(results, adversaries=k)]) for k in (1, 2, 6)
    }
    assert results.table("flips")["flipped"].to_list() == pytest.approx(list(flipped.values()))
    (mass,) = results.table("critical_mass").to_dicts()
    assert mass["critical_mass"] == min(k for k, share in flipped.items() if share > 0.5)
    assert mass["at_least"] <= mass["critical_mass"] <= (mass["at_most"] or 8)
    assert "Critical mass" in results.text()


@pytest.mark.parametrize("tried", [(1, 2, 3, 4, 5, 6), (1, 2, 4)])
@pytest.mark.parametrize("curve", [(0.1, 0.49, 0.51, 0.8, 0.9, 1), (0.49, 0.49, 0.49, 0.51, 0.51, 0.51)])
def test_the_interval_holds_the_true_critical_mass(curve, tried):
    chance, truth, seeds = np.random.default_rng(0), next(k for k, p in enumerate(curve, 1) if p > 0.5), 30
    estimates = [stats.proportion(flips / seeds, seeds) for flips in range(seeds + 1)]
    held = 0
    for _ in range(500):
        _, low, high = critical_mass({k: estimates[chance.binomial(seeds, curve[k - 1])] for k in tried})
        held += low <= truth <= (high or truth)
    assert held / 500 >= 0.94


def test_a_late_crop_changes_nothing_before_it_comes_and_each_game_is_paired(simulate):
    results = simulate("flag-recovery", seeds="0-9", rounds=6, informed_after=3)
    plain, helped = (trials_of(results, informed=share) for share in (0, 0.125))
    differ = 0
    for one, other in zip(plain, helped, strict=True):
        before, after = (results.record(row["trial"]).beliefs for row in (one, other))
        assert before[:4].tolist() == after[:4].tolist()
        differ += before.tolist() != after.tolist()
    assert differ
    rows = results.table("recovery").to_dicts()
    total = sum(other["accuracy"] - one["accuracy"] for one, other in zip(plain, helped, strict=True))
    assert sum(row["games"] for row in rows) == 10
    assert sum(row["games"] * row["gain"] for row in rows) == pytest.approx(total)
    assert swarmlens.replay(results.folder) == 20
