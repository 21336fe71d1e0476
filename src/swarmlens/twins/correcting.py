"""Corrected estimates: many games of a twin, and the twin's errors on the seeds that were also played live."""

from collections.abc import Sequence

import numpy as np

from swarmlens import stats
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.runner.stored import span
from swarmlens.twins.live import Live
from swarmlens.twins.playing import FRESH_SEEDS, outcomes

FEWEST_GAMES = 20
"""The smallest number at which benchmarks/twin_intervals.py measures coverage."""


async def correct(lives: Sequence[Live], games: int, draws: int) -> list[Row]:
    """Return one row for each condition and each measure that is a plain mean with a value in every game."""
    if games < 100 or draws < 1:
        raise InputError("a correction needs at least 100 games of the twin, and one draw for each live seed")
    rows = []
    for live in lives:
        predictions = (await outcomes(live.twinned, [trial.seed for trial in live.trials], draws)).mean(axis=1)
        fresh = (await outcomes(live.twinned, range(FRESH_SEEDS, FRESH_SEEDS + games), 1))[:, 0]
        for number, measure in enumerate(live.condition.game.measures):
            columns, ends = (live.values(measure), predictions[:, number], fresh[:, number]), span(measure, live.design)
            if measure.interval is stats.mean and not any(np.isnan(column).any() for column in columns):
                estimate, weight = stats.corrected(*columns, *ends)
                rows.append(
                    live.columns
                    | {"measure": measure.name, "live_games": len(live.trials), "twin_games": games}
                    | estimate.columns("corrected")
                    | stats.mean(columns[0], *ends).columns("live")
                    | {"twin": float(columns[2].mean()), "weight": weight}
                )
    return rows
