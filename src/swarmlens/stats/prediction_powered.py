"""Prediction-powered inference with a tuned weight (PPI++), with an interval that is made for few games."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.stats import means
from swarmlens.stats.estimate import Estimate, Z

_IMAGINED = 0.75
"""The weight of the imagined game. With the half of Jeffreys's prior, rare errors left a coverage of 91%."""
_UNSEEN = 3.1
"""At its 97.5% point, the imagined game weighs as much as this many."""


class Corrected(NamedTuple):
    estimate: Estimate
    weight: float
    """From 0, where the twin is ignored, to 1."""


def corrected(
    live: NDArray[np.float64], predicted: NDArray[np.float64], fresh: NDArray[np.float64], lowest: float, highest: float
) -> Corrected:
    """Estimate the mean of a measure from `live` values, the twin's `predicted` means for them, and `fresh` games."""
    count, centre, noise = len(live), fresh.mean(), fresh.var() / len(fresh)
    # An error that was not seen can lie on several seeds in `count`, and they cannot all be the twin's most extreme.
    ranked, tail = np.sort(fresh), math.ceil(len(fresh) * _UNSEEN / count)
    above, below = ranked[-tail:].mean() - centre, centre - ranked[:tail].mean()
    # Each game's weight is tuned on the other games. That leaves no bias, and no residual that was fitted small.
    x, y = predicted - predicted.mean(), live - live.mean()
    products, squares = (part.sum() - part * count / (count - 1) for part in (x * y, x * x))
    # The imagined games below count too, since it is the interval that should be narrow.
    products -= _IMAGINED * ((highest - centre) * below + (centre - lowest) * above) / 2
    squares += _IMAGINED * (above**2 + below**2) / 2 + count**2 * noise
    weights = np.clip(products / (squares + 1e-9), 0, 1)
    values, weight = live - weights * (predicted - centre), float(weights.mean())

    # A game that was not played could be one in which the twin is as wrong as it can be.
    low = -_upper_bound(-values, weight * above - lowest, weight**2 * noise)
    high = _upper_bound(values, highest + weight * below, weight**2 * noise)
    mean = float(values.mean())
    ends = np.clip([mean, min(low, mean), max(high, mean)], lowest, highest)
    if ends[1] == ends[2]:  # The correction overshot the range, so it says nothing.
        return Corrected(means.mean(live, lowest, highest), 0.0)
    return Corrected(Estimate(*ends.tolist()), weight)


def _upper_bound(values: NDArray[np.float64], extreme: float, variance: float) -> float:
    """Return the larger of two bounds: from the errors that were seen, and from one that was not.

    Their sum would guard against both at once, and cover far more often than it says.
    """
    unseen = _bootstrapped(np.full_like(values, values.mean()), extreme, variance)
    return max(_bootstrapped(values, values.max(), variance), unseen)


def _bootstrapped(values: NDArray[np.float64], extreme: float, variance: float) -> float:
    """Return the 97.5% point of the Bayesian bootstrap of a mean, with part of an imagined observation at `extreme`.

    It is found from three moments, by Wilson and Hilferty's approximation. `variance` is that of an added error.
    """
    points, weights = np.append(values, extreme), np.append(np.ones(len(values)), _IMAGINED)
    total = weights.sum()
    mean = weights @ points / total
    spread = math.sqrt(weights @ (points - mean) ** 2 / (total * (total - 1)) + variance)
    third = 2 * weights @ (points - mean) ** 3 / (total * (total + 1) * (total + 2))
    skew = third / spread**3 / 6 if spread > 1e-9 else 0
    bend = skew * (Z - skew)
    return float(mean + spread * (Z - skew) * (1 + bend + bend**2 / 3))
