"""Intervals for the mean of independent values with a known range."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swarmlens.stats.estimate import Estimate, Z, student

_EXACT_TAIL = 0.035
"""The most often that a proportion may lie beyond either end of its interval."""
_SKEW_WEIGHT = 0.75
"""A score interval would have 1. This much covers rare collapses, as benchmarks/intervals.py shows, and is narrower."""


def mean(observations: ArrayLike, lowest: float, highest: float) -> Estimate:
    """Estimate the mean of values from `lowest` to `highest`, with an interval that never has zero width.

    Student's t alone is far too narrow when a rare outcome, such as a collapse, happens to be scarce in the sample.
    So each end also allows for a tail on its side, and for trials beyond any that were seen.
    """
    values = np.asarray(observations, dtype=float)
    n, centre = len(values), float(values.mean())
    if _is_yes_or_no(values, lowest, highest):
        return proportion(centre, n)
    if n < 2:
        return Estimate(centre, float(lowest), float(highest))
    return _allowing_for_unseen(values, *skewed_margins(values), lowest, highest)


def count_mean(counts: ArrayLike, lowest: float, highest: float) -> Estimate:
    """Estimate a mean of counts far below their ceiling. Unseen games lie one observed range away, and not at it."""
    values = np.asarray(counts, dtype=float)
    games, centre = len(values), float(values.mean())
    if games < 2:
        return Estimate(centre, lowest, highest)
    unseen = unseen_share(games) * max(float(np.ptp(values)), 1)
    below, above = skewed_margins(values)
    return Estimate(centre, max(centre - max(below, unseen), lowest), min(centre + max(above, unseen), highest))


def widened_t(observations: ArrayLike, lowest: float, highest: float) -> Estimate:
    """Estimate a mean as the false-claims definitions prescribe: like `mean`, but with no allowance for skew."""
    values = np.asarray(observations, dtype=float)
    n, centre = len(values), float(values.mean())
    if _is_yes_or_no(values, lowest, highest):
        return wilson(centre, n)
    if n < 2:
        return Estimate(centre, float(lowest), float(highest))
    margin = _student_margin(values)
    return _allowing_for_unseen(values, margin, margin, lowest, highest)


def proportion(share: float, n: int) -> Estimate:
    """Return Wilson's interval, widened where needed to Clopper and Pearson's exact 93% interval.

    Wilson's alone holds a rare outcome's rate as seldom as 84% of the time.
    """
    from scipy.special import betaincinv  # Slow to import.

    _, low, high = wilson(share, n)
    yes, no = share * n, (1 - share) * n
    if yes > 0:
        low = min(low, float(betaincinv(yes, no + 1, _EXACT_TAIL)))
    if no > 0:
        high = max(high, float(betaincinv(yes + 1, no, 1 - _EXACT_TAIL)))
    return Estimate(share, low, high)


def wilson(share: float, n: float) -> Estimate:
    """Return Wilson's score interval for a share of n observations."""
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(share, 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half)


def unseen_share(n: int) -> float:
    """Return Wilson's bound on the share of an outcome that was seen 0 times in n."""
    return Z**2 / (n + Z**2)


def _is_yes_or_no(values: NDArray[np.float64], lowest: float, highest: float) -> bool:
    return (lowest, highest) == (0, 1) and bool(((values == 0) | (values == 1)).all())


def _student_margin(values: NDArray[np.float64]) -> float:
    return student(len(values)) * float(values.std(ddof=1)) / math.sqrt(len(values))


def skewed_margins(values: NDArray[np.float64]) -> tuple[float, float]:
    """Return how far to reach below and above the mean: Student's margin, and more on the side of a long tail.

    A true mean further into the tail would come with a greater variance, which grows at about the ratio of the third
    moment to the second. Solving for the margin under that variance is how Wilson's interval treats a proportion.
    """
    margin, deviations = _student_margin(values), values - values.mean()
    squares = deviations**2
    if not squares.any():
        return margin, margin
    growth = float(squares @ deviations / squares.sum())
    shift = _SKEW_WEIGHT * unseen_share(len(values)) * abs(growth) / 2
    stretched = shift + math.hypot(shift, margin)
    return (stretched, margin) if growth < 0 else (margin, stretched)


def _allowing_for_unseen(
    values: NDArray[np.float64], below: float, above: float, lowest: float, highest: float
) -> Estimate:
    """Return the interval with these margins, widened for trials beyond any that were seen, and kept in range."""
    centre, unseen = float(values.mean()), unseen_share(len(values))
    low = centre - max(below, unseen * (float(values.min()) - lowest))
    high = centre + max(above, unseen * (highest - float(values.max())))
    return Estimate(centre, max(low, float(lowest)), min(high, float(highest)))
