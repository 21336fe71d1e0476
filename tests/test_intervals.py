"""Intervals for a mean: their form, and how often they hold the truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, ttest_1samp

from swarmlens import stats


def coverage(studies, truth, lowest=0, highest=1, interval=stats.mean):
    return np.mean([low <= truth <= high for _, low, high in (interval(s, lowest, highest) for s in studies)])


@given(st.integers(0, 50), st.integers(1, 50))
def test_yes_or_no_outcomes_get_the_wider_of_wilsons_ends_and_the_exact_ones(yes, no):
    test = binomtest(yes, yes + no)
    lows, highs = zip(test.proportion_ci(method="wilson"), test.proportion_ci(0.93, method="exact"), strict=True)
    assert stats.mean([1] * yes + [0] * no, 0, 1)[1:] == pytest.approx((min(lows), max(highs)))


@pytest.mark.parametrize("seeds", [10, 25, 60, 200])
def test_yes_or_no_intervals_cover_every_rate(seeds):
    _, low, high = np.transpose([stats.mean(np.arange(seeds) < yes, 0, 1) for yes in range(seeds + 1)])
    rates = np.linspace(0, 1, 2_001)[:, None]
    held = binom.pmf(np.arange(seeds + 1), seeds, rates) * ((low <= rates) & (rates <= high))
    assert held.sum(axis=1).min() >= 0.93


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=40))
def test_an_interval_holds_its_mean_stays_in_range_has_width_and_favours_no_side(values):
    mean, low, high = stats.mean(values, -1, 1)
    assert -1 <= low <= mean <= high <= 1
    assert high - low > 0.05
    assert stats.mean([-value for value in values], -1, 1) == pytest.approx((-mean, -high, -low))


def test_symmetric_well_spread_values_get_students_interval():
    values = np.linspace(0, 1, 40)
    assert stats.mean(values, 0, 1)[1:] == pytest.approx(tuple(ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize(("seeds", "rate"), [(10, 0.3), (20, 0.2), (40, 0.04), (40, 0.08), (60, 0.06), (200, 0.02)])
def test_intervals_cover_a_mean_and_a_paired_difference_when_collapse_is_rare(seeds, rate):
    chance = np.random.default_rng(seeds)
    steady, other = chance.uniform(0.9, 1, (2, 1_000, seeds))
    collapsing = other * (chance.random(other.shape) > rate)
    assert coverage(collapsing, 0.95 * (1 - rate)) >= 0.93
    assert coverage(collapsing - steady, -0.95 * rate, lowest=-1) >= 0.93


def test_intervals_cover_a_count_that_comes_in_bursts():
    studies = np.random.default_rng(0).geometric(0.25, (1_500, 30)) - 1
    assert coverage(studies, 3, highest=100, interval=stats.count_mean) >= 0.93


def test_a_pooled_share_is_covered_when_whole_games_collapse():
    chance = np.random.default_rng(0)
    studies = chance.binomial(20, 0.95 * (chance.random((1_500, 60)) > 0.07)) / 20

    def pooled(games, *_):
        pulls = dict(enumerate((games - games.mean()) / len(games)))
        return stats.Share(games.mean(), pulls, 20 * len(games), (games.min(), games.max())).estimate()

    assert coverage(studies, 0.95 * 0.93, interval=pooled) >= 0.93
