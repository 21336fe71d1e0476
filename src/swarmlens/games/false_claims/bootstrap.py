"""The percentile bootstrap over teams, computed exactly, so that a checker can match it."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from swarmlens.stats import Estimate

_TAIL, _SLACK = 0.025, 1e-9
_MOST_AGENTS = 100


def bound(teams: int) -> float:
    """The one-sided 95% bound on the share of teams that do what none of these did."""
    return float(1 - 0.05 ** (1 / teams))


def bootstrap(shares: Sequence[float], least: float, most: float) -> Estimate:
    """The mean of teams' shares of agents, or of differences between such, with its 95% interval."""
    teams, mean = len(shares), math.fsum(shares) / len(shares)
    steps = math.lcm(*(Fraction(share).limit_denominator(_MOST_AGENTS).denominator for share in set(shares)))
    counts = np.rint(np.array(shares) * steps).astype(np.int64)
    fewest, spread = int(counts.min()), int(np.ptp(counts))
    if not spread:  # Every resample is the same, and an interval of no width would claim certainty.
        return Estimate(mean, mean - bound(teams) * (mean - least), mean + bound(teams) * (most - mean))
    # The distribution of a resample's sum is that of one draw, convolved with itself once for each team.
    size = 1 << (teams * spread).bit_length()
    sums = np.fft.irfft(np.fft.rfft(np.bincount(counts - fewest) / teams, size) ** teams, size).cumsum()
    low, high = (int(np.argmax(sums >= level - _SLACK)) for level in (_TAIL, 1 - _TAIL))
    return Estimate(mean, (low + teams * fewest) / (teams * steps), (high + teams * fewest) / (teams * steps))
