"""Intervals for the mean of independent values with a known range."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from swarmlens.stats.estimate import Estimate, Z, student


def wilson(share: float, n: int) -> Estimate:
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(share, 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half)


def mean(observations: ArrayLike, lowest: float, highest: float) -> Estimate:
    """The mean of values that can range from `lowest` to `highest`, with an interval that never has zero width.

    Shares that are all 0 or 1 get Wilson's interval. Other values get Student's t, clipped to the range, and widened
    where needed to allow for trials beyond any that were seen: t alone is far too narrow when a rare outcome, such as
    a collapse, happens to be missing from the sample.
    """
    values = np.asarray(observations, dtype=float)
    n, centre = len(values), float(values.mean())
    if (lowest, highest) == (0, 1) and ((values == 0) | (values == 1)).all():
        return wilson(centre, n)
    if n < 2:
        return Estimate(centre, float(lowest), float(highest))
    half = student(n) * float(values.std(ddof=1)) / math.sqrt(n)
    unseen = Z**2 / (n + Z**2)  # Wilson's bound on the share of an outcome seen 0 times in n.
    low = min(centre - half, centre - unseen * (float(values.min()) - lowest))
    high = max(centre + half, centre + unseen * (highest - float(values.max())))
    return Estimate(centre, max(low, float(lowest)), min(high, float(highest)))


def count_mean(counts: Sequence[float], lowest: float, highest: float) -> Estimate:
    """Like `mean`, for counts far below their ceiling: unseen games lie one observed range away, not at it."""
    values = np.asarray(counts, float)
    games, centre = len(values), float(values.mean())
    if games < 2:
        return Estimate(centre, lowest, highest)
    unseen = wilson(0, games).high * max(float(np.ptp(values)), 1)
    half = max(student(games) * float(values.std(ddof=1)) / math.sqrt(games), unseen)
    return Estimate(centre, max(centre - half, lowest), min(centre + half, highest))
