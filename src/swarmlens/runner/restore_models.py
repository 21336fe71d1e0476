"""Making a stored condition's models callable again. A design holds what they answer by, and not how to reach them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from swarmlens.core.edits import Edit, Reseat
from swarmlens.core.generic_edits import Delegate
from swarmlens.core.validation import validate
from swarmlens.errors import InputError
from swarmlens.models.aliases import alias, is_alias, without_keys
from swarmlens.models.model import SAMPLING, Model
from swarmlens.models.routes import AS_REQUESTED, route_class, route_of
from swarmlens.runner import teams
from swarmlens.runner.condition import Condition, StoredName
from swarmlens.runner.study import Sweep
from swarmlens.runner.sweep import spelled_keys
from swarmlens.store.bills import Bills
from swarmlens.store.database import Database
from swarmlens.store.journal import Journal
from swarmlens.text import quote


class ModelRestorer:
    """`changes` are options of models. One with no model's name is for a patch's new model, or with none, for all.

    A folder can come from anyone. So nothing is sent to an endpoint that only the folder names, and no program or
    local model is started unless its route is among those that the user has `named`.
    """

    def __init__(self, database: Database, condition: Condition, changes: Sweep, named: Sequence[str]) -> None:
        stated = {alias(name): name for name in named}
        team = {
            role: _with(m, {"name": stated.get(alias(m.name), m.name), "route": stated[alias(m.route)]})
            for role, m in condition.team.items()
            if isinstance(m, Model) and alias(m.route) in stated
        }
        self._condition, self._named = replace(condition, team={**condition.team, **team}), named
        self._endpoints = {alias(name): url for name, url in Journal(database).endpoints().items()}
        self._prices = {alias(name): price for name, price in Bills(database).stated().items()}
        self._options: dict[str, Any] = {}
        for key, values in spelled_keys(condition.game, changes).items():
            if key in condition.game.settings.model_fields or len(values) > 1:
                raise InputError(f"{key} cannot be changed or swept here, since the trial is played as it was recorded")
            self._options[key] = values[0]

    def conditions(self, edits: Sequence[Edit]) -> tuple[Condition, dict[str, Model | str]]:
        """Return the condition, and the models that these edits seat."""
        known = {model.name: model for model in self._condition.models}
        reseats = [edit for edit in edits if isinstance(edit, Reseat | Delegate)]
        new = teams.substitutes(self._condition.game, [e for e in reseats if e.to not in known], self._options)
        names = {model.name for model in new.values() if isinstance(model, Model)} - known.keys()
        real = {*known, *names}
        for key in self._options:
            name = teams.model_of(key)
            # A program names its other models only as it runs.
            if not real or (name is not None and name not in real and not self._condition.game.is_program):
                raise InputError(f"{key} has no effect, since {name or 'a real model'} does not play in this trial")
        known = {name: self._revived(model, alone=not names or name == AS_REQUESTED) for name, model in known.items()}
        team = {role: known[m.name] if isinstance(m, Model) else m for role, m in self._condition.team.items()}
        # A simulated agent that plays in this trial takes a new seat with the weights that it has here.
        stored = {str(name): name for name in team.values() if isinstance(name, StoredName)}
        seated = {role: self._reached(m) if isinstance(m, Model) else stored.get(m, m) for role, m in new.items()}
        return replace(self._condition, team=team), seated | {e.role: known[e.to] for e in reseats if e.to in known}

    def _revived(self, model: Model, alone: bool) -> Model:
        if is_alias(model.route):
            raise InputError(
                f"the folder does not hold the whole route of {model.name}; to allow it, add --model ROUTE"
            )
        if model.route.startswith(("command:", "hf:")) and model.route not in self._named:
            route = quote(without_keys(model.route))
            raise InputError(
                f"this would start what the folder names on your machine; to allow it, add --model {route}"
            )
        owners = (model.name, None) if alone else (model.name,)
        mine = {key: value for key, value in self._options.items() if teams.model_of(key) in owners}
        given = {key.removeprefix(f"models.{model.name}."): value for key, value in mine.items()}
        for option in given:
            if option.partition(".")[0] in (*SAMPLING, "route"):
                raise InputError(
                    f"{option} of {model.name} cannot change in a recorded trial; seat a new model with an edit"
                )
        return self._reached(_with(model, given))

    def _reached(self, model: Model) -> Model:
        """Check the endpoint, and add the price that the folder last used where the user states none."""
        if not model.base_url and "base_url" in route_class(model.route).options:
            usual = route_of(model).endpoint
            if (endpoint := self._endpoints.get(alias(model.name), usual)) != usual:
                url = "URL" if is_alias(endpoint) else endpoint
                raise InputError(
                    f"{model.name} was served at {endpoint}; add --base-url {url}, or with several models "
                    f"--set models.{model.name}.base_url={url}"
                )
        return _with(model, {"price": model.price or self._prices.get(alias(model.name))})


def _with(model: Model, options: Mapping[str, Any]) -> Model:
    return validate(Model, model.model_dump(exclude_defaults=True) | dict(options))
