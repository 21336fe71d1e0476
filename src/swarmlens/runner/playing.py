"""Playing one trial of a condition."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from swarmlens.blocking import block_on
from swarmlens.core.cones import LaterCone
from swarmlens.core.edits import Reseat
from swarmlens.core.group import Group
from swarmlens.core.model_agent import TALLIES, Client, ModelAgent
from swarmlens.core.questions import Place
from swarmlens.core.results.refits import REFITTED, refits_of
from swarmlens.core.results.samples import Row
from swarmlens.core.settings import Settings
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.runner.condition import Condition, Job, Outcome
from swarmlens.runner.dry_run import DryRunClient
from swarmlens.runner.twinned import twinning_of
from swarmlens.store.journal import Address, Reply

# Past every value of the setting `draw`, so that a replicate repeats no trial.
_DRAWS_APART = 10**7
_QUESTIONS_HELD = 10**6


class NoClient:
    """The caller of a trial in which every agent is simulated."""

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        raise AssertionError(f"{model.name} was asked in a simulated trial")

    def judge(self, model: Model, verdict: str) -> None:
        """No reply ever comes."""


def seat(condition: Condition, seed: int, number: int, client: Client, may_compile: bool) -> tuple[Group, Counter[str]]:
    """A trial with its agents seated, and the tally that its calls will add to."""
    tally = Counter(dict.fromkeys(TALLIES, 0))
    team = {
        role: ModelAgent(model, condition.prompts, client, number, tally)
        if isinstance(model, Model)
        else condition.simulated(model).seat(condition.settings, seed)
        for role, model in condition.team.items()
    }
    settings, is_dry_run = condition.settings, isinstance(client, DryRunClient)
    group = Group(seed, settings.draw, team, may_compile, _reseated(settings), is_dry_run=is_dry_run)
    if replicate := condition.purpose.get("replicate"):
        before = settings.model_copy(update={"patch": condition.purpose["before"]})
        cone = _cone(condition.game.cone, before, str(condition.purpose["edits"]), seed)
        group = replace(group, cone=cone, redraw=group.draw + _DRAWS_APART * int(replicate))
    return group, tally


def _reseated(settings: Settings) -> dict[int, str]:
    return {edit.agent: edit.role for edit in settings.edits if isinstance(edit, Reseat)}


@lru_cache(maxsize=2)  # All replicates of a patch have one cone.
def _cone(cone_of: Callable[..., Container[Place]] | None, before: Settings, edits: str, seed: int) -> Container[Place]:
    if cone_of is None:
        return LaterCone([edit.target() for edit in before.parse(edits)])
    return cone_of(before, Group(seed, before.draw, reseated=_reseated(before)), before.parse(edits))


def job_of(condition: Condition) -> Job:
    """Return what a condition does for each seed, which is to play its game unless it says otherwise."""
    settings = condition.settings
    return condition.job or Job(partial(_play_game, condition), settings.most_questions, settings.seeds_alike)


async def _play_game(condition: Condition, group: Group) -> Outcome:
    record = await condition.game.run(condition.settings, group)
    measures: Row = condition.game.measure(condition.settings, record)
    # Playing again beside a real model would have to be paid for.
    if condition.has_fit and not (condition.models or condition.purpose):
        measures[REFITTED] = await refitted(condition, group, measures, group.seed)
    return Outcome(measures, record)


async def play(
    condition: Condition, seed: int, number: int, client: Client, may_compile: bool = True, is_replay: bool = False
) -> tuple[dict[str, Any], bytes]:
    """Do a condition's job for one seed. Return its measures with the tally of its calls, and its record as JSON."""
    group, tally = seat(condition, seed, number, client, may_compile)
    measures, record = await job_of(condition).run(replace(group, is_replay=True) if is_replay else group)
    return {**measures, **tally}, b"" if record is None else record.model_dump_json().encode()


def by_refit(condition: Condition, group: Group, refit: int) -> Group:
    """The same game with the same luck, in which each twin answers by one of its refits."""
    twins = {role: twin.refits[refit] for role, twin in condition.twins.items() if twin.refits}
    seats = {role: twinning_of(condition.game).seat(twin, condition.settings) for role, twin in twins.items()}
    return replace(group, team={**group.team, **seats}, may_compile=True)


async def refitted(condition: Condition, group: Group, measures: Row, number: int) -> dict[str, Row]:
    """For each refit that plays the seed or replicate of this number, the measures that differ from these."""
    game, settings, changes = condition.game, condition.settings, {}
    for refit in refits_of(number, settings.most_questions()):
        again = game.measure(settings, await game.run(settings, by_refit(condition, group, refit)))
        changes[str(refit)] = {name: value for name, value in again.items() if value != measures[name]}
    return changes


def refit_records(condition: Condition, seeds: Sequence[int], refit: int) -> Iterator[tuple[int, Any]]:
    """Each seed with the record of a refit's game. These are not stored, since they would fill most of a folder."""

    async def played(some: Sequence[int]) -> list[tuple[int, Any]]:
        trials = (by_refit(condition, seat(condition, seed, 0, NoClient(), True)[0], refit) for seed in some)
        return [(trial.seed, await condition.game.run(condition.settings, trial)) for trial in trials]

    step = 1 + _QUESTIONS_HELD // (condition.settings.most_questions() + 1_000)
    for start in range(0, len(seeds), step):
        yield from block_on(played(seeds[start : start + step]))
