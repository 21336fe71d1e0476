"""How often the 95% intervals hold the true mean, and how wide they are.

    python benchmarks/intervals.py

Each is compared with the widened t, which makes no allowance for skew and gives a proportion Wilson's interval alone.
"""

import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

import swarmlens
from swarmlens import stats

STUDIES = 4_000
SIZES = (10, 20, 40, 60, 100, 200)
RATES = (0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.12, 0.2, 0.3)
INTERVALS = (stats.mean, stats.widened_t)


class Population(NamedTuple):
    """Trials from which small studies are drawn."""

    values: np.ndarray
    lowest: float = 0


def collapsing(usual: np.ndarray, rate: float, to: float = 0) -> np.ndarray:
    """Return the values in a random order, with a share of them collapsed."""
    values = np.random.default_rng(1).permutation(usual)
    values[: round(rate * len(values))] = to
    return values


def constructed() -> Iterator[tuple[str, list[Population]]]:
    """Yield families of populations. Intervals are symmetric, so a collapse to 0 stands for a leap to 1 too."""
    chance, size = np.random.default_rng(0), 100_000
    high, other, spread = chance.uniform(0.9, 1, size), chance.uniform(0.9, 1, size), chance.beta(12, 4, size)
    yield "collapses from 0.9-1", [Population(collapsing(high, rate)) for rate in RATES]
    yield "collapses from about 0.75", [Population(collapsing(spread, rate)) for rate in RATES]
    yield "paired, one arm collapses", [Population(collapsing(high, rate) - other, -1) for rate in RATES]
    both = [collapsing(high, rate) - collapsing(other, rate / 3)[::-1] for rate in RATES]
    yield "paired, both arms collapse", [Population(gaps, -1) for gaps in both]
    flips = [collapsing(np.zeros(size), rate, 1) - collapsing(np.zeros(size), rate / 4, 1)[::-1] for rate in RATES]
    yield "a patch flips a few outcomes", [Population(gaps, -1) for gaps in flips]
    yield "skewed", [Population(chance.beta(a, b, size)) for a, b in ((0.1, 2), (0.3, 8), (1, 10))]
    yield "symmetric", [Population(chance.beta(a, a, size)) for a in (0.2, 1, 5)]


def simulated() -> Iterator[tuple[str, list[Population]]]:
    """Yield the measures of a simulated run of many seeds."""
    with tempfile.TemporaryDirectory() as out:
        options = {"settings": {"agents": [4, 16, 64]}, "seeds": "0-2999", "report": False, "progress": False}
        trials = swarmlens.run("flag-population", model=["sim:bounded", "sim:bayes"], out=out, **options).trials
    groups = dict(trials.group_by("model", "agents", maintain_order=True))
    for measure, lowest in (("accuracy", 0), ("uplift", -1)):
        yield measure, [Population(group[measure].to_numpy(), lowest) for group in groups.values()]
    accuracy = {key: group["accuracy"].to_numpy() for key, group in groups.items()}
    gaps = [accuracy[model, agents] - accuracy[model, agents // 4] for model, agents in groups if agents > 4]
    yield "paired accuracy", [Population(values, -1) for values in gaps]


def drawn(population: Population, seeds: int, interval: Callable) -> tuple[float, float]:
    """Return the coverage and the mean width over studies of this many seeds."""
    studies, truth = np.random.default_rng(seeds).choice(population.values, (STUDIES, seeds)), population.values.mean()
    _, low, high = np.transpose([interval(study, population.lowest, 1) for study in studies])
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)


def yes_or_no(seeds: int, interval: Callable) -> tuple[float, float]:
    """Return the exact least coverage over all rates, and the mean width over them."""
    _, low, high = np.transpose([interval(np.arange(seeds) < yes, 0, 1) for yes in range(seeds + 1)])
    rates = np.concatenate([low[1:] - 1e-9, high[:-1] + 1e-9])[:, None]  # Coverage is least just beyond an end.
    chances = binom.pmf(np.arange(seeds + 1), seeds, rates)
    return (chances * ((low <= rates) & (rates <= high))).sum(axis=1).min(), np.mean(high - low)


def show(name: str, results: np.ndarray) -> None:
    """Print a family's results, which are by size, population and interval: the coverage and the width."""
    ours, plain = results[..., 0].min(axis=(0, 1))
    added = (results[:, :, 0, 1] / results[:, :, 1, 1]).mean(axis=1) - 1
    print(f"{name:<30} least coverage {ours:.1%} (widened t {plain:.1%}); wider by", *(f"{x:.0%}" for x in added))


def main() -> None:
    print(f"Widths are for {SIZES} seeds.")
    show("yes or no", np.array([[[yes_or_no(seeds, interval) for interval in INTERVALS]] for seeds in SIZES]))
    for name, family in (*constructed(), *simulated()):
        results = [[[drawn(one, seeds, interval) for interval in INTERVALS] for one in family] for seeds in SIZES]
        show(name, np.array(results))


if __name__ == "__main__":
    main()
