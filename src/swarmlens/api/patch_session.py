"""What patching and attribution share: their options, and playing more beside a recorded trial."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from swarmlens.analysis.patch import Patch
from swarmlens.analysis.patch_forecast import Work, patch_forecast
from swarmlens.api.calling import (
    CallOptions,
    changes_of,
    check_keywords,
    checked_workers,
    confirm,
    planned,
    run_config_of,
)
from swarmlens.api.names import PathArg, allow_defence
from swarmlens.api.programs import RerunOptions, confirm_runs, study_to_rerun
from swarmlens.blocking import block_on
from swarmlens.core.edits import Edit
from swarmlens.errors import InputError
from swarmlens.programs.logs.game import CANNOT_PLAY
from swarmlens.report.estimate import Estimate
from swarmlens.runner.condition import Condition
from swarmlens.runner.forecast import Forecast
from swarmlens.runner.plan import Plan
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.restore_models import ModelRestorer
from swarmlens.runner.run_study import run_study
from swarmlens.runner.study import as_list
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal


class PatchOptions(CallOptions, RerunOptions, total=False):
    replicates: int | None
    model: str | Iterable[str]
    game: PathArg | None
    defence: PathArg | None
    workers: int | None


class PatchSession:
    """A recorded trial, and the way to play more beside it."""

    def __init__(self, folder: PathArg, trial: str, options: PatchOptions) -> None:
        check_keywords(options, PatchOptions)
        self.study, self.options, self.config = study_to_rerun(folder, options), options, run_config_of(options)
        self.config = replace(self.config, workers=checked_workers(options.get("workers")))
        if self.study.is_log:
            raise InputError(CANNOT_PLAY)
        allow_defence(self.study, options.get("defence"))
        self.origin = RecordedTrial.find(self.study, str(trial))
        if self.origin.condition.purpose.get("replicate"):
            raise InputError(f"trial {self.origin.stored.id} is a replicate of a patch; name the patch or its original")
        with reading(self.study.folder) as database:
            self.known = Journal(database).newest()
            named = as_list(options.get("model") or ())
            self._restorer = ModelRestorer(database, self.origin.condition, changes_of(options), named)

    def patch(self, edits: Sequence[Edit]) -> Patch:
        base, seated = self._restorer.conditions(edits)
        return Patch(self.study.folder, self.origin, base, edits, seated)

    def plan(self, conditions: Sequence[Condition]) -> Plan:
        return planned(self.study.folder, self.study.heading, conditions, [self.origin.stored.seed], self.options)

    async def forecast(self, work: Work) -> Forecast:
        if self.study.game.is_program:
            raise InputError(
                f"a program's calls cannot be estimated without running it, which this would do up to "
                f"{len(work.conditions):,} times; --max-cost caps what it spends"
            )
        return await patch_forecast(self.plan(work.conditions), work, self.origin)

    def estimate(self, work: Work) -> Estimate:
        return Estimate(block_on(self.forecast(work)))

    async def confirm(self, work: Work) -> None:
        """Ask once, about the most that all stages can cost."""
        plan = self.plan(work.conditions)
        if self.study.game.is_program:
            self.confirm_runs(plan.trials_left(), work.conditions)
        elif plan.paid:
            confirm(await self.forecast(work), self.config, self.options.get("yes", False))

    def confirm_runs(self, most: int, conditions: Sequence[Condition] = ()) -> None:
        """If the trial is a program's, ask before running it so many times, with the models of these conditions."""
        plan = self.plan(conditions or [self.patch([]).base])
        confirm_runs(self.origin, plan, most, self.options.get("yes", False))

    async def play(self, work: Work) -> None:
        """Where a cap seems too low, one replicate is played first: it may show that the others cost far less."""
        if not work.conditions:
            return
        plan = self.plan(work.conditions)
        capped = plan.paid and plan.cap is not None and not self.study.game.is_program
        if capped and work.replicates[1:] and not (await self.forecast(work)).seeds_that_fit(plan.cap or 0):
            await self.play(work._replace(replicates=work.replicates[:1]))
        config = self.config if plan.services else replace(run_config_of({"progress": False}), workers=1)
        await run_study(plan, await self.forecast(work) if capped else None, config)


def stored_arms(patches: Sequence[Patch], replicates: int) -> list[list[Condition]]:
    """What each replicate needs stored, which for simulated agents is nothing."""
    arms = [patch.arms(replicates) for patch in patches if patch.calls_models]
    return [[arm for each in arms for arm in each[2 * n : 2 * n + 2]] for n in range(replicates if arms else 0)]
