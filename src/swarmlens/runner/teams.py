"""From model names, roles and options to the teams that play."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from swarmlens.circuits.twin import read_twin
from swarmlens.core.edits import Edit, Reseat
from swarmlens.core.generic_edits import Delegate
from swarmlens.core.validation import validate
from swarmlens.errors import InputError
from swarmlens.models.aliases import is_alias
from swarmlens.models.model import Model
from swarmlens.models.routes import AS_REQUESTED, ROUTES, route_class
from swarmlens.runner.condition import SIMULATED, AnyGame
from swarmlens.runner.twinned import TWIN, TwinName
from swarmlens.text import fold, path_of, pick, quote, unknown


def by_role(game: AnyGame, entries: Sequence[str], root: Path = Path()) -> dict[str, list[str]]:
    """Sort entries of the form [ROLE=]MODEL. Several for one role sweep it. A twin's path is relative to `root`."""
    models: dict[str, list[str]] = {}
    for entry in entries:
        role, assigned, name = entry.partition("=")
        if not assigned or ":" in role:
            role, name = next(iter(game.team)), entry
        models.setdefault(pick("role", role.strip(), game.team), []).append(with_twin(name.strip(), root))
    return models


def with_twin(name: str, root: Path) -> str:
    """A name, with its file read if it is a twin's."""
    prefix, _, file = (part.strip() for part in name.partition(":"))
    if fold(prefix) != "twin":
        return name
    if not file:
        raise InputError("write a twin as twin:FILE; `swarmlens twin fit` writes the file")
    return TwinName.of(TWIN + file, read_twin(root / path_of(file)))


def lineups(game: AnyGame, stated: Mapping[str, list[str]]) -> Iterator[dict[str, str]]:
    """Every assignment of one name to each role. A name that is a role means that role's model."""
    choices = {role: stated.get(role, [default]) for role, default in game.team.items()}
    for names in product(*choices.values()):
        yield dict(zip(choices, names, strict=True))


def owner(lineup: Mapping[str, str], role: str) -> str:
    """The role whose entry names the model that `role` gets."""
    for _ in lineup:
        if lineup[role] not in lineup:
            return role
        role = lineup[role]
    raise InputError(f"role {role} is set to follow itself; give it a model")


def seated(
    game: AnyGame, lineup: Mapping[str, str], roles: Sequence[str], options: Mapping[str, Any], chosen: set[str]
) -> dict[str, Model | str]:
    """The model of each of `roles`. Real and simulated agents mix only in roles that the user has `chosen`."""
    declared = {name for name in map(model_of, options) if name}
    for name in declared & lineup.keys():
        raise InputError(f"{quote(name)} is a role, so it cannot also name a model; choose another name under [models]")
    models = {role: resolve(game, lineup[owner(lineup, role)], options, declared) for role in lineup}
    real = [model for model in models.values() if isinstance(model, Model)]
    for role in (owner(lineup, role) for role in roles):
        if real and isinstance(models[role], str) and role not in chosen:
            raise InputError(
                f"{real[0].name} is a real model, but role {role} is left at its simulated default; add "
                f"--model {role}=MODEL, or --model {role}={models[role]} to mix the two on purpose"
            )
    return {role: models[role] for role in roles}


def substitutes(game: AnyGame, edits: Sequence[Edit], options: Mapping[str, Any]) -> dict[str, Model | str]:
    """The models that a patch seats, each in a role of its own."""
    declared = {name for name in map(model_of, options) if name}
    names: dict[str, str] = {}
    for edit in edits:
        if isinstance(edit, Delegate) and names.get(edit.role, edit.to) != edit.to:
            raise InputError(f"{edit}: one patch can give an agent's answers to only one other model")
        if isinstance(edit, Reseat | Delegate):
            names[edit.role] = edit.to
    return {role: resolve(game, name, options, declared) for role, name in names.items()}


def resolve(game: AnyGame, name: str, options: Mapping[str, Any], declared: set[str]) -> Model | str:
    """A language model with its options, or the name of a simulated agent. `options` has dotted keys."""
    own = {key.removeprefix(f"models.{name}."): v for key, v in options.items() if model_of(key) == name}
    route = str(own.pop("route", name))
    if is_alias(route):
        raise InputError(
            f"{quote(route)} is an alias, which cannot be called; give the whole route, as it was first typed"
        )
    prefix, _, served = route.partition(":")
    simulated = [SIMULATED + preset for preset in game.simulated]
    if fold(prefix) == "sim" and served and name not in declared:
        return pick("model", route, simulated)
    if fold(prefix) == "sim" or name.startswith(SIMULATED):
        raise InputError(f"model {quote(name)}: write a simulated agent as {simulated[0]}, with no [models] entry")
    if fold(prefix) == "twin":
        if name in declared:
            raise InputError(f"model {quote(name)}: write a twin as twin:FILE, with no [models] entry")
        return name if isinstance(name, TwinName) else with_twin(name, Path())
    is_routed = fold(prefix) in ROUTES or (game.is_program and route == AS_REQUESTED)
    if not is_routed or not served.strip():
        if name in declared and route == name:
            raise InputError(f'model {quote(name)} needs a route, such as route = "openai:{name}"')
        routed = [f"{known}:{served.strip() or 'NAME'}" for known in ROUTES] if ":" in route else [f"openai:{route}"]
        raise unknown("model", route, [*routed, *simulated, *sorted(declared - {name})])
    spelled = f"{fold(prefix)}:{served.strip()}"
    stated: dict[str, Any] = route_class(spelled).defaults(spelled, game.token_cap)
    # A study that restates the game's token cap leaves it a default, which a route with no cap may decline.
    shared = [(k, v) for k, v in options.items() if not model_of(k) and (k, v) != ("max_tokens", game.token_cap)]
    applied = [*shared, *own.items()]
    # A model's own option beats one for all models, and one field of `extra` beats a whole table.
    for key, value in sorted(applied, key=lambda option: option[0].startswith("extra.")):
        _apply(stated, key, value)
    return validate(Model, {**stated, "name": spelled if route == name else name, "route": spelled})


def _apply(stated: dict[str, Any], key: str, value: Any) -> None:
    # "none" is a real level of reasoning effort, so only "unset" unsets that.
    words = ("", "unset") if key == "reasoning_effort" or key.startswith("extra.") else ("", "unset", "none", "null")
    unset = value is None or (isinstance(value, str) and value.lower() in words)
    if key.startswith("extra") and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if key.startswith("extra."):
        value = stated.get("extra", {}) | {key.removeprefix("extra."): value}
        if unset:
            del value[key.removeprefix("extra.")]
        stated["extra"] = value
    elif unset:
        stated.pop(key, None)
    elif key == "extra" and not isinstance(value, dict):
        raise InputError("extra must be a table of request fields; on the command line, write --set extra.FIELD=VALUE")
    elif key == "extra":
        stated[key] = stated.get(key, {}) | value
    else:
        stated[key] = value


def model_of(key: str) -> str | None:
    """The NAME of a key `models.NAME.OPTION`. A name can itself hold dots."""
    if not key.startswith("models."):
        return None
    name, extra, _ = key.removeprefix("models.").partition(".extra.")
    return name if extra else name.rpartition(".")[0]
