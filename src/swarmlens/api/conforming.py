"""Checking a game before money is spent on it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from swarmlens.api.names import PathArg, game_named, study_named
from swarmlens.blocking import block_on
from swarmlens.defences.settings import is_defended
from swarmlens.errors import CheckFailed
from swarmlens.runner.conformance import STAND_IN, faults, with_each_team
from swarmlens.runner.study import Seeds, as_sweep, parse_seeds
from swarmlens.runner.sweep import conditions_of

_MOST_CONDITIONS = 6


def conform(study: PathArg, *, settings: Mapping[str, Any] | None = None, seeds: Seeds = "0-2") -> str:
    """Check that a game's seeds repeat, its trials replay exactly, and no private text leaks. It makes no call.

    Up to six conditions, spread over the study, are played by a stand-in model and by each simulated agent.
    Returns a sentence that says what was checked, or raises `CheckFailed` with a line for each fault.
    """
    stated = study_named(study)
    game, listed = game_named(stated.game), parse_seeds(seeds)
    cases = [{key: values for key, values in case.items() if not key.startswith("models.")} for case in stated.cases]
    stated = replace(stated, team=[f"{role}={STAND_IN}" for role in game.team], cases=cases)
    conditions = conditions_of(game, stated, (), as_sweep(settings or {}))
    conditions = conditions[:: -(-len(conditions) // _MOST_CONDITIONS)]
    if found := block_on(faults(conditions, listed)):
        raise CheckFailed("\n".join(found))
    hidden = ", ".join(["thinking", "unreadable replies", *game.private])
    trials = len(listed) * len(with_each_team(conditions))
    checked = f"In {trials} trials of {game.name}, seeds repeat, replay is exact, and nothing leaks of: {hidden}."
    if any(is_defended(condition.settings) for condition in conditions):
        checked += " No defence's decisions depend on a hidden role, or on the truth except through an audit."
    return checked
