"""Replaying a recorded trial with one thing changed, and finding the agent that mattered."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

from swarmlens import stats
from swarmlens.api.calling import CallOptions, changes_of, check_keywords, checked_workers, confirm, manner_of, planned
from swarmlens.api.names import PathArg, stored_at
from swarmlens.blocking import block_on
from swarmlens.circuits.twin import read_twin
from swarmlens.errors import InputError, ungrouped
from swarmlens.games.flag.edits import INFORMATIVE, Recrop
from swarmlens.interpret.attributed import Attribution as Attribution
from swarmlens.interpret.attribution import Lone, Suspects, agreement
from swarmlens.interpret.contrast import calls_of
from swarmlens.interpret.outlook import Work, outlook_of
from swarmlens.interpret.patched import Patched as Patched
from swarmlens.interpret.patching import Patch
from swarmlens.interpret.played import Played
from swarmlens.interpret.replicates import pairs_of, replicates_for
from swarmlens.interpret.twin_scores import TwinScorer
from swarmlens.interpret.verifying import effects_of
from swarmlens.report.estimate import Estimate
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger
from swarmlens.studies.condition import Condition
from swarmlens.studies.forecast import Forecast
from swarmlens.studies.plan import Plan
from swarmlens.studies.playing import play
from swarmlens.studies.rehearsal import Rehearsal
from swarmlens.studies.revival import Revival
from swarmlens.studies.runner import run_study
from swarmlens.studies.study import as_list
from swarmlens.text import path_of
from swarmlens.trials.edits import Edit, Reseat


class PatchOptions(CallOptions, total=False):
    replicates: int | None
    model: str | Iterable[str]
    game: PathArg | None
    workers: int | None


def list_edits(folder: PathArg) -> dict[str, str]:
    """How each edit of a folder's game is written, and what it does."""
    kinds = (*stored_at(folder).game.settings.edit_kinds, Reseat)
    return {kind.usage(): " ".join((kind.__doc__ or "").split()) for kind in kinds}


def patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Patched:
    """Replay a trial with edits, such as "silence agent=3", and store it as a new trial. The original is untouched.

    replicates: how often the patch's causal cone is redrawn in both arms; 10 for real models and up to 200 otherwise.
    model: the trial's `command:` and `hf:` models, which are started only if you name them.
    game: the file of a game of your own.
    workers: processes for simulated replicates; by default, every core if that pays.

    The other keywords are those of `run`. Prices are as the folder last had them, unless given.
    """
    return block_on(_patch(_Bench(folder, trial, options), edits))


def estimate_patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Estimate:
    """A dry run of `patch`. Sends and writes nothing."""
    bench = _Bench(folder, trial, options)
    return bench.estimate(block_on(_patch_work(bench, edits))[1])


def attribute(
    folder: PathArg, trial: str, *, verify: bool = False, twin: PathArg | None = None, **options: Unpack[PatchOptions]
) -> Attribution:
    """Score each agent of a Flag Game by how much an informative crop in its hands should help the group.

    `verify` also patches that crop into each agent in turn. `twin` is the file of a twin, which simulates each of
    those patches at no cost. The other keywords are those of `patch`.
    """
    return block_on(_attribute(_Bench(folder, trial, options), verify, twin))


def estimate_attribution(
    folder: PathArg, trial: str, *, verify: bool = False, **options: Unpack[PatchOptions]
) -> Estimate:
    """A dry run of `attribute`. Sends and writes nothing."""
    bench = _Bench(folder, trial, options)
    return bench.estimate(_Inquiry(bench, verify).work())


class _Bench:
    """A recorded trial, and the way to play more beside it."""

    def __init__(self, folder: PathArg, trial: str, options: PatchOptions) -> None:
        check_keywords(options, PatchOptions)
        self.study, self.options, self.manner = stored_at(folder, options.get("game")), options, manner_of(options)
        self.manner = replace(self.manner, workers=checked_workers(options.get("workers")))
        self.origin = Played.find(self.study, str(trial))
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


def _arms(patches: Sequence[Patch], replicates: int) -> list[list[Condition]]:
    """What each replicate needs stored, which for simulated agents is nothing."""
    arms = [patch.arms(replicates) for patch in patches if patch.calls_models]
    return [[arm for each in arms for arm in each[2 * n : 2 * n + 2]] for n in range(replicates if arms else 0)]


async def _patch_work(bench: _Bench, typed: Sequence[str]) -> tuple[Patch, Work, bool]:
    """The patch, the most that it needs stored, and whether it is already known to change nothing."""
    if not (edits := [edit for text in typed for edit in bench.origin.condition.settings.parse(text)]):
        raise InputError("a patch needs an edit; `swarmlens patch DIR --trial ID` lists them")
    patch, folder = bench.patch(edits), bench.study.folder
    replicates = replicates_for(patch, bench.options.get("replicates"))
    patch.patched.game.check_edits(patch.base.settings, bench.origin.record, edits)
    # An edit that does not fit the trial is found now, before anything is stored or sent.
    with reading(folder) as database, ungrouped():
        rehearsal = Rehearsal(Journal(database), bench.plan([patch.patched]).services)
        await play(patch.patched, bench.origin.stored.seed, 0, rehearsal)
    idle = await patch.changes_nothing()
    return patch, Work({"patched trial": patch.patched}, _arms([patch], 0 if idle else replicates)), idle


async def _patch(bench: _Bench, typed: Sequence[str]) -> Patched:
    (patch, work, idle), folder = await _patch_work(bench, typed), bench.study.folder
    await bench.confirm(work)
    await bench.play(Work(work.once))
    # Only now may it turn out that the informative crop is the one that the agent had.
    idle = idle or (patch.calls_models and await patch.changes_nothing())
    redraws = Work({}, () if idle else work.replicates)
    await bench.play(redraws)
    with reading(folder) as database:
        calls = calls_of(database, bench.origin, [[patch.patched], redraws.conditions], bench.known)
    played = Played.find(stored_at(folder, bench.options.get("game")), f"{patch.patched.id}-{bench.origin.stored.seed}")
    replicates = replicates_for(patch, bench.options.get("replicates"))
    return Patched(patch, played, None if idle else await pairs_of(patch, replicates, bench.manner), calls)


class _Inquiry:
    """The lone probes of an attribution, and the patches that verify it."""

    def __init__(self, bench: _Bench, verify: bool) -> None:
        self._bench, self.suspects, plain = bench, Suspects(bench.origin), bench.patch(())
        self.probing, wanted = self.suspects.probing(plain.base), bench.options.get("replicates")
        self.replicates = replicates_for(plain, wanted, len(self.suspects.seats)) if verify else 0
        self._stores = verify and plain.calls_models
        if verify and not self.replicates:
            raise InputError("--verify needs at least 1 replicate")
        if not verify and wanted is not None:
            raise InputError("--replicates would have no effect without --verify")

    def lone(self) -> Lone | None:
        with reading(self._bench.study.folder) as database:
            ledger = Ledger(database)
            done = ledger.complete(self.probing.id, self._bench.origin.stored.seed)
            return next((Lone.model_validate_json(ledger.record(trial.number)) for trial in done), None)

    def patches(self) -> dict[int, Patch]:
        """By agent, for all but those that are known to see the informative crop already."""
        lone = self.lone()
        return {
            agent: self._bench.patch([Recrop(agent=agent, to=str(lone.informative[role]) if lone else INFORMATIVE)])
            for agent, (role, position) in enumerate(self.suspects.seats)
            if not lone or position != lone.informative[role]
        }

    def work(self) -> Work:
        patches = list(self.patches().values()) if self._stores else []
        return Work({"lone probes": self.probing}, _arms(patches, self.replicates))


async def _attribute(bench: _Bench, verify: bool, twin: PathArg | None) -> Attribution:
    inquiry = _Inquiry(bench, verify)
    scorer = None if twin is None else TwinScorer(inquiry.suspects, read_twin(path_of(twin)))
    await bench.confirm(work := inquiry.work())
    await bench.play(Work(work.once))
    lone = inquiry.lone()
    assert lone
    rows = inquiry.suspects.scores(lone)
    if scorer:
        about = {"twin": str(twin), "twin_draws": scorer.draws, "extrapolation": scorer.extrapolation}
        scores = scorer.scores([row["informative_position"] for row in rows])
        rows = [row | {"twin_score": score} | about for row, score in zip(rows, scores, strict=True)]
    if verify:
        await bench.play(Work({}, inquiry.work().replicates))
        patches = inquiry.patches()
        found = await effects_of(list(patches.values()), inquiry.replicates, bench.manner)
        effects = dict(zip(patches, found, strict=True))
        for agent, row in enumerate(rows):
            effect = effects.get(agent, stats.Estimate(0.0, 0.0, 0.0))
            row |= stats.columns("effect", effect) | {"replicates": inquiry.replicates}
        agreed = agreement([row["score"] for row in rows], [row["effect"] for row in rows])
        if scorer:
            agreed |= {f"twin_{k}": v for k, v in agreement(scores, [row["effect"] for row in rows]).items()}
        rows = [row | agreed for row in rows]
    return Attribution(inquiry.suspects, rows)
