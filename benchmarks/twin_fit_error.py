"""How often a twin study's intervals hold the live model's mean, with and without the uncertainty of the fit.

    python benchmarks/twin_fit_error.py [STAND-IN...]

The fits are small and the studies large, so that the fit's uncertainty is most of the whole.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from twin_standins import QUIET, SETTINGS, Game

import swarmlens
from swarmlens import stats
from swarmlens.games.flag.settings import FlagSettings

CASES = (("latest-2", 1_000, 100), ("two-thirds-2", 1_000, 100), ("two-thirds-2", 6_000, 50))
"""A stand-in, the calls of a fit, and how many fits are made."""
SEEDS = 800
MEASURES = ("initial_accuracy", "accuracy", "correct_consensus")


def main(model: str, calls: int, fits: int) -> None:
    settings, live = FlagSettings(**SETTINGS), []
    for game in (Game(settings, seed) for seed in range(10**6, 10**6 + 30_000)):
        answers = game.play(model, game.luck(0))
        live.append([game.accuracy(answers[: settings.agents]), final := game.accuracy(answers), final >= 0.85])
    truths = dict(zip(MEASURES, np.mean(live, axis=0), strict=True))
    ends: dict[tuple[str, str], list] = {}
    for fit in range(fits):
        with tempfile.TemporaryDirectory() as folder:
            file, seeds = Path(folder, "twin.json"), range(fit * SEEDS, (fit + 1) * SEEDS)
            swarmlens.fit_twin(model=f"sim:{model}", settings=SETTINGS | {"draw": fit}, calls=calls, out=file, **QUIET)
            study = swarmlens.run(
                "flag",
                model=f"twin:{file}",
                settings=SETTINGS,
                seeds=seeds,
                out=folder,
                report=False,
                workers=1,
                **QUIET,
            )
            (row,), trials = study.summary.to_dicts(), study.trials
        for name in MEASURES:
            ends.setdefault((name, "with"), []).append([row[name], row[f"{name}_low"], row[f"{name}_high"]])
            ends.setdefault((name, "without"), []).append(stats.mean(trials[name], 0, 1))
    for (name, kind), found in ends.items():
        mean, low, high = np.array(found).T
        held = ((low <= truths[name]) & (truths[name] <= high)).sum()
        print(
            f"{model} from {calls:,} calls, {name}, {kind} the fit's part: holds the truth in {held} of {fits}; "
            f"half-width {(high - low).mean() / 2:.3f}; "
            f"bias {mean.mean() - truths[name]:+.3f}, standard deviation {mean.std(ddof=1):.3f}"
        )


if __name__ == "__main__":
    for case in CASES:
        if case[0] in (sys.argv[1:] or case):
            main(*case)
