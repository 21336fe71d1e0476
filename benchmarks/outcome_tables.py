"""Tables of outcomes, by condition and seed, on which the benchmarks of search, stopping and power draw.

A table from a simulated grid is played once, and kept in the system's temporary folder.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import swarmlens

SEEDS = 400


class Table(NamedTuple):
    levels: np.ndarray
    """For each condition, the number of its value of each setting."""
    values: np.ndarray
    """Conditions by seeds. A condition's true mean is taken to be its mean here."""


GRIDS = {
    "pairwise": (
        "flag",
        "accuracy",
        {"agents": [4, 6, 8, 12], "memory": [1, 2, 4, 8], "rounds": [2, 5, 10], "bandwidth": [1, 3]},
    ),
    "graphs": (
        "flag",
        "accuracy",
        {"graph": ["complete", "ring", "star"], "uptake": [0, 0.3, 0.6, 1], "memory": [1, 3, 8], "agents": [6, 9, 12]},
    ),
    "teams": (
        "flag",
        "correct_consensus",
        {"protocol": ["pairwise", "broadcast"], "b_agents": [0, 2, 5, 8], "memory": [1, 2, 4, 8], "rounds": [1, 3, 8]},
    ),
    "naming": (
        "naming",
        "agreement",
        {"agents": [6, 8, 12, 16], "memory": [1, 2, 4, 10], "labels": [3, 5, 8], "bandwidth": [1, 2], "rounds": [4]},
    ),
}


def simulated(name: str) -> Table:
    """Return the outcomes of one of `GRIDS`."""
    kept = Path(tempfile.gettempdir(), f"swarmlens-outcomes-{name}.npz")
    if not kept.exists():
        game, measure, settings = GRIDS[name]
        with tempfile.TemporaryDirectory() as out:
            quiet = {"report": False, "progress": False, "workers": 1}
            trials = swarmlens.run(game, settings=settings, seeds=range(SEEDS), out=out, **quiet).trials
        conditions = trials.unique("condition", maintain_order=True)
        levels = [np.unique(conditions[setting].to_list(), return_inverse=True)[1] for setting in settings]
        np.savez(kept, levels=np.array(levels).T, values=trials[measure].to_numpy().astype(float).reshape(-1, SEEDS))
    return Table(**np.load(kept))


def made_up(kind: str, seed: int) -> Table:
    """Return a grid of 5 by 5 by 4 conditions, with outcomes from 0 to 1 and some luck that a seed's trials share."""
    random = np.random.default_rng(seed)
    levels = np.indices((5, 5, 4)).reshape(3, -1).T
    additive = sum(random.normal(0, 0.06, 5)[column] for column in levels.T)
    means = {
        "additive": 0.5 + additive + random.normal(0, 0.015, 100),
        "unrelated": random.normal(0.5, 0.1, 100),
        "needle": 0.5 + 0.1 * (np.arange(100) == random.integers(100)),
    }[kind]
    noise = random.normal(0, 0.15, 4 * SEEDS) + random.normal(0, 0.2, (100, 4 * SEEDS))
    return Table(levels, np.clip(means[:, None] + noise, 0, 1))
