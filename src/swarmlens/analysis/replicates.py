"""The replicates of a patch: how many, and what each arm measured."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from swarmlens.analysis.effects import Pair
from swarmlens.analysis.patch import Patch
from swarmlens.circuits.circuit import Answers
from swarmlens.circuits.cone import Cone
from swarmlens.core.group import Group
from swarmlens.core.results.refits import FEWEST_GAMES, REFITTED
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.runner.condition import PATCH, Condition, Design, Job, Outcome
from swarmlens.runner.playing import refitted
from swarmlens.runner.progress import Progress
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.run_study import RunConfig
from swarmlens.runner.stored import MIXED, current_trials
from swarmlens.runner.trial_queue import PlannedTrial
from swarmlens.runner.twinned import twinning_of
from swarmlens.runner.workers import play_all
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger

MAX_REPLICATES = 10_000
_QUESTIONS_BY_DEFAULT, _QUESTIONS_WORTH_A_BAR = 10**8, 10**7


def replicates_for(patch: Patch, wanted: int | None, patches: int = 1) -> int:
    """By default 10 for real models, and up to 200 for simulated agents, as the size of so many patches allows."""
    if wanted is None:
        affordable = _QUESTIONS_BY_DEFAULT // (patch.questions * patches * (FEWEST_GAMES if patch.has_fit else 1) or 1)
        return 10 if patch.calls_models else max(10, min(200, affordable))
    if type(wanted) is not int or not 0 <= wanted <= MAX_REPLICATES:
        raise InputError(f"replicates must be a whole number from 0 to {MAX_REPLICATES:,}, not {wanted}")
    return wanted


async def pairs_of(patch: Patch, replicates: int, config: RunConfig) -> list[Pair]:
    """Arms with models must have been stored. Simulated ones cost less to play again than to keep."""
    arms, seed = patch.arms(replicates), patch.origin.stored.seed
    if patch.calls_models:
        with reading(patch.folder) as database:
            stored = Ledger(database).designs(PATCH)
            designs = (Design(arm.id, arm.game, stored[arm.id]) for arm in arms)
            rows = [next(current_trials(database, design, seed)).measures for design in designs]
    else:
        measure = partial(_measured, answers_of(patch.origin) if patch.has_fit else None)
        rows = await simulated(measure, arms, seed, len(arms) * patch.questions, config)
    return list(zip(rows[::2], rows[1::2], strict=True))


def interval_note(patch: Patch) -> str:
    """Return the end of a sentence about an effect."""
    if patch.has_fit and patch.calls_models:
        return f". {MIXED}"
    if patch.has_fit:
        return ", with a 95% interval that includes the uncertainty of the twin's fit."
    return ", with a 95% interval."


def answers_of(origin: RecordedTrial) -> Answers | None:
    """Return the recorded answers, or None for a game without a circuit."""
    game = origin.condition.game
    return twinning_of(game).said(origin.record)[0] if game.cone else None


async def _measured(recorded: Answers | None, arm: Condition, group: Group) -> Row:
    return await measure_arm(recorded, int(arm.purpose["replicate"] or 0) - 1, arm, group)


async def measure_arm(recorded: Answers | None, pair: int | None, arm: Condition, group: Group) -> Row:
    """Play one arm of a replicate. If it is one of a row of pairs, a twin's refits play it too."""
    if recorded is not None and isinstance(group.cone, Cone):  # A refit would answer otherwise outside the cone too.
        group = replace(group, cone=group.cone.keeping(recorded))
    row: Row = arm.game.measure(arm.settings, await arm.game.run(arm.settings, group))
    if arm.has_fit and pair is not None:
        row[REFITTED] = await refitted(arm, group, row, pair)
    return row


async def simulated(
    measure: Callable[[Condition, Group], Awaitable[Row]],
    arms: Sequence[Condition],
    seed: int,
    questions: int,
    config: RunConfig,
) -> list[Row]:
    """What `measure` gives in each arm, on every core if that pays. No record is written out."""
    if not arms:
        return []

    async def run(arm: Condition, group: Group) -> Outcome:
        return Outcome(await measure(arm, group), record=None)

    unrecorded = (replace(arm, job=Job(partial(run, arm), arm.settings.most_questions)) for arm in arms)
    jobs = (PlannedTrial(arm, seed, number) for number, arm in enumerate(unrecorded))
    rows, shown = [Row()] * len(arms), config.bar if questions > _QUESTIONS_WORTH_A_BAR else Progress(False).bar
    with shown(len(arms)) as bar:
        async with aclosing(play_all(jobs, [(arms[0], len(arms))], config.workers, config.may_compile)) as batches:
            async for batch in batches:
                for done in batch:
                    rows[done.number] = json.loads(done.measures)
                bar.update(len(batch))
    return rows
