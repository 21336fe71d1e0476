"""Fit sim:bounded and sim:reasoner to single-agent data. No swarm is played here.

    python benchmarks/fit_presets.py memory-probe.csv

The CSV holds GPT-4o's and GPT-5.4's answers in the memory probe, as published by Pavlova and Tanaka
(github.com/lizardp1/flag_game, MIT). docs/simulated-agents.md explains the method.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import softmax, xlogy

from swarmlens.games.flag.pool import POSITIONS, pool_of
from swarmlens.trials.settings import Source
from swarmlens.trials.streams import Stream

DRAWS = 20_000
MEMORY = 8
NAMES = ("penalty", "spread", "count", "presence", "unanimity")
CLASSES = ("private_evidence", "social_evidence", "other_private_compatible", "other_incompatible")
REGIMES = (
    ("weak_private_evidence", "compatible"),
    ("weak_private_evidence", "incompatible"),
    ("strong_private_evidence", "incompatible"),
)
# The paper's other single-agent facts: incompatible answers among 100 lone crops, and how many crops were asked ten
# times each and answered rightly either never or always.
MODELS = {"bounded": ("gpt-4o", 5, 8), "reasoner": ("gpt-5.4", 18, 0)}
SPREADS = (0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)


class Crops:
    """Random crops with random tastes, since the data say neither which crops were used nor what the tastes were."""

    def __init__(self, name: str, fewest: int, most: int) -> None:
        pool, stream = pool_of(Source("standard")), Stream(0, name)
        size = len(pool.countries)
        every = np.array([pool.likelihood(kind) > 0 for kinds in pool.kinds for kind in kinds])
        eligible = np.flatnonzero((every.sum(1) >= fewest) & (every.sum(1) <= most))
        drawn = eligible[stream.integers(len(eligible), np.arange(DRAWS))]
        grid = np.arange(DRAWS * size).reshape(DRAWS, size)
        self.compatible = every[drawn]
        self.target = np.eye(size, dtype=bool)[drawn // POSITIONS]
        self.tastes = Stream(0, f"{name}/tastes").normals(grid)
        self._order = Stream(0, f"{name}/lures").uniforms(grid)

    def lure(self, relation: str) -> np.ndarray:
        allowed = (self.compatible if relation == "compatible" else ~self.compatible) & ~self.target
        return np.eye(allowed.shape[1], dtype=bool)[(self._order * allowed).argmax(1)]

    def private(self, weights: np.ndarray) -> np.ndarray:
        return weights[1] * self.tastes - weights[0] * ~self.compatible


LONE = Crops("lone", 1, 28)
PROBED = {"weak_private_evidence": Crops("weak", 2, 27), "strong_private_evidence": Crops("strong", 1, 1)}


def private_odds(weights: np.ndarray) -> np.ndarray:
    """The lone chance of each class of answer, by regime, class and crop."""
    odds = []
    for strength, relation in REGIMES:
        crops = PROBED[strength]
        lure, alone = crops.lure(relation), softmax(crops.private(weights), axis=1)
        rest = ~crops.target & ~lure
        classes = (crops.target, lure, rest & crops.compatible, rest & ~crops.compatible)
        odds.append([(alone * members).sum(1) for members in classes])
    return np.array(odds)


def memory_probe(odds: np.ndarray, social: np.ndarray) -> np.ndarray:
    """The chance of each class of answer, by regime, the number of memories that name the lure, and class."""
    times = np.array([[MEMORY - lures, lures, 0, 0] for lures in range(MEMORY + 1)])
    scores = social[0] * times + social[1] * (times > 0) + social[2] * (times == MEMORY)
    weighted = odds[:, None] * softmax(scores, axis=1)[:, :, None]
    return (weighted / weighted.sum(2, keepdims=True)).mean(3)


def lone_facts(weights: np.ndarray) -> tuple[float, float]:
    """The chance of an incompatible lone answer, and that a crop asked ten times is right never or always."""
    chances = softmax(LONE.private(weights), axis=1)
    right = chances[LONE.target]
    return (chances * ~LONE.compatible).sum(1).mean(), (right**10 + (1 - right) ** 10).mean()


def read_counts(path: str, model: str) -> np.ndarray:
    """Answers by regime, lures and class, summed over both bandwidths, since simulated agents ignore reasons."""
    counts = np.zeros((len(REGIMES), MEMORY + 1, len(CLASSES)))
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if row["model"] == model:
                regime = REGIMES.index((row["private_evidence_strength"], row["social_evidence_relation"]))
                counts[regime, int(row["social_memory_entries"])] += [int(row[f"{c}_count"]) for c in CLASSES]
    return counts


def fit(counts: np.ndarray, incompatible: int, all_or_nothing: int, spread: float) -> tuple[float, np.ndarray]:
    """The best log likelihood at one spread, and the weights that reach it. The lone error rate fixes the penalty."""
    penalty = brentq(lambda penalty: lone_facts([penalty, spread])[0] - incompatible / 100, 0, 200)
    answers, scale = private_odds([penalty, spread]), np.hypot(1, spread)
    best = minimize(lambda social: -xlogy(counts, memory_probe(answers, social * scale)).sum(), [0.3, 0.5, 0.5])
    steady = xlogy(all_or_nothing, lone_facts([penalty, spread])[1])
    return steady - best.fun, np.array([penalty, spread, *best.x * scale])


def main(path: str) -> None:
    for preset, (model, incompatible, all_or_nothing) in MODELS.items():
        counts = read_counts(path, model)
        profile = [fit(counts, incompatible, all_or_nothing, spread) for spread in SPREADS]
        top, weights = max(profile, key=lambda fitted: fitted[0])
        plausible = [fitted[1] for value, fitted in profile if top - value <= 1.92]
        observed = counts / counts.sum(2, keepdims=True)
        misfit = abs(memory_probe(private_odds(weights), weights[2:]) - observed).sum(2) / 2
        print(f"sim:{preset}, from {model}: " + ", ".join(f"{n}={w:.2f}" for n, w in zip(NAMES, weights, strict=True)))
        print(f"  spreads in the 95% likelihood interval: {min(plausible):g} to {max(plausible):g}")
        print("  lone answers incompatible: {:.3f}; crops right never or always: {:.3f}".format(*lone_facts(weights)))
        print(f"  total variation from the probe's answers: mean {misfit.mean():.3f}, worst {misfit.max():.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
