"""A model's answers in stored games, from which a twin learns at no cost."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.aliases import alias
from swarmlens.runner.condition import Condition
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.ledger import COMPLETE
from swarmlens.twins.answers import Seen, Subject, fixed_of, identity_of, recorded

MOST_RECORDED = 40_000


class Recordings:
    """The games that are stored in some folders, without those that were patched."""

    def __init__(self, studies: Sequence[StoredStudy]) -> None:
        games = ((study, design.id, study.condition(design)) for study in studies for design in study.designs)
        self._games = [game for game in games if not game[2].settings.edits]

    def model(self, name: str | None) -> Any:
        """Find the one model of that name, or with no name the one model. A real one goes before a simulated one."""
        found = {str(identity_of(m)): m for _, _, condition in self._games for m in condition.team.values()}.values()
        real: list[Any] = [model for model in found if not isinstance(model, str)]
        named = [model for model in found if alias(identity_of(model)["name"]) == alias(name or "")]
        if not name:
            named = real or list(found)
        if len(named) > 1 and not name:
            names = ", ".join(dict.fromkeys(identity_of(model)["name"] for model in named))
            raise InputError(f"these folders hold several models ({names}); choose one with --model")
        return named[0] if len(named) == 1 else None

    def conditions(self, model: Any) -> list[Condition]:
        return [c for _, _, c in self._games if identity_of(model) in map(identity_of, c.team.values())]

    def answers(self, subject: Subject, say: Callable[[str], None]) -> list[Seen]:
        """Read the subject's answers under its fixed settings. Past MOST_RECORDED, each game gives an equal sample.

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
