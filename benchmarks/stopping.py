"""How often a stopping rule errs, how many seeds it saves, and whether `power`'s seeds give the power that it states.

    python benchmarks/stopping.py

Each population holds paired differences with a mean of 0, to which an effect is added.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from outcome_tables import simulated
from scipy.optimize import brentq

from swarmlens import stats
from swarmlens.analysis.power import Pilot, seeds_needed, seeds_range
from swarmlens.analysis.stopping import looks
from swarmlens.stats.sequences import log_wealth

NULL_STUDIES, NULL_SEEDS, STUDIES, PILOTS, POWER = 2_000, 500, 1_000, 100, 0.8


class Population(NamedTuple):
    name: str
    noise: np.ndarray
    effect: float
    """The effect that is planned for."""

    def draw(self, effect: float, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        values = random.choice(self.noise, shape)
        if not np.isin(self.noise, (-1, 0, 1)).all():
            # Values at the end of the range cannot move, so the others move further to give the stated mean.
            shift = brentq(lambda shift: np.clip(self.noise + shift, -1, 1).mean() - effect, -1, 1)
            return np.clip(values + shift, -1, 1)
        # An effect on a yes or a no turns some ties into wins.
        return np.where((values == 0) & (random.random(shape) < effect / np.mean(self.noise == 0)), 1.0, values)


def populations() -> Iterator[Population]:
    random = np.random.default_rng(0)
    yield Population("Yes or no", np.repeat([-1.0, 0, 1], [15, 70, 15]), 0.15)
    for name, spread, effect in (("Normal, wide", 0.3, 0.1), ("Normal, narrow", 0.1, 0.05)):
        half = np.clip(random.normal(0, spread, 5_000), -0.8, 0.8)
        yield Population(name, np.concatenate([half, -half]), effect)
    collapses = np.where(random.random(10_000) < 0.05, -0.8, 0) + random.normal(0, 0.05, 10_000)
    yield Population("Rare collapses", collapses - collapses.mean(), 0.05)
    for name, grid, effect in (
        ("`accuracy`", "graphs", 0.08),
        ("`correct_consensus`", "teams", 0.1),
        ("`agreement`", "naming", 0.08),
    ):
        values = simulated(grid).values
        gaps = values[-1] - values[len(values) // 2]
        yield Population(f"Simulated {name}", np.concatenate([gaps, -gaps]), effect)


def resolved(gaps: np.ndarray) -> np.ndarray:
    """Say, for each study and after each seed, whether the confidence sequence excludes 0."""
    shares = (gaps + 1) / 2
    found = np.maximum(log_wealth(shares, 0.5), log_wealth(1 - shares, 0.5)) > math.log(40)
    for study, seeds in ((0, 10), (1, gaps.shape[1])):  # This shortcut must agree with the interval itself.
        _, low, high = stats.confidence_sequence(gaps[study, :seeds], -1, 1)
        assert found[study, seeds - 1] == (not low <= 0 <= high)
    return found


def true_power(population: Population, seeds: int, random: np.random.Generator) -> float:
    studies = population.draw(population.effect, (STUDIES, seeds), random)
    return float(np.mean([stats.mean(gaps, -1, 1).low > 0 for gaps in studies]))


def from_pilots(population: Population, random: np.random.Generator) -> Iterator[str]:
    """Yield the true power of the seeds that small pilots name, and how often their range holds the right number."""
    effect, sizes = population.effect, np.geomspace(10, 2_000, 40).round().astype(int)
    curve = np.maximum.accumulate([true_power(population, size, random) for size in sizes])
    for size in (200, 40):
        pilots = [Pilot(gaps) for gaps in population.draw(effect, (PILOTS, size), random)]
        named = [seeds_needed(pilot, effect, POWER, 500) for pilot in pilots]
        powers = np.interp(named, sizes, curve)
        yield f"{powers.mean():.0%} ({np.quantile(powers, 0.1):.0%} to {np.quantile(powers, 0.9):.0%})"
    ranges = [seeds_range(pilot, effect, POWER, seeds) for pilot, seeds in zip(pilots, named, strict=True)]
    right = np.interp(POWER, curve, sizes)
    yield f"{np.mean([fewest <= right <= most for fewest, most in ranges]):.0%}"


def report(population: Population) -> None:
    random, effect = np.random.default_rng(1), population.effect
    chunks = (population.draw(0, (100, NULL_SEEDS), random) for _ in range(NULL_STUDIES // 100))
    false = np.mean([resolved(chunk).any(axis=1) for chunk in chunks])

    planned = seeds_needed(Pilot(population.draw(effect, (2_000,), random)), effect, POWER)
    at = np.array(list(looks(planned)))
    found = resolved(population.draw(2 * effect, (STUDIES, planned), random))[:, at - 1]
    used = np.where(found.any(axis=1), at[found.argmax(axis=1)], planned)
    as_planned = resolved(population.draw(effect, (STUDIES, planned), random))[:, at - 1].any(axis=1)

    cells = [f"{false:.1%}", planned, f"{1 - used.mean() / planned:.0%}", f"{as_planned.mean():.0%}"]
    cells.append(f"{true_power(population, planned, random):.0%}")
    cells += from_pilots(population, random)
    print(f"| {population.name} | {effect} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    print("| Differences | Effect | False | Planned | Saved | As planned | Power: 2,000 | 200 | 40 | Range holds |")
    for each in populations():
        report(each)
