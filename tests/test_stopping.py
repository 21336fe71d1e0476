"""Stopping a study early, and planning its size."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import swarmlens
from swarmlens import stats
from swarmlens.analysis.power import Pilot, seeds_needed
from swarmlens.core.results.failures import Observed
from swarmlens.stats.sequences import log_wealth

SIZES = {"agents": [2, 16], "rounds": 3}
RULE = {"by": "agents", "baseline": 2, "measure": "agreement"}


@given(st.lists(st.floats(-2, 3), min_size=1, max_size=60))
def test_a_confidence_sequence_holds_the_samples_mean_in_any_order(values):
    mean, low, high = stats.confidence_sequence(values, -2, 3)
    assert -2 <= low <= mean + 1e-9
    assert mean - 1e-9 <= high <= 3
    assert low < high
    assert stats.confidence_sequence(values[::-1], -2, 3) == pytest.approx((mean, low, high), abs=1e-6)


@pytest.mark.parametrize("rate", [0.02, 0.5, 0.9])
def test_looking_after_every_seed_seldom_rules_out_the_true_mean(rate):
    values = (np.random.default_rng(0).random((600, 150)) < rate).astype(float)
    wealth = np.maximum(log_wealth(values, rate), log_wealth(1 - values, 1 - rate))
    assert 0 < (wealth > math.log(40)).any(axis=1).mean() <= 0.05
    for study, grown in zip(values[:30], wealth[:30, -1], strict=True):
        _, low, high = stats.confidence_sequence(study, 0, 1)
        assert (low < rate < high) == (grown < math.log(40))


def test_a_run_stops_once_resolved_and_its_interval_is_always_valid_everywhere(simulate):
    results = simulate("naming", **SIZES, **RULE, until_resolved=True, seeds="0-199", out="study")
    (row,) = results.compare("agents", 2).to_dicts()
    small, large = (side["agreement"].to_numpy() for side in results.trials.partition_by("agents"))
    expected = stats.confidence_sequence(large - small, -1, 1)
    assert (row["agreement_low"], row["agreement_high"]) == pytest.approx(expected[1:])
    assert row["agreement_high"] < 0 < stats.confidence_sequence((large - small)[:-1], -1, 1).high
    assert row["always_valid"] == "agreement"
    assert results.compare("agents", 16)["agreement_low"][0] == pytest.approx(-expected.high)
    assert f"That rule is met at {len(small)} seeds" in results.methods()
    assert "confidence sequence" in results.text()

    again = simulate("naming", **SIZES, **RULE, until_resolved=True, seeds="0-199", out="study")
    assert again.trials.equals(results.trials)
    swarmlens.export("study", "study.zip")
    swarmlens.check("study.zip")
    swarmlens.import_archive("study.zip", "copy")
    assert swarmlens.compare("copy", by="agents", baseline=2).to_dicts() == [row]


def test_a_claim_about_the_watched_comparison_has_the_same_interval(simulate):
    rule = {"by": "board", "baseline": "none", "measure": "adoption", "until_resolved": True}
    results = simulate("false-claims", board=["free", "none"], **rule, seeds="0-19", out="study")
    (row,) = results.compare("board", "none").to_dicts()
    claim = results.table("claims").filter(check="adoption: free less none").row(0, named=True)
    assert claim["measured_low"] == pytest.approx(row["adoption_low"])


def test_a_watched_gap_of_the_leaderboard_is_always_valid_and_its_archive_passes_the_checker(simulate):
    models = ["sim:credulous", "sim:skeptic"]
    rule = {"by": "model", "baseline": models[1], "measure": "adoption", "until_resolved": True}
    results = simulate("false-claims", board="free", model=models, **rule, seeds="0-19", out="study")
    assert results.table("gaps")["gap_low"][0] == pytest.approx(results.compare("model", models[1])["adoption_low"][0])
    swarmlens.export("study", "study.zip")
    swarmlens.check("study.zip")


def test_a_run_stops_at_a_width_or_at_its_last_seed(simulate):
    narrow = simulate("naming", **SIZES, **RULE, until_width=0.5, look_every=10, seeds="0-199")
    (row,) = narrow.compare("agents", 2).to_dicts()
    assert row["agreement_high"] - row["agreement_low"] <= 0.5
    assert row["pairs"] in range(10, 100, 10)
    assert "not met at 7 seeds" in simulate("naming", **SIZES, **RULE, until_width=0.01, seeds="0-6").methods()


def test_a_paid_run_asks_first_and_pays_for_no_seed_past_its_stop(ask, server):
    options = {"agents": [2, 3], "rounds": 1, "seeds": "0-99", "price": "1,2", "until_width": 1.5}
    with pytest.raises(swarmlens.Unconfirmed):
        ask(**options, **RULE | {"measure": "accuracy"})
    results = ask(**options, **RULE | {"measure": "accuracy"}, max_cost=5)
    assert results.summary["trials"].max() < 20
    assert len(server.requests) <= results.summary["calls"].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until_resolved": True}, "--by SETTING"),
        (RULE, "--until-resolved or --until-width"),
        (RULE | {"until_width": -1}, "above 0"),
        (RULE | {"until_resolved": True, "look_every": 0}, "--look-every"),
        (RULE | {"until_resolved": True, "baseline": 3}, "unknown value of agents"),
    ],
)
def test_a_mistaken_rule_is_refused(simulate, options, message):
    with pytest.raises(swarmlens.InputError, match=message):
        simulate("naming", **SIZES, **options)


@pytest.mark.parametrize("effect", [0.15, -0.15])
@pytest.mark.parametrize("yes_or_no", [False, True])
def test_the_seeds_that_power_names_have_that_power(effect, yes_or_no):
    random = np.random.default_rng(0)

    def draw(*shape):
        if yes_or_no:
            return random.choice([-1.0, 0, 1], shape, p=[0.15 - effect / 2, 0.7, 0.15 + effect / 2])
        return effect + random.uniform(-0.6, 0.6, shape)

    seeds = seeds_needed(Pilot(draw(1_000)), effect, 0.8, studies=600)
    intervals = [stats.mean(gaps, -1, 1) for gaps in draw(1_000, seeds)]
    assert np.mean([not low <= 0 <= high for _, low, high in intervals]) == pytest.approx(0.8, abs=0.05)


def test_a_smaller_pilot_with_the_same_variance_asks_for_more_seeds():
    gaps = np.array([-0.6, 0.05, 0.1, 0.15, 0.2, 0.1, 0.05, 0.15, 0.1, 0.7])
    small, large = (seeds_needed(Pilot(np.tile(gaps, times)), 0.08, 0.8, studies=400) for times in (1, 100))
    assert 1 < large / (7.85 * gaps.var() / 0.08**2) < 1.25  # A textbook has narrower intervals.
    assert small > 1.3 * large


def test_a_pilot_that_never_varied_gives_a_range_and_no_range_has_zero_width(simulate):
    results = simulate(defence=["none", "skeptic"], rounds=1, seeds="0-19")  # Simulated agents cannot read the warning.
    named = {"by": "defence", "baseline": "none", "measure": "accuracy"}
    (row,) = swarmlens.power(results.folder, effect=0.2, **named).to_dicts()
    assert row["seeds_low"] < row["seeds"] < row["seeds_high"] / 1.5
    certain = swarmlens.power_text(results.folder, effect=1, **named)
    assert "[" not in certain
    assert "A number with no brackets" in certain


def test_failed_replies_and_a_twins_fit_cost_seeds():
    gaps = np.random.default_rng(0).normal(0, 0.3, 50)
    plain = seeds_needed(Pilot(gaps), 0.2, 0.8, studies=100)
    assert seeds_needed(Pilot(gaps, leeways=[Observed(0, 0.08, 0.08)] * 50), 0.2, 0.8, studies=100) > 1.5 * plain
    assert seeds_needed(Pilot(gaps, fit_margin=0.21), 0.2, 0.8, studies=100) is None


def test_power_gives_seeds_and_dollars(ask, cli):
    results = ask(agents=[2, 3], rounds=1, seeds="0-9", price="1,2", yes=True)
    named = ["--by", "agents", "--baseline", "2", "--measure", "accuracy"]
    (row,) = json.loads(cli("power", results.folder, *named, "--effect", "0.2", "--format", "json").stdout)
    assert row["seeds_low"] <= row["seeds"] <= row["seeds_high"]
    assert row["dollars"] == pytest.approx(results.table("costs")["dollars"].sum() / 10 * row["seeds"])
    with pytest.raises(swarmlens.InputError, match="other than 0"):
        swarmlens.power(results.folder, by="agents", baseline=2, measure="accuracy", effect=0)
