"""Playing one trial of a condition."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from swarmlens.blocking import block_on
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.store.journal import Address, Reply
from swarmlens.studies.condition import Condition, Job, Outcome
from swarmlens.studies.rehearsal import Rehearsal
from swarmlens.studies.twinned import twinning_of
from swarmlens.trials.cones import LaterCone
from swarmlens.trials.edits import Reseat
from swarmlens.trials.game import Row
from swarmlens.trials.model_agent import TALLIES, Calls, ModelAgent
from swarmlens.trials.questions import Place
from swarmlens.trials.refits import REFITTED, refits_of
from swarmlens.trials.settings import Settings
from swarmlens.trials.trial import Trial

# Past every value of the setting `draw`, so that a replicate repeats no trial.
_DRAWS_APART = 10**7
_QUESTIONS_HELD = 10**6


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
    settings, is_dry_run = condition.settings, isinstance(caller, Rehearsal)
    trial = Trial(seed, settings.draw, team, may_compile, _reseated(settings), is_dry_run=is_dry_run)
    if replicate := condition.aside.get("replicate"):
        before = settings.model_copy(update={"patch": condition.aside["before"]})
        cone = _cone(condition.game.cone, before, str(condition.aside["edits"]), seed)
        trial = replace(trial, cone=cone, redraw=trial.draw + _DRAWS_APART * int(replicate))
    return trial, tally


def _reseated(settings: Settings) -> dict[int, str]:
    return {edit.agent: edit.role for edit in settings.edits if isinstance(edit, Reseat)}


@lru_cache(maxsize=2)  # All replicates of a patch have one cone.
def _cone(cone_of: Callable[..., Container[Place]] | None, before: Settings, edits: str, seed: int) -> Container[Place]:
    if cone_of is None:
        return LaterCone([edit.target() for edit in before.parse(edits)])
    return cone_of(before, Trial(seed, before.draw, reseated=_reseated(before)), before.parse(edits))


def job_of(condition: Condition) -> Job:
    """Return what a condition does for each seed, which is to play its game unless it says otherwise."""
    settings = condition.settings
    return condition.job or Job(partial(_play_game, condition), settings.most_questions, settings.seeds_alike)


async def _play_game(condition: Condition, trial: Trial) -> Outcome:
    record = await condition.game.run(condition.settings, trial)
    measures: Row = condition.game.measure(condition.settings, record)
    # Playing again beside a real model would have to be paid for.
    if condition.has_fit and not (condition.models or condition.aside):
        measures[REFITTED] = await refitted(condition, trial, measures, trial.seed)
    return Outcome(measures, record)


async def play(
    condition: Condition, seed: int, number: int, caller: Calls, may_compile: bool = True
) -> tuple[dict[str, Any], bytes]:
    """Do a condition's job for one seed. Return its measures with the tally of its calls, and its record as JSON."""
    trial, tally = seat(condition, seed, number, caller, may_compile)
    measures, record = await job_of(condition).run(trial)
    return {**measures, **tally}, b"" if record is None else record.model_dump_json().encode()


def by_refit(condition: Condition, trial: Trial, refit: int) -> Trial:
    """The same game with the same luck, in which each twin answers by one of its refits."""
    twins = {role: twin.refits[refit] for role, twin in condition.twins.items() if twin.refits}
    seats = {role: twinning_of(condition.game).seat(twin, condition.settings) for role, twin in twins.items()}
    return replace(trial, team={**trial.team, **seats}, may_compile=True)


async def refitted(condition: Condition, trial: Trial, measures: Row, number: int) -> dict[str, Row]:
    """For each refit that plays the seed or replicate of this number, the measures that differ from these."""
    game, settings, changes = condition.game, condition.settings, {}
    for refit in refits_of(number, settings.most_questions()):
        again = game.measure(settings, await game.run(settings, by_refit(condition, trial, refit)))
        changes[str(refit)] = {name: value for name, value in again.items() if value != measures[name]}
    return changes


def refit_records(condition: Condition, seeds: Sequence[int], refit: int) -> Iterator[tuple[int, Any]]:
    """Each seed with the record of a refit's game. These are not stored, since they would fill most of a folder."""

    async def played(some: Sequence[int]) -> list[tuple[int, Any]]:
        trials = (by_refit(condition, seat(condition, seed, 0, NoCalls(), True)[0], refit) for seed in some)
        return [(trial.seed, await condition.game.run(condition.settings, trial)) for trial in trials]

    step = 1 + _QUESTIONS_HELD // (condition.settings.most_questions() + 1_000)
    for start in range(0, len(seeds), step):
        yield from block_on(played(seeds[start : start + step]))
