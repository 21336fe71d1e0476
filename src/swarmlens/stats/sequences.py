"""A confidence sequence: an interval for a mean that stays valid however often it is looked at.

It is built by betting (Waudby-Smith and Ramdas, arXiv:2010.09686). A gambler bets, trial by trial, that the mean is
above some value. If it is not, the chance that the stake ever grows fortyfold is at most 2.5%, by Ville's inequality.
So every value against which it has grown that much is ruled out, and likewise from the other side.

The stake is split beforehand among gamblers who each risk a fixed share of what they hold. The interval therefore
depends on which values were seen, and not on their order.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swarmlens.stats.estimate import Estimate

_RISKED = 0.99 / 2.0 ** np.arange(10)
# Bold bets end a study early, when each seed is a large part of its cost, so they get most of the stake.
_STAKES = 1 / np.arange(1, len(_RISKED) + 1) ** 2
_STAKES /= _STAKES.sum()
_LOG_ENOUGH = math.log(40)
_NEAR_ZERO = 1e-12


def confidence_sequence(observations: ArrayLike, lowest: float, highest: float) -> Estimate:
    """Estimate the mean of values from `lowest` to `highest`. In 95% of studies, every look's interval holds it."""
    values, width = np.asarray(observations, dtype=float), highest - lowest
    centre = float(values.mean())
    if not width:
        return Estimate(centre, centre, centre)
    shares = np.clip((values - lowest) / width, 0, 1)
    return Estimate(centre, lowest + width * _least_mean(shares), highest - width * _least_mean(1 - shares))


def log_wealth(shares: NDArray[np.float64], mean: float) -> NDArray[np.float64]:
    """Return, after each value from 0 to 1, the log of what a stake of 1 against this mean or less has become."""
    each = np.log1p(np.multiply.outer(shares / mean - 1, _RISKED)).cumsum(axis=-2)
    most = each.max(axis=-1, keepdims=True)
    wealth: NDArray[np.float64] = most[..., 0] + np.log(np.exp(each - most) @ _STAKES)
    return wealth


def _least_mean(shares: NDArray[np.float64]) -> float:
    from scipy.optimize import brentq  # Slow to import.

    def excess(mean: float) -> float:
        return float(log_wealth(shares, mean)[-1]) - _LOG_ENOUGH

    # Wealth falls as the mean rises, and is at most 1 at the sample's own mean.
    if excess(_NEAR_ZERO) <= 0:
        return 0.0
    return float(brentq(excess, _NEAR_ZERO, shares.mean(), xtol=1e-9))
