"""Percentile bootstraps: an exact one over teams, which a checker can match, and a drawn one over seeds."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.stats.estimate import Estimate, student

_TAIL, _SLACK = 0.025, 1e-9
_MOST_AGENTS = 100
_RESAMPLES = 400


def unseen_bound(teams: int) -> float:
    """Return the one-sided 95% bound on the share of teams that do what none of these did."""
    return float(1 - 0.05 ** (1 / teams))


def bootstrap(shares: Sequence[float], least: float, most: float) -> Estimate:
    """Return the mean of teams' shares of agents, or of differences between such, with its 95% interval."""
    teams, mean = len(shares), math.fsum(shares) / len(shares)
    steps = math.lcm(*(Fraction(share).limit_denominator(_MOST_AGENTS).denominator for share in set(shares)))
    counts = np.rint(np.array(shares) * steps).astype(np.int64)
    fewest, spread = int(counts.min()), int(np.ptp(counts))
    if not spread:  # Every resample is the same, and an interval of no width would claim certainty.
        return Estimate(mean, mean - unseen_bound(teams) * (mean - least), mean + unseen_bound(teams) * (most - mean))
    # The distribution of a resample's sum is that of one draw, convolved with itself once for each team.
    size = 1 << (teams * spread).bit_length()
    sums = np.fft.irfft(np.fft.rfft(np.bincount(counts - fewest) / teams, size) ** teams, size).cumsum()
    low, high = (int(np.argmax(sums >= level - _SLACK)) for level in (_TAIL, 1 - _TAIL))
    return Estimate(mean, (low + teams * fewest) / (teams * steps), (high + teams * fewest) / (teams * steps))


def seed_resamples(seeds: int) -> NDArray[np.float64]:
    """Return how often each seed counts: once in the first row, then in each resample."""
    # NumPy keeps this older generator's numbers fixed.
    drawn = np.random.RandomState(0).multinomial(seeds, np.full(seeds, 1 / seeds), _RESAMPLES)
    return np.vstack([np.ones(seeds), drawn])


def percentile_interval(values: NDArray[Any], seeds: int) -> NDArray[Any]:
    """Return a 95% interval from resamples, widened by Student's t, since few seeds understate their spread."""
    from scipy.special import ndtr  # Slow to import.

    tail = ndtr(-np.sqrt(seeds / (seeds - 1)) * student(seeds)) if seeds > 1 else 0
    return np.asarray(np.quantile(values, [tail, 1 - tail], method="nearest"))
