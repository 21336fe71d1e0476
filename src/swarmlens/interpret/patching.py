"""A patch of a recorded trial, and its effect over fresh answers in the patch's causal cone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from swarmlens import stats
from swarmlens.errors import CheckFailed, InputError
from swarmlens.interpret.played import Played
from swarmlens.models.model import Model
from swarmlens.models.parsing import schema_of
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger
from swarmlens.studies.condition import PATCH, Condition
from swarmlens.studies.playing import play, seat
from swarmlens.studies.replay import Recorded
from swarmlens.studies.stored import span
from swarmlens.trials.edits import Edit, spelled
from swarmlens.trials.game import Measure, Row
from swarmlens.trials.validation import validate
from swarmlens.trials.watched import Watched

MAX_REPLICATES = 10_000
_MOST_QUESTIONS_COMPARED = 50_000  # Past this, simulated replicates are quicker than reading every prompt.
Pair = tuple[Row, Row]
"""The measures of one replicate, without the patch and with it."""


@dataclass(frozen=True)
class Patch:
    folder: Path
    origin: Played
    base: Condition
    """The original's condition, with models that can be called."""
    edits: Sequence[Edit]
    seated: Mapping[str, Model | str]
    """The models that the edits bring, by role."""

    @cached_property
    def patched(self) -> Condition:
        """The trial with the edits, and every answer that they leave alone."""
        settings, parent = self.base.settings, self.origin.design.id
        edited = validate(type(settings), {**dict(settings), "patch": spelled([*settings.edits, *self.edits])})
        aside = {"purpose": PATCH, "parent": parent, "before": settings.patch, "edits": spelled(self.edits)}
        return replace(self.base, settings=edited, team={**self.base.team, **self.seated}, aside=aside)

    def arms(self, replicates: int) -> list[Condition]:
        """For each replicate, the unpatched and the patched game, with the same fresh draws inside the cone.

        The original is in neither arm: it was chosen for how it came out, so it is no fair draw.
        """
        return [
            replace(arm, aside={**self.patched.aside, "replicate": number})
            for number in range(1, replicates + 1)
            for arm in (self.base, self.patched)
        ]

    @property
    def calls_models(self) -> bool:
        return bool(self.base.models or self.patched.models)

    @property
    def questions(self) -> int:
        return self.base.game.most_questions(self.base.settings)

    def to_store(self, replicates: int) -> list[Condition]:
        """Simulated replicates cost less to play again than to keep."""
        return self.arms(replicates) if self.calls_models else []

    async def pairs(self, replicates: int) -> list[Pair]:
        """Call this once `to_store` has been played."""
        seed, rows = self.origin.stored.seed, []
        with reading(self.folder) as database:
            ledger, recorded = Ledger(database), Recorded(Journal(database))
            for arm in self.arms(replicates):
                stored = next(ledger.trials(arm.id, seed)) if self.calls_models else None
                rows.append(stored.measures if stored else (await play(arm, seed, 0, recorded))[0])
        return list(zip(rows[::2], rows[1::2], strict=True))

    async def changes_nothing(self) -> bool:
        """Whether the journal shows the same agents being asked the very same, with the same result."""
        if not self.calls_models and self.questions > _MOST_QUESTIONS_COMPARED:
            return False
        with reading(self.folder) as database:
            recorded, seed = Recorded(Journal(database)), self.origin.stored.seed
            measures = None
            try:
                measures = (await play(self.patched, seed, 0, recorded))[0]
            except* CheckFailed:
                pass
            if not measures or any(
                measures[m.name] != self.origin.stored.measures.get(m.name) for m in self.base.game.measures
            ):
                return False
            return await _asked(self.base, seed, recorded) == await _asked(self.patched, seed, recorded)

    def effect(self, measure: Measure, pairs: Sequence[Pair]) -> stats.Estimate | None:
        values = [(plain[measure.name], patched[measure.name]) for plain, patched in pairs]
        gaps = [patched - plain for plain, patched in values if None not in (plain, patched)]
        low, high = span(measure, self.origin.design)
        return measure.gap_interval(gaps, low - high, high - low) if gaps else None


def replicates_for(patch: Patch, wanted: int | None) -> int:
    """By default 10 for real models, and up to 200 for simulated agents, as the game's size allows."""
    if wanted is None:
        return 10 if patch.calls_models else max(10, min(200, 10**8 // max(patch.questions, 1)))
    if type(wanted) is not int or not 0 <= wanted <= MAX_REPLICATES:
        raise InputError(f"replicates must be a whole number from 0 to {MAX_REPLICATES:,}, not {wanted}")
    return wanted


async def _asked(condition: Condition, seed: int, recorded: Recorded) -> Counter[Any]:
    trial = Watched.of(seat(condition, seed, 0, recorded, may_compile=False)[0])
    await condition.game.play(condition.settings, trial)
    team, asked = condition.design({})["team"], Counter[Any]()
    # A question to no agent, such as a lone probe, is no part of the game.
    for role, place, view, answer in (question for question in trial.asked if question.place.agent >= 0):
        request = condition.prompts.request(view, schema_of(type(answer)) if answer else "")
        asked[
            place, str(team[role]), request.system, request.user, *(picture.hash for picture in request.pictures)
        ] += 1
    return asked
