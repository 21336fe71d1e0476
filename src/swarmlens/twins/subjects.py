"""From a study, a model and folders of games to the subject of a fit or a check."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.model import SAMPLING
from swarmlens.store.database import reading
from swarmlens.store.ledger import COMPLETE
from swarmlens.studies.condition import AnyGame, Condition
from swarmlens.studies.stored import StoredStudy
from swarmlens.studies.study import Study, Sweep
from swarmlens.studies.sweep import conditions_of, spelled_keys
from swarmlens.studies.twinned import twinning_of
from swarmlens.text import quote
from swarmlens.twins.answers import Seen, Subject, fixed_of, identity_of, recorded

MOST_RECORDED = 40_000


def played_by(game: AnyGame, study: Study, model: str, changes: Sweep, sampled: Mapping[str, Any]) -> list[Condition]:
    """A study's conditions, with one model in every role. `sampled` is how that model was recorded, if it was."""
    _check_has_circuits(game)
    defaults: Sweep = {}
    if sampled.get("name") == model and "route" in sampled:
        defaults = {option: [sampled.get(option, "unset")] for option in SAMPLING}
        defaults |= {f"models.{model}.route": [sampled["route"]]} if sampled["route"] != model else {}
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
    """A model that a file names. Files come from anyone, so a program or local model needs the user's own word."""
    if str(identity.get("route")).startswith(("command:", "hf:")):
        raise InputError(
            f"this would start what {where} names on your machine ({quote(identity['route'])}); "
            f"to allow it, add --model {quote(identity['name'])}"
        )
    return str(identity["name"])


def subject_of(conditions: Sequence[Condition], model: Any) -> Subject:
    _check_has_circuits(game := conditions[0].game)
    if any(condition.settings.edits for condition in conditions):
        raise InputError("a twin is fitted without a patch; it can then play with one")
    fixed = [fixed_of(twinning_of(game), condition.settings) for condition in conditions]
    for name in (name for name in fixed[0] if any(other[name] != fixed[0][name] for other in fixed)):
        raise InputError(f"a twin is fitted under one value of {name}, and here there are several; choose with --set")
    return Subject(game, model, list({str(c.settings.identity()): c.settings for c in conditions}.values()))


class Recordings:
    """The games that are stored in some folders, without those that were patched."""

    def __init__(self, studies: Sequence[StoredStudy]) -> None:
        self._games: list[tuple[StoredStudy, str, Condition]] = []
        for study in studies:
            with reading(study.folder) as database:
                restored = ((study, design.id, design.restore(database)) for design in study.designs)
                self._games += [game for game in restored if not game[2].settings.edits]

    def model(self, name: str | None) -> Any:
        """The one model of that name, or with no name the one model. A real one is preferred to a simulated one."""
        found = {str(identity_of(m)): m for _, _, condition in self._games for m in condition.team.values()}.values()
        real: list[Any] = [model for model in found if not isinstance(model, str)]
        named = [model for model in found if identity_of(model)["name"] == name] if name else real or list(found)
        if len(named) > 1 and not name:
            names = ", ".join(dict.fromkeys(identity_of(model)["name"] for model in named))
            raise InputError(f"these folders hold several models ({names}); choose one with --model")
        return named[0] if len(named) == 1 else None

    def conditions(self, model: Any) -> list[Condition]:
        return [c for _, _, c in self._games if identity_of(model) in map(identity_of, c.team.values())]

    def answers(self, subject: Subject, say: Callable[[str], None]) -> list[Seen]:
        """The subject's answers under its fixed settings. Past MOST_RECORDED, each game gives an equal sample.

        Conditions share a call until their games part. It is one answer, however many of them recorded it.
        """
        usable, seen = {}, dict[object, Seen]()
        fixed, own = fixed_of(subject.twinning, subject.settings[0]), self.conditions(subject.model)
        for study, stored_id, condition in (game for game in self._games if game[2] in own):
            if condition.game.name != subject.game.name or fixed_of(subject.twinning, condition.settings) != fixed:
                say(f"Condition {stored_id} is left out, since it differs in game or in {', '.join(fixed)}.")
                continue
            for trial in (trial for trial in study.trials[stored_id] if trial.status == COMPLETE):
                usable[stored_id, trial.seed] = study, condition, trial
        if self._games and not usable:
            raise InputError(
                f"the folders hold no complete game of {identity_of(subject.model)['name']} with these options and "
                f"this {', '.join(fixed)}; --set can match them"
            )
        each = math.ceil(MOST_RECORDED / max(len(usable), 1))
        for study, condition, trial in list(usable.values())[:MOST_RECORDED]:
            for s in recorded(subject, study, condition, [trial], each):
                seen.setdefault((s.seed, s.asked, s.evidence, s.heard, s.post if s.heard else None), s)
        return list(seen.values())
