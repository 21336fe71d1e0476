"""Twins of stand-in models, fitted with 1% of the calls of their live flag-population, beside a large live run.

    python benchmarks/twin_population.py [FOLDER [STAND-IN...]]

The twins are kept in FOLDER if one is given, where the other benchmarks of twins can use them.
"""

import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import cpu_seconds
from twin_standins import NAMES, QUIET, SETTINGS, Game, agrees

import swarmlens
from swarmlens.api.running import plan_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.twins.playing import outcomes

SIZES, GAMES = (4, 8, 16, 32, 64, 128), 1_000


def live_calls(name: str) -> int:
    """What the study's 40 seeds take, with games that stop early."""
    games = (Game(FlagSettings(**SETTINGS, agents=size, rounds=32), seed) for size in SIZES for seed in range(40))
    return sum(len(game.play(name, game.uniform(0))) for game in games)


def twin_of(name: str, folder: Path) -> Path:
    if not (file := folder / f"{name}.json").exists():
        swarmlens.fit_twin("flag-population", model=f"sim:{name}", calls=live_calls(name) // 100, out=file, **QUIET)
    return file


def main(folder: Path) -> None:
    agrees()
    names = sys.argv[2:] or NAMES
    live = {name: np.empty((len(SIZES), GAMES)) for name in names}
    for row, size in enumerate(SIZES):
        settings = FlagSettings(**SETTINGS, agents=size, rounds=32)
        for seed in range(GAMES):
            game = Game(settings, seed)
            uniform = game.uniform(0)
            for name in names:
                live[name][row, seed] = game.accuracy(game.play(name, uniform))
    for name in names:
        seconds, file = cpu_seconds(partial(twin_of, name, folder))
        twin = swarmlens.load_twin(file).file
        print(f"\n{name}: {twin.probe_calls:,} calls, of {live_calls(name):,} live; {seconds:.0f} CPU-seconds")
        print(f"  terms: {', '.join(twin.seats[0].weights)}")
        print("  log loss:", ", ".join(f"{k} {loss.value:.2f}" for k, loss in twin.held_out.log_loss.items()))
        conditions = plan_of("flag-population", {"model": f"twin:{file}"}).conditions
        column = [measure.name for measure in conditions[0].game.measures].index("accuracy")
        ours = np.array([asyncio.run(outcomes(condition, range(GAMES), 1))[:, 0, column] for condition in conditions])
        gaps = ours - live[name]
        for label, values in (("N", SIZES), ("live", live[name].mean(axis=1)), ("twin", ours.mean(axis=1))):
            print(f"  {label:<5}" + "".join(f"{value:8.3g}" for value in values))
        error = 1.96 * gaps.std(axis=1).max() / GAMES**0.5
        print(f"  largest gap {abs(gaps.mean(axis=1)).max():.3f} (the target is 0.05), each known to {error:.3f}")
        checks = [swarmlens.check_twin(file, seeds=range(first, first + 10), **QUIET) for first in range(0, 50, 10)]
        print(f"  `twin check` calls it bad in {sum(check.verdict == 'bad' for check in checks)} of 5 sets of 10 games")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
