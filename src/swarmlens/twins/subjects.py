"""From a study and a model to the subject of a fit or a check."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.aliases import alias, is_alias
from swarmlens.models.model import SAMPLING
from swarmlens.runner.condition import AnyGame, Condition
from swarmlens.runner.study import Study, Sweep
from swarmlens.runner.sweep import conditions_of, spelled_keys
from swarmlens.runner.twinned import twinning_of
from swarmlens.text import quote
from swarmlens.twins.answers import Subject, fixed_of, identity_of


def played_by(game: AnyGame, study: Study, model: str, changes: Sweep, sampled: Mapping[str, Any]) -> list[Condition]:
    """Return a study's conditions with one model in every role. `sampled` is how it was recorded, if it was."""
    _check_has_circuits(game)
    defaults: Sweep = {}
    if "route" in sampled and alias(model) in (alias(sampled["name"]), alias(sampled["route"])):
        defaults = {option: [sampled.get(option, "unset")] for option in SAMPLING}
        if sampled["route"] != sampled["name"]:
            # A file has only an alias for a command or a path, so the user may give the route in place of the name.
            route = sampled["route"] if model == sampled["name"] else model
            model = sampled["name"]
            defaults[f"models.{model}.route"] = [route]
    first = next(iter(game.team))
    alone = replace(game, team=dict.fromkeys(game.team, first))
    defaults = {key: values for key, values in defaults.items() if key not in spelled_keys(game, changes)}
    conditions = conditions_of(alone, replace(study, team=[]), [model], defaults | changes)
    if len({str(identity_of(model)) for condition in conditions for model in condition.team.values()}) > 1:
        raise InputError("a twin is of one model, so its options cannot be swept and no other can have a seat")
    return [replace(condition, game=game) for condition in conditions]


def _check_has_circuits(game: AnyGame) -> None:
    if (twinning := twinning_of(game)).game != game.name:
        raise InputError(f"a twin is fitted and checked in the game {twinning.game}, and can then play {game.name}")


def named_by(identity: Mapping[str, Any], where: str) -> str:
    """Return the model that a file names. Files come from anyone, so a program or local model needs consent."""
    if is_alias(route := str(identity.get("route"))):
        raise InputError(f"{where} does not hold the whole route of {quote(route)}; to allow it, add --model ROUTE")
    if route.startswith(("command:", "hf:")):
        raise InputError(
            f"this would start what {where} names on your machine ({quote(route)}); "
            f"to allow it, add --model {quote(identity['name'])}"
        )
    return str(identity["name"])


def subject_of(conditions: Sequence[Condition], model: Any) -> Subject:
    _check_has_circuits(game := conditions[0].game)
    if any(condition.settings.edits for condition in conditions):
        raise InputError("a twin is fitted without a patch; it can then play with one")
    fixed = [fixed_of(twinning_of(game), condition.settings) for condition in conditions]
    for name, value in fixed[0].items():
        if any(other[name] != value for other in fixed):
            raise InputError(
                f"a twin is fitted under one value of {name}, and here there are several; choose with --set"
            )
    return Subject(game, model, list({str(c.settings.identity()): c.settings for c in conditions}.values()))
