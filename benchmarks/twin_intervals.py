"""How often corrected intervals hold the truth and how wide they are, beside the textbook interval.

    python benchmarks/twin_intervals.py [FOLDER]

Each case is a population of seeds, from which small studies are drawn. FOLDER is that of twin_population.py.
"""

import asyncio
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import multinomial
from twin_population import twin_of
from twin_standins import SETTINGS, Game

from swarmlens import stats
from swarmlens.api.running import plan_of
from swarmlens.stats import corrected
from swarmlens.twins.correcting import FEWEST_GAMES
from swarmlens.twins.playing import outcomes

SEEDS, DRAWS, FRESH, STUDIES = range(50_000, 51_200), 50, 4_000, 1_000
SIZES = (FEWEST_GAMES, 40, 100, 200)
MEASURES = ("accuracy", "correct_consensus")
CHANCE = np.random.default_rng(0)


def cases(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A name, each seed's live value, and the twin's by seed and draw."""
    live, twin = {}, {}
    print("The width that a perfect twin would leave, from the model's own luck, for", " and ".join(MEASURES))
    for name in ("latest-2", "two-thirds-2", "early-2", "reasons-2"):
        options = {"model": f"twin:{twin_of(name, folder)}", "settings": SETTINGS | {"agents": 16}}
        (condition,) = plan_of("flag", options).conditions
        names = [measure.name for measure in condition.game.measures]
        twin[name] = asyncio.run(outcomes(condition, SEEDS, DRAWS))[:, :, list(map(names.index, MEASURES))]
        games = (Game(condition.settings, seed) for seed in SEEDS)
        accuracy = np.array([[game.accuracy(game.play(name, game.uniform(draw))) for draw in (0, 1)] for game in games])
        live[name], again = (np.column_stack([each, each >= 0.85]) for each in accuracy.T)
        print(f"{name:<45}", np.sqrt(((live[name] - again) ** 2).mean(axis=0) / live[name].var(axis=0)).round(2))
    for column, measure in enumerate(MEASURES):
        for name in ("latest-2", "two-thirds-2", "early-2"):
            yield f"good: {name}, {measure}", live[name][:, column], twin[name][:, :, column]
        yield f"bad: another's twin, {measure}", live["early-2"][:, column], twin["reasons-2"][:, :, column]
        yield f"bad: the twin reversed, {measure}", live["early-2"][:, column], 1 - twin["early-2"][:, :, column]
    for name, share in product(("latest-2", "two-thirds-2"), (0.01, 0.03, 0.06)):
        surest = (predicted := twin[name][:, :, 0].mean(axis=1)) > np.quantile(predicted, 1 - share)
        yield f"collapse: {name}, {share:.0%} surest", live[name][:, 0] * ~surest, twin[name][:, :, 0]
    for rate in (0.5, 0.1):
        truth = (CHANCE.random(20_000) < rate).astype(float)
        for errors in (0.01, 0.03, 0.1):
            wrong = CHANCE.random(len(truth)) < errors
            yield f"nearly right: rate {rate}, {errors:.0%} flipped", truth, abs(truth - wrong)[:, None]
            yield f"nearly right: rate {rate}, {errors:.0%} set to 1", truth, np.maximum(truth, wrong)[:, None]


def textbook(live: np.ndarray, predicted: np.ndarray, fresh: np.ndarray) -> tuple[float, float]:
    """PPI++ with a normal interval."""
    spread = (1 + len(live) / len(fresh)) * fresh.var()
    weight = np.clip(np.mean((live - live.mean()) * predicted) / spread, 0, 1)
    rest = live - weight * predicted
    half = stats.Z * np.sqrt(rest.var() / len(live) + weight**2 * fresh.var() / len(fresh))
    return rest.mean() + weight * fresh.mean() - half, rest.mean() + weight * fresh.mean() + half


def worst_case(size: int) -> float:
    """The least coverage of a yes-or-no twin whose errors all go one way, and are often too rare to be seen."""
    cells = [(both, wrong, size - both - wrong) for wrong in range(21) for both in range(size - wrong + 1)]
    found = []
    for rate, expected in product((0.1, 0.3, 0.5, 0.8), np.arange(1, 8.5, 0.5)):
        if (truth := rate - expected / size) > 0:
            chances = multinomial.pmf(cells, size, [truth, rate - truth, 1 - rate])
            likely = np.flatnonzero(chances > 1e-4)
            held = [low <= truth <= high for _, low, high in (_interval(cells[cell], rate) for cell in likely)]
            found.append(np.average(held, weights=chances[likely]))
    return min(found)


@cache
def _interval(counts: tuple[int, int, int], rate: float) -> stats.Estimate:
    fresh = (np.arange(FRESH) < rate * FRESH) * 1.0
    return corrected(np.repeat([1.0, 0, 0], counts), np.repeat([1.0, 1, 0], counts), fresh, 0, 1).estimate


def least_width(live: np.ndarray, predicted: np.ndarray, size: int) -> float:
    """What any 95% interval must reach, on its two sides together, in half of all studies.

    A model that failed on the twin's surest seeds, or succeeded on its least sure, would show no sign of it in a
    tenth of studies. An interval that left out that model's mean in over half of those would miss it too often.
    """
    ranked, hidden = live[np.argsort(predicted)], round(len(live) * (1 - 0.1 ** (1 / size)))
    return (np.sum(1 - ranked[:hidden]) + ranked[-hidden:].sum()) / len(live)


def main(folder: Path) -> None:
    print("The worst case's coverage:", *(f"{worst_case(size):.3f} at {size};" for size in SIZES))
    print(f"For {SIZES} live games: coverage; the textbook's; width over that of twice the live games; the textbook's.")
    print("Last, on the same scale, the least width of any interval that holds however wrong the twin is.")
    for name, live, twin in cases(folder):
        truth, predicted, rows = live.mean(), twin.mean(axis=1), []
        for size in SIZES:
            ours, plain, doubled = [], [], []
            for study in range(STUDIES):
                seeds, fresh = CHANCE.integers(len(live), size=2 * size), CHANCE.choice(twin.ravel(), FRESH)
                columns = live[seeds[:size]], predicted[seeds[:size]], fresh
                ours.append(corrected(*columns, 0, 1).estimate[1:])
                plain.append(textbook(*columns))
                doubled += [stats.mean(live[seeds], 0, 1)[1:]] if study < 200 else []
            covered = [np.mean([low <= truth <= high for low, high in ends]) for ends in (ours, plain)]
            widths = np.diff(ours).mean(), np.diff(plain).mean(), least_width(live, predicted, size)
            rows.append([*covered, *np.divide(widths, np.diff(doubled).mean())])
        parts = " | ".join(" ".join(f"{value:.3f}" for value in part) for part in np.array(rows).T)
        print(f"{name:<45}{parts} | correlation {np.corrcoef(live, predicted)[0, 1]:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
