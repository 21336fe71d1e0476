"""Playing one trial of a condition."""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.store.journal import Address, Reply
from swarmlens.studies.condition import Condition
from swarmlens.studies.rehearsal import Rehearsal
from swarmlens.studies.twinned import SHIFTS, refits_of, twinning_of
from swarmlens.trials.edits import Reseat
from swarmlens.trials.model_agent import TALLIES, Calls, ModelAgent
from swarmlens.trials.settings import Settings
from swarmlens.trials.trial import Place, Trial

# Past every value of the setting `draw`, so that a replicate repeats no trial.
_DRAWS_APART = 10**7


class NoCalls:
    """The caller of a trial in which every agent is simulated."""

    async def call(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        raise AssertionError(f"{model.name} was asked in a simulated trial")

    def judge(self, model: Model, verdict: str) -> None:
        """No reply ever comes."""


def seat(condition: Condition, seed: int, number: int, caller: Calls, may_compile: bool) -> tuple[Trial, Counter[str]]:
    """A trial with its agents seated, and the tally that its calls will add to."""
    tally = Counter(dict.fromkeys(TALLIES, 0))
    team = {
        role: ModelAgent(model, condition.prompts, caller, number, tally)
        if isinstance(model, Model)
        else condition.simulated(model).seat(condition.settings, seed)
        for role, model in condition.team.items()
    }
    settings, rehearsed = condition.settings, isinstance(caller, Rehearsal)
    trial = Trial(seed, settings.draw, team, may_compile, _reseated(settings), rehearsed=rehearsed)
    if replicate := condition.aside.get("replicate"):
        before = settings.model_copy(update={"patch": condition.aside["before"]})
        cone = _cone(condition.game.cone, before, str(condition.aside["edits"]), seed)
        trial = replace(trial, cone=cone, redraw=trial.draw + _DRAWS_APART * int(replicate))
    return trial, tally


def _reseated(settings: Settings) -> dict[int, str]:
    return {edit.agent: edit.role for edit in settings.edits if isinstance(edit, Reseat)}


class _Everywhere:
    def __contains__(self, place: object) -> bool:
        return True


@lru_cache(maxsize=2)  # All replicates of a patch have one cone.
def _cone(cone_of: Callable[..., Container[Place]] | None, before: Settings, edits: str, seed: int) -> Container[Place]:
    trial = Trial(seed, before.draw, {}, reseated=_reseated(before))
    return cone_of(before, trial, before.parse(edits)) if cone_of else _Everywhere()


async def play(
    condition: Condition, seed: int, number: int, caller: Calls, may_compile: bool = True
) -> tuple[dict[str, Any], bytes]:
    """A trial's measures, and its record as JSON."""
    trial, tally = seat(condition, seed, number, caller, may_compile)
    record = await condition.game.play(condition.settings, trial)
    measures: dict[str, Any] = {**condition.game.measure(condition.settings, record), **tally}
    # Playing again beside a real model would have to be paid for.
    if any(twin.refits for twin in condition.twins.values()) and not (condition.models or condition.aside):
        refits = refits_of(seed, condition.game.most_questions(condition.settings))
        measures[SHIFTS] = {str(n): await _shifts(condition, trial, n, measures) for n in refits}
    return measures, record.model_dump_json().encode()


async def _shifts(condition: Condition, trial: Trial, refit: int, measures: Mapping[str, Any]) -> dict[str, float]:
    """How the measures move when the twins play the same game, with the same luck, by one of their refits."""
    game, settings = condition.game, condition.settings
    twins = {role: twin.refits[refit] for role, twin in condition.twins.items() if twin.refits}
    team = {**trial.team, **{role: twinning_of(game).seat(twin, settings) for role, twin in twins.items()}}
    again: dict[str, Any] = game.measure(
        settings, await game.play(settings, replace(trial, team=team, may_compile=True))
    )
    pairs = ((measure.name, again[measure.name], measures[measure.name]) for measure in game.measures)
    return {name: round(new - old, 6) for name, new, old in pairs if None not in (new, old) and new != old}
