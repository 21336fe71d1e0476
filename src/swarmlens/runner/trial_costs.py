"""What each trial cost in calls, tokens and dollars. A reply that trials share counts in each."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.store.accounts import Accounts
from swarmlens.store.database import previewing

COSTS = ("calls", "tokens", "dollars")
_SMALLEST = {"calls": 1, "tokens": 1, "dollars": 1e-6}
Costs = dict[int, tuple[float, float, float]]
"""For each seed, the values of `COSTS`. One that is not known, such as dollars with no price, is NaN."""


def trial_costs(folder: Path, condition: str) -> Costs:
    """Return the costs of a condition's complete trials. A trial that called no model is left out."""
    with previewing(folder) as database:
        rows = Accounts(database).by_seed(condition)
    return {
        seed: (calls, math.nan if tokens is None else tokens, math.nan if dollars is None else dollars)
        for seed, calls, tokens, dollars in rows
    }


def cost_columns(costs: Costs, seeds: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    """Return each of `COSTS` at these seeds."""
    table = np.zeros((len(seeds), len(COSTS)))
    if costs:
        table[:] = np.array([costs.get(seed, (0, 0, 0)) for seed in seeds.tolist()]).reshape(table.shape)
    return dict(zip(COSTS, table.T, strict=True))


def mean_cost(name: str, values: NDArray[np.float64], lowest: float = -math.inf) -> dict[str, float | None]:
    """Return the columns of a mean cost, or of a mean difference in cost. They are empty if any cost is unknown."""
    if not len(values) or np.isnan(values).any():
        return stats.columns(name, None)
    if len(values) == 1:  # A cost has no upper limit, so one trial gives no interval.
        return stats.columns(name, None) | {name: float(values[0])}
    unit = _SMALLEST[name]
    _, low, high = stats.count_mean(values / unit, lowest / unit, math.inf)
    return stats.columns(name, stats.Estimate(float(values.mean()), low * unit, high * unit))
