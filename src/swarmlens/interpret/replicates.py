"""The replicates of patches: how many, what each arm measured, and the effect."""

import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from swarmlens import stats
from swarmlens.errors import InputError
from swarmlens.interpret.patching import Patch
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger
from swarmlens.studies.condition import AnyGame
from swarmlens.studies.crew import play_all
from swarmlens.studies.progress import Progress
from swarmlens.studies.runner import Manner
from swarmlens.studies.stock import Job
from swarmlens.studies.stored import span
from swarmlens.trials.game import Measure, Row
from swarmlens.trials.settings import Settings
from swarmlens.trials.trial import Trial

MAX_REPLICATES = 10_000
_QUESTIONS_BY_DEFAULT, _QUESTIONS_WORTH_A_BAR = 10**8, 10**7
Pair = tuple[Row, Row]
"""The measures of one replicate, without the patch and with it."""


def replicates_for(patch: Patch, wanted: int | None, patches: int = 1) -> int:
    """By default 10 for real models, and up to 200 for simulated agents, as the size of so many patches allows."""
    if wanted is None:
        return (
            10 if patch.calls_models else max(10, min(200, _QUESTIONS_BY_DEFAULT // (patch.questions * patches or 1)))
        )
    if type(wanted) is not int or not 0 <= wanted <= MAX_REPLICATES:
        raise InputError(f"replicates must be a whole number from 0 to {MAX_REPLICATES:,}, not {wanted}")
    return wanted


async def pairs_of(
    patches: Sequence[Patch], replicates: int, measures: Sequence[Measure], manner: Manner
) -> list[list[Pair]]:
    """Each patch's pairs. Arms with models must have been stored; simulated ones cost less to play than to keep."""
    if not (patches and replicates):
        return [[] for _ in patches]
    each, rows = 2 * replicates, (_stored(patches, replicates) if patches[0].calls_models else None)
    rows = rows or await _simulated(patches, replicates, [measure.name for measure in measures], manner)
    return [
        list(zip(rows[start : start + each : 2], rows[start + 1 : start + each : 2], strict=True))
        for start in range(0, len(rows), each)
    ]


def _stored(patches: Sequence[Patch], replicates: int) -> list[Row]:
    with reading(patches[0].folder) as database:
        ledger, seed = Ledger(database), patches[0].origin.stored.seed
        return [next(ledger.trials(arm.id, seed)).measures for patch in patches for arm in patch.arms(replicates)]


async def _simulated(patches: Sequence[Patch], replicates: int, names: Sequence[str], manner: Manner) -> list[Row]:
    base, seed, count = patches[0].base, patches[0].origin.stored.seed, 2 * replicates * len(patches)
    game = _recordless(base.game, names)
    arms = (arm for patch in patches for arm in replace(patch, base=replace(patch.base, game=game)).arms(replicates))
    jobs, rows = (Job(arm, seed, number) for number, arm in enumerate(arms)), [Row()] * count
    shown = manner.bar if count * patches[0].questions > _QUESTIONS_WORTH_A_BAR else Progress(False).bar
    with shown(count) as bar:
        async with aclosing(play_all(jobs, [(base, count)], manner.workers, manner.may_compile)) as batches:
            async for batch in batches:
                for done in batch:
                    measured = json.loads(done.measures)
                    rows[done.number] = {name: measured[name] for name in names}
                bar.update(len(batch))
    return rows


class _Measured(BaseModel):
    measures: dict[str, Any] = Field(exclude=True)


def _recordless(game: AnyGame, names: Sequence[str]) -> AnyGame:
    """Writing out a record takes as long as playing a simulated game, and a replicate's is never read."""

    async def play(settings: Settings, trial: Trial) -> _Measured:
        measures = game.measure(settings, await game.play(settings, trial))
        return _Measured(measures={name: measures[name] for name in names})

    return replace(game, play=play, record=_Measured, measure=lambda settings, record: record.measures)


def complete(measure: Measure, pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """A measure's values in the replicates in which both arms have one."""
    values = ((plain[measure.name], patched[measure.name]) for plain, patched in pairs)
    return [pair for pair in values if None not in pair]


def effect_of(patch: Patch, measure: Measure, pairs: Sequence[Pair]) -> stats.Estimate | None:
    gaps = [patched - plain for plain, patched in complete(measure, pairs)]
    low, high = span(measure, patch.origin.design)
    return measure.gap_interval(gaps, low - high, high - low) if gaps else None
