"""Corrected estimates: many games of a twin, and the twin's errors on the seeds that were also played live.

This is prediction-powered inference with a tuned weight (PPI++), with an interval that is made for few games.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.errors import InputError
from swarmlens.studies.stored import span
from swarmlens.trials.game import Row
from swarmlens.twins.live import Live
from swarmlens.twins.playing import FRESH_SEEDS, outcomes

FEWEST_GAMES = 20
"""The smallest number at which benchmarks/twin_intervals.py measures coverage."""
_IMAGINED = 0.5
"""The weight of the imagined game, as in Jeffreys's prior. Any less, and rare errors are missed too often."""
_UNSEEN = 2.5
"""At its 97.5% point, the imagined game weighs as much as this many."""


class Corrected(NamedTuple):
    estimate: stats.Estimate
    weight: float
    """From 0, where the twin is ignored, to 1."""


def corrected(live: Floats, predicted: Floats, fresh: Floats, lowest: float, highest: float) -> Corrected:
    """The mean of a measure, from its `live` values, the twin's `predicted` means for them, and `fresh` games."""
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
        return Corrected(stats.mean(live, lowest, highest), 0.0)
    return Corrected(stats.Estimate(*ends.tolist()), weight)


def _upper_bound(values: Floats, extreme: float, variance: float) -> float:
    """The larger of two bounds, as in `stats.mean`: from the errors that were seen, and from one that was not.

    Their sum would guard against both at once, and cover far more often than it says.
    """
    unseen = _bootstrapped(np.full_like(values, values.mean()), extreme, variance)
    return max(_bootstrapped(values, values.max(), variance), unseen)


def _bootstrapped(values: Floats, extreme: float, variance: float) -> float:
    """The 97.5% point of the Bayesian bootstrap of a mean, with part of an imagined observation at `extreme`.

    It is found from three moments, by Wilson and Hilferty's approximation. `variance` is that of an added error.
    """
    points, weights = np.append(values, extreme), np.append(np.ones(len(values)), _IMAGINED)
    total = weights.sum()
    mean = weights @ points / total
    spread = math.sqrt(weights @ (points - mean) ** 2 / (total * (total - 1)) + variance)
    third = 2 * weights @ (points - mean) ** 3 / (total * (total + 1) * (total + 2))
    skew = third / spread**3 / 6 if spread > 1e-9 else 0
    bend = skew * (stats.Z - skew)
    return float(mean + spread * (stats.Z - skew) * (1 + bend + bend**2 / 3))


async def correct(lives: Sequence[Live], games: int, draws: int) -> list[Row]:
    """One row for each condition and each measure that is a plain mean with a value in every game."""
    if games < 100 or draws < 1:
        raise InputError("a correction needs at least 100 games of the twin, and one draw for each live seed")
    rows = []
    for live in lives:
        predictions = (await outcomes(live.twinned, [trial.seed for trial in live.trials], draws)).mean(axis=1)
        fresh = (await outcomes(live.twinned, range(FRESH_SEEDS, FRESH_SEEDS + games), 1))[:, 0]
        for number, measure in enumerate(live.condition.game.measures):
            columns, ends = (live.values(measure), predictions[:, number], fresh[:, number]), span(measure, live.design)
            if measure.interval is stats.mean and not any(np.isnan(column).any() for column in columns):
                estimate, weight = corrected(*columns, *ends)
                rows.append(
                    live.columns
                    | {"measure": measure.name, "live_games": len(live.trials), "twin_games": games}
                    | estimate.columns("corrected")
                    | stats.mean(columns[0], *ends).columns("live")
                    | {"twin": float(columns[2].mean()), "weight": weight}
                )
    return rows
