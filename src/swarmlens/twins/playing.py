"""Many games of a twin, in memory."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.twin import Twin
from swarmlens.models.model import Model
from swarmlens.runner.condition import Condition
from swarmlens.runner.playing import NoClient, seat
from swarmlens.runner.twinned import TWIN, TwinName

PROBE_SEEDS = 8 * 10**14
FRESH_SEEDS = 9 * 10**14
"""The first seeds of the worlds that probes are cut from, and of those that stand for all worlds."""
FRESH_DRAWS = 2 * 10**6
"""Past any study's draw, so that a twin never shares a simulated agent's luck or a real one's order of labels."""


def standing_in(twin: Twin, condition: Condition) -> Condition:
    """Return the condition with a twin in the seat of every real model, and of its own if that is simulated."""
    named = TwinName.of(TWIN, twin)
    team = {role: named if isinstance(m, Model) or m == twin.model else m for role, m in condition.team.items()}
    return Condition(condition.game, condition.settings, team)


async def record_of(condition: Condition, seed: int, draw: int = 0) -> Any:
    group, _ = seat(condition, seed, 0, NoClient(), may_compile=True)
    return await condition.game.run(condition.settings, replace(group, draw=FRESH_DRAWS + draw))


async def outcomes(condition: Condition, seeds: Iterable[int], draws: int) -> Floats:
    """Play a simulated condition, and return its measures by seed, draw and measure. One with no value is NaN."""
    game, rows = condition.game, []
    for seed in seeds:
        for draw in range(draws):
            measured = game.measure(condition.settings, await record_of(condition, seed, draw))
            rows.append([measured[measure.name] for measure in game.measures])
    return np.array(rows, float).reshape(-1, draws, len(game.measures))
