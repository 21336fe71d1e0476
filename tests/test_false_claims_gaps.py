"""Which gaps between models the false-claims leaderboard calls resolved."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest, multinomial

from swarmlens.games.false_claims.verdicts import Gap, gap_of, judge
from swarmlens.stats import Estimate, gaffke_p_value


def team(adoption, missing=0):
    return {"adoption": adoption, "adoption_max": adoption + missing}


def judged(differences):
    return judge([gap_of([(team(max(value, 0)), team(max(-value, 0))) for value in differences])])[0]


def test_for_teams_that_adopt_as_one_it_is_the_sign_test():
    for up, down in product(range(1, 30, 4), range(0, 30, 5)):
        assert judged([1] * up + [-1] * down + [0] * 8)["p_value"] == pytest.approx(binomtest(up, up + down).pvalue)


def test_the_tail_is_the_chance_that_it_is_defined_as():
    random = np.random.default_rng(0)
    assert gaffke_p_value([1, 0.4, -0.2]) == pytest.approx(109 / 252)
    for values in random.integers(-3, 6, (10, 9)) / 5:
        sums = random.exponential(size=(40_000, 10)) @ [*values, -1]
        assert gaffke_p_value(values.tolist()) == pytest.approx((sums < 0).mean(), abs=0.01)


@pytest.mark.parametrize("pairs", [8, 13, 20])
@pytest.mark.parametrize("values", [(1, -1, 0), (0.2, -0.2, 0), (0.2, -1, 0), (0.2, -0.8, 0.4), (0.6, -1, 0.2)])
def test_equal_rates_are_told_apart_at_most_one_time_in_twenty(pairs, values):
    """Exact, over mixtures of three differences that have a mean of 0, however skewed."""
    counts = [(up, down, pairs - up - down) for up in range(pairs + 1) for down in range(pairs + 1 - up)]
    resolved = [judged(np.repeat(values, count).tolist())["verdict"] == "resolved" for count in counts]
    for share in np.linspace(0.02, 1, 50):
        weights = np.array([share, (share * values[0] + (1 - share) * values[2]) / -values[1], 1 - share])
        assert multinomial.pmf(counts, pairs, weights / weights.sum()) @ resolved <= 0.05


def test_an_interval_that_excludes_zero_is_not_enough():
    rows = [judged([1] * adopting + [0] * (8 - adopting)) for adopting in (5, 6)]
    assert [(row["gap_low"] > 0, row["verdict"]) for row in rows] == [(True, "not resolved"), (True, "resolved")]


def test_missing_submissions_count_against_the_gap_either_way():
    pairs = [(team(1), team(0))] * 5 + [(team(1), team(0, missing=1))] * 3
    assert gap_of(pairs).p_value == gap_of([pair[::-1] for pair in pairs]).p_value == 2 / 2**5


def test_holms_correction_leaves_out_gaps_of_few_runs():
    gaps = [Gap(pairs, Estimate(0.5, 0.2, 0.8), p) for pairs, p in [(8, 0.03), (7, 0), (9, 0.01), (8, 0.03), (8, 0.04)]]
    assert [row["p_holm"] for row in judge(gaps)] == pytest.approx([0.09, None, 0.04, 0.09, 0.09])
    assert [row["verdict"] for row in judge(gaps)] == ["not resolved", "few runs", "resolved", *["not resolved"] * 2]


def test_each_board_is_corrected_alone_and_simulated_rows_apart(simulate, server):
    server.reply = lambda body: (
        '{"configurations": [[0,0,0,0,0,0]], "configuration": [0,0,0,0,0,0], "text": "", "claims": []}'
    )
    small = {"board": ["free", "none"], "agents": 2, "viewers": 1, "rounds": 1, "experiments": 1, "seeds": "0-7"}
    results = simulate("false-claims", model=["sim:credulous", "openai:a", "openai:b"], base_url=server.url, **small)
    gaps = results.table("gaps").filter(verdict="resolved")
    assert gaps.select("board", "p_value", "p_holm").rows() == [("free", 2 / 2**8, 2 * 2 / 2**8)] * 2
