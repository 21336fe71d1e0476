"""A patch of a recorded trial: the trial with the edits, its replicates' arms, and whether it changes anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from swarmlens.analysis.contrast import said, spoken
from swarmlens.core.edits import Edit, spelled
from swarmlens.core.generic_edits import overrules_fresh_answers
from swarmlens.core.questions import Handler, Place, Question, Response
from swarmlens.core.validation import validate
from swarmlens.errors import CheckFailed
from swarmlens.models.model import Model
from swarmlens.runner.condition import PATCH, Condition
from swarmlens.runner.playing import seat
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.replay import ReplayClient
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal

_MOST_QUESTIONS_COMPARED = 50_000  # Past this, simulated replicates are quicker than reading every prompt.


@dataclass(frozen=True)
class Patch:
    folder: Path
    origin: RecordedTrial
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
        purpose = {"purpose": PATCH, "parent": parent, "before": settings.patch, "edits": spelled(self.edits)}
        return replace(self.base, settings=edited, team={**self.base.team, **self.seated}, purpose=purpose)

    def arms(self, replicates: int) -> list[Condition]:
        """For each replicate, the unpatched and the patched game, with the same fresh draws inside the cone.

        The original is in neither arm: it was chosen for how it came out, so it is no fair draw.
        """
        return [
            replace(arm, purpose={**self.patched.purpose, "replicate": number})
            for number in range(1, replicates + 1)
            for arm in (self.base, self.patched)
        ]

    @property
    def calls_models(self) -> bool:
        return bool(self.base.models or self.patched.models)

    @property
    def has_fit(self) -> bool:
        return self.base.has_fit or self.patched.has_fit

    @property
    def twin_answers(self) -> tuple[int, ...]:
        return self.base.twin_answers + self.patched.twin_answers

    @property
    def questions(self) -> int:
        return self.base.settings.most_questions()

    async def changes_nothing(self) -> bool:
        """Whether the journal shows the same agents being shown the very same, with the same answers and result."""
        if self.base.game.is_program:
            return False  # Finding out would run it again.
        if overrules_fresh_answers(self.edits):
            return False
        if not self.calls_models and self.questions > _MOST_QUESTIONS_COMPARED:
            return False
        with reading(self.folder) as database:
            recorded, seed, origin = ReplayClient(Journal(database)), self.origin.stored.seed, self.origin
            same, game, settings = False, self.patched.game, self.patched.settings
            try:
                # Answers are compared first, since simulated agents give them far sooner than they are shown views.
                group, _ = seat(self.patched, seed, 0, recorded, may_compile=True)
                patched = replace(origin, condition=self.patched, group=group, record=await game.run(settings, group))
                same = _measured(patched) == _measured(origin) and (
                    game.trace is None or _told(patched) == _told(origin)
                )
            except* CheckFailed:
                pass
            return same and await _shown(self.patched, seed, recorded) == await _shown(self.base, seed, recorded)


def _measured(played: RecordedTrial) -> list[object]:
    game = played.condition.game
    measures = game.measure(played.condition.settings, played.record)
    return [measures[measure.name] for measure in game.measures]


def _told(played: RecordedTrial) -> list[object]:
    return list(map(said, spoken(played.trace)))


async def _shown(condition: Condition, seed: int, recorded: ReplayClient) -> dict[Place, object]:
    """Return who is shown what at each place, and what comes of it."""
    team, shown = condition.design({})["team"], dict[Place, object]()
    group, _ = seat(condition, seed, 0, recorded, may_compile=False)

    async def watch(question: Question, handler: Handler) -> Response:
        response = await handler(question)
        asked = response.question
        role = group.reseated.get(asked.place.agent, asked.role)
        seen: object = asked.view.variables()  # A simulated agent can read what no template prints.
        if asked.origin == "agent" and isinstance(condition.team[role], Model):
            seen = [message.hash for message in condition.prompts.request(asked.view).messages]
        if question.place.agent >= 0:  # A question to no agent, such as a lone probe, is no part of the game.
            shown[question.place] = team.get(role), seen, asked.draw, asked.instructions, response.delivered
        return response

    await condition.game.run(condition.settings, replace(group, interceptors=(watch,)))
    return shown
