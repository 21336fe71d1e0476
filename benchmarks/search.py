"""How many trials `search` needs to find a near-best condition, beside a full grid, and how often its interval holds.

    python benchmarks/search.py [TABLE...]

The ranking was developed on the tables `pairwise` and `additive`. A search succeeds if its winner's true mean is within
0.02 of the best. The full grid plays every condition on the same seeds, and picks the highest mean.
"""

import sys
from collections.abc import Callable

import numpy as np
from outcome_tables import GRIDS, Table, made_up, simulated
from scipy.optimize import brentq
from scipy.stats import entropy

from swarmlens import stats
from swarmlens.stats.halving import Halving, fewest_trials

SEARCHES, FULL_GRIDS, FRESH_SEEDS, CLOSE, WANTED = 300, 2_000, 40, 0.02, 0.9
MADE_UP = ("additive", "unrelated", "needle")


def search(table: Table, trials: int, random: np.random.Generator) -> int:
    """Return the winner of one search, on seeds drawn from the table."""
    halving = Halving(table.levels, trials)
    while halving.round:
        seeds = random.integers(table.values.shape[1], size=halving.round.seeds)
        halving.advance(table.values[np.ix_(halving.left, seeds)])
    return int(halving.left[0])


def is_close(table: Table, winner: int | np.ndarray) -> np.ndarray:
    means = table.values.mean(axis=1)
    return means[winner] >= means.max() - CLOSE


def full_grid_success(tables: list[Table], seeds: int) -> float:
    random, found = np.random.default_rng(1), []
    for table in tables:
        pool = table.values.shape[1]
        draws = random.multinomial(seeds, np.full(pool, 1 / pool), FULL_GRIDS // len(tables))
        ties = random.random((len(draws), len(table.values))) * 1e-9
        found.append(is_close(table, (draws @ table.values.T + ties).argmax(axis=1)))
    return float(np.mean(found))


def least(success: Callable[[int], float], start: int, wanted: float) -> int:
    """Return the first of some growing sizes that succeeds often enough."""
    size = start
    while success(size) < wanted and size < 10_000:
        size = max(size + 1, round(size * 1.05))
    return size


def needle_bound(trials: int) -> float:
    """Return the most often that any method can find the one good condition among equal ones, with normal noise.

    Were all conditions equal, a method would give each a hundredth of its trials on average, and pick it one time in a
    hundred. Making one better can raise that chance only as far as the evidence in those trials allows. The
    method may know the size of the gap, and each seed's luck.
    """
    evidence = []
    for table in (made_up("needle", seed) for seed in range(20)):
        means, count = table.values.mean(axis=1), len(table.values)
        noise = (table.values - means[:, None] - table.values.mean(axis=0)).var()
        evidence.append(trials / count * (means.max() - np.median(means)) ** 2 / (2 * noise))
    by_chance = [1 / count, 1 - 1 / count]
    return brentq(lambda found: entropy(by_chance, [found, 1 - found]) - np.mean(evidence), 1 / count, 1 - 1e-12)


def report(name: str) -> None:
    tables = [simulated(name)] if name in GRIDS else [made_up(name, seed) for seed in range(20)]
    count, random = len(tables[0].values), np.random.default_rng(0)
    full = count * least(lambda seeds: full_grid_success(tables, seeds), 1, WANTED)
    trials = max(full // 5, fewest_trials(count) + 2 * FRESH_SEEDS)
    close, covered, gap_covered = [], [], []
    for number in range(SEARCHES):
        table = tables[number % len(tables)]
        winner = search(table, trials - 2 * FRESH_SEEDS, random)
        close.append(is_close(table, winner))
        own, gaps = table.values[winner], table.values[winner] - table.values[0]
        for fresh in random.integers(len(own), size=(5, FRESH_SEEDS)):
            for held, values, lowest in ((covered, own, 0), (gap_covered, gaps, -1)):
                _, low, high = stats.mean(values[fresh], lowest, 1)
                held.append(low <= values.mean() <= high)
    as_well = count * least(lambda seeds: full_grid_success(tables, seeds), 1, min(np.mean(close), 0.995))
    print(
        f"| {name} | {count} | {full:,} | {trials:,} | {np.mean(close):.0%} | {as_well / trials:.1f} "
        f"| {np.mean(covered):.1%} | {np.mean(gap_covered):.1%} |",
        flush=True,
    )
    if name == "needle":
        print(f"With {trials:,} trials, no method can succeed there more often than {needle_bound(trials):.0%}.")


if __name__ == "__main__":
    print("| Table | Conditions | Full grid | Search | Success | Saving | Coverage | Of the difference |")
    for name in sys.argv[1:] or [*GRIDS, *MADE_UP]:
        report(name)
