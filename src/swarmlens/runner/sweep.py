"""From a study and a user's changes to the list of conditions. Every mistake is found here, before any call."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import Any

from swarmlens.core.settings import Settings, Source
from swarmlens.core.validation import validate
from swarmlens.defences.playing import check_playable
from swarmlens.defences.settings import MONITOR
from swarmlens.errors import InputError
from swarmlens.models.model import SAMPLING, Model
from swarmlens.models.routes import AS_REQUESTED
from swarmlens.runner import teams
from swarmlens.runner.condition import SIMULATED, AnyGame, Condition
from swarmlens.runner.study import Study, Sweep
from swarmlens.text import fold, pick, quote

MAX_CONDITIONS = 10_000
_OPTIONS = [option for option in Model.model_fields if option not in ("name", "route")]


def conditions_of(game: AnyGame, study: Study, team: Sequence[str], changes: Sweep) -> list[Condition]:
    """List every distinct condition. `team` and `changes` come from the command line, and override the study."""
    changes = spelled_keys(game, changes)
    cases = [_changed(spelled_keys(game, case), changes) for case in study.cases]
    in_study, given = teams.by_role(game, study.team, study.root), teams.by_role(game, team)
    stated = in_study | given
    size = math.prod(map(len, stated.values())) * sum(math.prod(map(len, case.values())) for case in cases)
    if size > MAX_CONDITIONS:
        raise InputError(f"the sweep has too many conditions; the limit is {MAX_CONDITIONS:,}")

    # A study that is all simulated is a keyless demonstration, so its models count as defaults, not as choices.
    demonstration = all(name.startswith(SIMULATED) or name in game.team for name in chain(*in_study.values()))
    chosen = set(given if given and demonstration else stated)
    reader = _SettingsReader(game, study.root, changes)
    conditions: dict[str, Condition] = {}
    playing: set[str] = set()
    access: dict[str, object] = {}
    for lineup, case in product(teams.lineups(game, stated), cases):
        for point in product(*case.values()):
            values = dict(zip(case, point, strict=True))
            options = {key: values.pop(key) for key in case if key not in game.settings.model_fields}
            settings = reader.settings(values)
            seated = teams.seated(game, lineup, game.roles(settings), options, chosen)
            condition = Condition(game, settings, seated | teams.substitutes(game, settings.edits, options))
            conditions.setdefault(condition.id, condition)
            _check_team(condition, access)
            playing |= {teams.owner(lineup, role) for role in seated}
    reader.check_all_had_effect()
    if unseated := given.keys() - playing:
        role = min(unseated)
        raise InputError(
            f"{given[role][0]} would never play, since role {role} has no seat with these settings; "
            f"`swarmlens studies {game.name}` lists them"
        )
    found = list(conditions.values())
    real = sorted({model.name for condition in found for model in condition.models})
    _check_changes_apply(changes.keys() - game.settings.model_fields.keys(), real)
    _check_declared_models({key for case in cases for key in case}, real, bool(in_study), bool(given))
    _try_prompts(found)
    return found


class _SettingsReader:
    """Makes the settings of each point of a sweep. Each file is read once: from `root`, unless `changes` names it."""

    def __init__(self, game: AnyGame, root: Path, changes: Sweep) -> None:
        @cache
        def read(settings: type[Settings], setting: str, name: str) -> Source:
            return settings.read(setting, name, Path() if setting in changes else root)

        self._kind: type[Settings] = game.settings
        self._read = read
        self._used: set[str] = set()
        self._idle: dict[str, str] = {}

    def settings(self, values: dict[str, Any]) -> Settings:
        """Reset each setting with no effect here, so that it neither labels a row nor repeats a condition."""
        settings = validate(self._kind, values, self._read)
        wasted = {name: why for name, why in settings.idle().items() if name in settings.identity()}
        self._idle |= wasted
        self._used |= settings.identity().keys() - wasted.keys()
        if wasted:
            return validate(self._kind, {k: v for k, v in values.items() if k not in wasted}, self._read)
        return settings

    def check_all_had_effect(self) -> None:
        if unused := self._idle.keys() - self._used:
            name = min(unused)
            raise InputError(f"{name} would have no effect, since it applies only to {self._idle[name]}")


def _check_team(condition: Condition, access: dict[str, object]) -> None:
    """Check that a team can play, and that each model is reached as `access` has it from the sweep so far."""
    _ = condition.extrapolation  # Refuses a twin that cannot play.
    simulated = [role for role, model in condition.team.items() if not isinstance(model, Model)]
    check_playable(condition.game, condition.settings, simulated)
    if getattr(condition.team.get(MONITOR), "route", None) == AS_REQUESTED:
        raise InputError(f"a program's monitor needs a model; add --model {MONITOR}=MODEL")
    for model in condition.models:
        reached = model.model_dump(exclude=set(SAMPLING))
        if access.setdefault(model.name, reached) != reached:
            raise InputError(f"{model.name} is reached in two ways; give each its own name under [models.NAME]")


def spelled_keys(game: AnyGame, sweep: Sweep) -> Sweep:
    """Return the sweep with every key checked and in its own spelling."""
    spelled: Sweep = {}
    for key, values in sweep.items():
        if fold(key) in ("model", "seeds", "seed", "game"):
            raise InputError(f"{key} is not a setting; use --model or --seeds, or put it above [settings] in the file")
        if (model := teams.model_of(key)) == "":
            raise InputError(f"setting {quote(key)} must have the form models.NAME.OPTION")
        prefix = f"models.{model}." if model else ""
        name = key.removeprefix(prefix)
        if not name.startswith("extra."):
            name = pick("setting", name, [*_OPTIONS, "route"] if model else [*game.settings.model_fields, *_OPTIONS])
        if name == "price" and values != ["unset"]:  # Its numbers are one value, not a sweep.
            values = [[number for value in values for number in str(value).split(",")]]
        if name in _OPTIONS and name not in SAMPLING and len(values) > 1:
            raise InputError(f"{name} cannot be swept; give each deployment its own name under [models.NAME]")
        if prefix + name in spelled:
            raise InputError(f"setting {prefix + name} is given twice")
        spelled[prefix + name] = values
    return spelled


def _changed(case: Sweep, changes: Sweep) -> Sweep:
    """Apply changes. An option given for all models replaces what the study said of it for each."""
    models = {key: teams.model_of(key) for key in case}
    several = len({*models.values()} - {None}) > 1
    if several and "base_url" in changes and any(key.endswith(".base_url") for key in case):
        raise InputError("the study's models have their own endpoints; change one with --set models.NAME.base_url=URL")
    return {k: v for k, v in case.items() if k.removeprefix(f"models.{models[k]}.") not in changes} | changes


def _check_changes_apply(options: set[str], playing: list[str]) -> None:
    for key in sorted(options):
        if not playing:
            raise InputError(f"{key} applies to real models, and every seat is simulated; add --model openai:NAME")
        if teams.model_of(key) not in (None, *playing):
            raise InputError(f"{key} names a model that does not play; the models are {', '.join(playing)}")


def _check_declared_models(keys: set[str], playing: list[str], has_team: bool, replaced: bool) -> None:
    """Allow spare models, but not one with no route, which is a mistyped name, nor a study that names no team."""
    for name in sorted({name for name in map(teams.model_of, keys) if name} - set(playing)):
        routed = f"models.{name}.route" in keys or (replaced and ":" in name)
        if not routed or not (has_team or replaced):
            raise InputError(
                f'[models] has {quote(name)}, which does not play; add model = "{name}", or correct its name'
            )


def _try_prompts(conditions: list[Condition]) -> None:
    for condition in conditions:
        if condition.models or condition.settings.prompts.name != "default":
            for view in condition.game.sample_views(condition.settings):
                condition.prompts.request(view)
                condition.prompts.retry(view, problem="it was a dry run")
