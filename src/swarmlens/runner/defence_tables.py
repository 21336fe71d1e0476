"""The tables that a folder gains when it holds a defence or adversaries, whatever its game."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from swarmlens.core.results.claims import AnySample
from swarmlens.core.results.samples import Row, shared_seeds
from swarmlens.defences import critical_mass
from swarmlens.defences.loading import NONE
from swarmlens.defences.settings import AttackSettings, DefenceSettings
from swarmlens.defences.worth import worth_overview
from swarmlens.runner.condition import AnyGame
from swarmlens.runner.trial_costs import COSTS, cost_columns, mean_cost, trial_costs


def is_contested(game: AnyGame, settings: Mapping[str, Any]) -> bool:
    """Say whether a condition with these stored settings has a defence or adversaries."""
    if issubclass(game.settings, AttackSettings) and settings.get("adversaries"):
        return True
    return issubclass(game.settings, DefenceSettings) and settings.get("defence", NONE) != NONE


def with_defence_tables(game: AnyGame, folder: Path, designs: Sequence[Mapping[str, Any]]) -> AnyGame:
    if not any(is_contested(game, design["settings"]) for design in designs):
        return game
    costs = cache(partial(trial_costs, folder))

    def extra_costs(sample: AnySample, base: AnySample) -> Row:
        sides = [costs(one.summary["condition"]) for one in (sample, base)]
        if not any(sides):
            return {"extra_calls": 0}
        seeds = np.array(sorted(shared_seeds(sample, base)), np.int64)
        spent, base_spent = (cost_columns(side, seeds) for side in sides)
        columns = (column for name in COSTS for column in mean_cost(name, spent[name] - base_spent[name]).items())
        return {f"extra_{name}": value for name, value in columns}

    added = {"defences": worth_overview(game, extra_costs), **critical_mass.OVERVIEWS}
    return replace(game, overviews=added | {name: own for name, own in game.overviews.items() if name not in added})
