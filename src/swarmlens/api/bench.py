"""What patching and attribution share: their options, and playing more beside a recorded trial."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from swarmlens.api.calling import CallOptions, changes_of, check_keywords, checked_workers, confirm, manner_of, planned
from swarmlens.api.names import PathArg, stored_at
from swarmlens.blocking import block_on
from swarmlens.errors import InputError
from swarmlens.interpret.outlook import Work, outlook_of
from swarmlens.interpret.patching import Patch
from swarmlens.report.estimate import Estimate
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.studies.condition import Condition
from swarmlens.studies.forecast import Forecast
from swarmlens.studies.plan import Plan
from swarmlens.studies.recorded import RecordedTrial
from swarmlens.studies.revival import Revival
from swarmlens.studies.runner import run_study
from swarmlens.studies.study import as_list
from swarmlens.trials.edits import Edit


class PatchOptions(CallOptions, total=False):
    replicates: int | None
    model: str | Iterable[str]
    game: PathArg | None
    workers: int | None


class Bench:
    """A recorded trial, and the way to play more beside it."""

    def __init__(self, folder: PathArg, trial: str, options: PatchOptions) -> None:
        check_keywords(options, PatchOptions)
        self.study, self.options, self.manner = stored_at(folder, options.get("game")), options, manner_of(options)
        self.manner = replace(self.manner, workers=checked_workers(options.get("workers")))
        self.origin = RecordedTrial.find(self.study, str(trial))
        if self.origin.condition.aside.get("replicate"):
            raise InputError(f"trial {self.origin.stored.id} is a replicate of a patch; name the patch or its original")
        with reading(self.study.folder) as database:
            self.known = Journal(database).newest()
            named = as_list(options.get("model") or ())
            self._revival = Revival(database, self.origin.condition, changes_of(options), named)

    def patch(self, edits: Sequence[Edit]) -> Patch:
        base, seated = self._revival.conditions(edits)
        return Patch(self.study.folder, self.origin, base, edits, seated)

    def plan(self, conditions: Sequence[Condition]) -> Plan:
        return planned(self.study.folder, self.study.heading, conditions, [self.origin.stored.seed], self.options)

    async def outlook(self, work: Work) -> Forecast:
        return await outlook_of(self.plan(work.conditions), work, self.origin)

    def estimate(self, work: Work) -> Estimate:
        return Estimate(block_on(self.outlook(work)))

    async def confirm(self, work: Work) -> None:
        """Ask once, about the most that all stages can cost."""
        if self.plan(work.conditions).paid:
            confirm(await self.outlook(work), self.manner, self.options.get("yes", False))

    async def play(self, work: Work) -> None:
        """Where a cap seems too low, one replicate is played first: it may show that the others cost far less."""
        if not work.conditions:
            return
        plan = self.plan(work.conditions)
        capped = plan.paid and plan.cap is not None
        if capped and work.replicates[1:] and not (await self.outlook(work)).seeds_that_fit(plan.cap or 0):
            await self.play(work._replace(replicates=work.replicates[:1]))
        manner = self.manner if plan.services else replace(manner_of({"progress": False}), workers=1)
        await run_study(plan, await self.outlook(work) if capped else None, manner)


def stored_arms(patches: Sequence[Patch], replicates: int) -> list[list[Condition]]:
    """What each replicate needs stored, which for simulated agents is nothing."""
    arms = [patch.arms(replicates) for patch in patches if patch.calls_models]
    return [[arm for each in arms for arm in each[2 * n : 2 * n + 2]] for n in range(replicates if arms else 0)]
