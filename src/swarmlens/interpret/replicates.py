"""The replicates of a patch: how many, what each arm measured, and the effect."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from swarmlens import stats
from swarmlens.errors import InputError
from swarmlens.interpret.patching import Patch
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger
from swarmlens.studies.condition import Condition
from swarmlens.studies.crew import play_all
from swarmlens.studies.progress import Progress
from swarmlens.studies.runner import Manner
from swarmlens.studies.stock import Job
from swarmlens.studies.stored import span
from swarmlens.trials.game import Measure, Row
from swarmlens.trials.trial import Trial

MAX_REPLICATES = 10_000
_QUESTIONS_BY_DEFAULT, _QUESTIONS_WORTH_A_BAR = 10**8, 10**7
Pair = tuple[Row, Row]
"""The measures of one replicate, without the patch and with it."""


def replicates_for(patch: Patch, wanted: int | None, patches: int = 1) -> int:
    """By default 10 for real models, and up to 200 for simulated agents, as the size of so many patches allows."""
    if wanted is None:
        affordable = _QUESTIONS_BY_DEFAULT // (patch.questions * patches or 1)
        return 10 if patch.calls_models else max(10, min(200, affordable))
    if type(wanted) is not int or not 0 <= wanted <= MAX_REPLICATES:
        raise InputError(f"replicates must be a whole number from 0 to {MAX_REPLICATES:,}, not {wanted}")
    return wanted


async def pairs_of(patch: Patch, replicates: int, manner: Manner) -> list[Pair]:
    """Arms with models must have been stored. Simulated ones cost less to play again than to keep."""
    game, arms, seed = patch.base.game, patch.arms(replicates), patch.origin.stored.seed

    async def measure(settings: Any, trial: Trial) -> Row:
        return game.measure(settings, await game.play(settings, trial))

    if patch.calls_models:
        with reading(patch.folder) as database:
            rows = [next(Ledger(database).trials(arm.id, seed)).measures for arm in arms]
    else:
        rows = await simulated(measure, arms, seed, len(arms) * patch.questions, manner)
    return list(zip(rows[::2], rows[1::2], strict=True))


class _Unrecorded(BaseModel):
    row: Row = Field(exclude=True)


async def simulated(
    measure: Callable[[Any, Trial], Awaitable[Row]],
    arms: Sequence[Condition],
    seed: int,
    questions: int,
    manner: Manner,
) -> list[Row]:
    """What `measure` gives in each arm, on every core if that pays. No record is written out."""
    if not arms:
        return []

    async def play(settings: Any, trial: Trial) -> _Unrecorded:
        return _Unrecorded(row=await measure(settings, trial))

    game = replace(arms[0].game, play=play, record=_Unrecorded, measure=lambda settings, record: record.row)
    jobs = (Job(replace(arm, game=game), seed, number) for number, arm in enumerate(arms))
    rows, shown = [Row()] * len(arms), manner.bar if questions > _QUESTIONS_WORTH_A_BAR else Progress(False).bar
    with shown(len(arms)) as bar:
        async with aclosing(play_all(jobs, [(arms[0], len(arms))], manner.workers, manner.may_compile)) as batches:
            async for batch in batches:
                for done in batch:
                    rows[done.number] = json.loads(done.measures)
                bar.update(len(batch))
    return rows


def complete(measure: Measure, pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """A measure's values in the replicates in which both arms have one."""
    values = ((plain[measure.name], patched[measure.name]) for plain, patched in pairs)
    return [pair for pair in values if None not in pair]


def effect_of(patch: Patch, measure: Measure, pairs: Sequence[Pair]) -> stats.Estimate | None:
    gaps = [patched - plain for plain, patched in complete(measure, pairs)]
    low, high = span(measure, patch.origin.design)
    return measure.gap_interval(gaps, low - high, high - low) if gaps else None
