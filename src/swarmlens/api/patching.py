"""Replaying a recorded trial with one thing changed, and finding the agent that mattered."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from swarmlens import stats
from swarmlens.api.calling import CallOptions, changes_of, check_keywords, confirm, manner_of
from swarmlens.api.names import PathArg, stored_at
from swarmlens.blocking import block_on
from swarmlens.circuits.twin import read_twin
from swarmlens.errors import InputError
from swarmlens.games.flag.edits import INFORMATIVE, Recrop
from swarmlens.interpret.attributed import Attribution as Attribution
from swarmlens.interpret.attribution import Lone, Suspects, agreement
from swarmlens.interpret.contrast import calls_of
from swarmlens.interpret.patched import Patched as Patched
from swarmlens.interpret.patching import Patch, replicates_for
from swarmlens.interpret.played import Played
from swarmlens.interpret.twin_scores import TwinScorer
from swarmlens.report.estimate import Estimate
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger
from swarmlens.studies.condition import Condition
from swarmlens.studies.forecast import forecast_of
from swarmlens.studies.plan import Plan
from swarmlens.studies.playing import first_of, play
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


def list_edits(folder: PathArg) -> dict[str, str]:
    """How each edit of a folder's game is written, and what it does."""
    kinds = (*stored_at(folder).game.settings.edit_kinds, Reseat)
    return {kind.usage(): " ".join((kind.__doc__ or "").split()) for kind in kinds}


def patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Patched:
    """Replay a trial with edits, such as "silence agent=3", and store it as a new trial. The original is untouched.

    replicates: how often the patch's causal cone is redrawn in both arms; 10 for real models and up to 200 otherwise.
    model: the trial's `command:` and `hf:` models, which are started only if you name them.
    game: the file of a game of your own.

    The other keywords are those of `run`. Prices are as the folder last had them, unless given.
    """
    return block_on(_patch(_Bench(folder, trial, options), edits))


def estimate_patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Estimate:
    """A dry run of `patch`, in which every answer in the causal cone changes. Sends and writes nothing."""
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
    """A dry run of `attribute`, in which every agent needs patching. Sends and writes nothing."""
    bench = _Bench(folder, trial, options)
    return bench.estimate(_attribution_work(bench, Suspects(bench.origin), verify))


class _Bench:
    """A recorded trial, and the way to play more beside it."""

    def __init__(self, folder: PathArg, trial: str, options: PatchOptions) -> None:
        check_keywords(options, PatchOptions)
        self.study, self.options, self.manner = stored_at(folder, options.get("game")), options, manner_of(options)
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
        batch, cap = self.options.get("batch", False), self.options.get("max_cost")
        return Plan(self.study.folder, self.study.heading, conditions, [self.origin.stored.seed], batch, cap)

    def replicates(self, patch: Patch) -> int:
        return replicates_for(patch, self.options.get("replicates"))

    def estimate(self, conditions: Sequence[Condition]) -> Estimate:
        return Estimate(block_on(forecast_of(self.plan(conditions))))

    async def confirm(self, conditions: Sequence[Condition]) -> None:
        """Ask once, about the most that all stages can cost."""
        if (plan := self.plan(conditions)).paid:
            confirm(await forecast_of(plan), self.manner, self.options.get("yes", False))

    async def play(self, conditions: Sequence[Condition]) -> None:
        if conditions:
            plan = self.plan(conditions)
            manner = self.manner if plan.services else manner_of({"progress": False})
            await run_study(plan, await forecast_of(plan) if plan.paid else None, manner)


async def _patch_work(bench: _Bench, typed: Sequence[str]) -> tuple[Patch, list[Condition], bool]:
    """The patch, the most that it needs stored, and whether it is already known to change nothing."""
    if not (edits := [edit for text in typed for edit in bench.origin.condition.settings.parse(text)]):
        raise InputError("a patch needs an edit; `swarmlens patch DIR --trial ID` lists them")
    patch, folder = bench.patch(edits), bench.study.folder
    replicates = bench.replicates(patch)
    patch.patched.game.check_edits(patch.base.settings, bench.origin.record, edits)
    with reading(folder) as database:
        try:  # An edit that does not fit the trial is found now, before anything is stored or sent.
            rehearsal = Rehearsal(Journal(database), bench.plan([patch.patched]).services)
            await play(patch.patched, bench.origin.stored.seed, 0, rehearsal)
        except ExceptionGroup as group:
            raise first_of(group) from None
    idle = await patch.changes_nothing()
    return patch, [patch.patched, *patch.to_store(0 if idle else replicates)], idle


async def _patch(bench: _Bench, typed: Sequence[str]) -> Patched:
    (patch, whole, idle), folder = await _patch_work(bench, typed), bench.study.folder
    await bench.confirm(whole)
    await bench.play(whole[:1])
    # Only now may it turn out that the informative crop is the one that the agent had.
    idle = idle or (patch.calls_models and await patch.changes_nothing())
    arms = [] if idle else whole[1:]
    await bench.play(arms)
    with reading(folder) as database:
        calls = calls_of(database, bench.origin, [whole[:1], arms], bench.known)
    played = Played.find(stored_at(folder, bench.options.get("game")), f"{patch.patched.id}-{bench.origin.stored.seed}")
    return Patched(patch, played, None if idle else await patch.pairs(bench.replicates(patch)), calls)


def _attribution_work(bench: _Bench, suspects: Suspects, verify: bool) -> list[Condition]:
    """The lone probes, and the most that verifying can need stored."""
    plain = bench.patch(())
    replicates = bench.replicates(plain)
    if verify and not replicates:
        raise InputError("--verify needs at least 1 replicate")
    if not verify and bench.options.get("replicates") is not None:
        raise InputError("--replicates would have no effect without --verify")
    agents = range(len(suspects.seats) if verify and plain.calls_models else 0)
    patches = (bench.patch([Recrop(agent=agent, to=INFORMATIVE)]) for agent in agents)
    return [suspects.probing(plain.base), *(arm for patch in patches for arm in patch.arms(replicates))]


async def _attribute(bench: _Bench, verify: bool, twin: PathArg | None) -> Attribution:
    suspects = Suspects(bench.origin)
    scorer = None if twin is None else TwinScorer(suspects, read_twin(path_of(twin)))
    probing, *_ = whole = _attribution_work(bench, suspects, verify)
    replicates = bench.replicates(bench.patch(()))
    await bench.confirm(whole)
    await bench.play([probing])
    with reading(bench.study.folder) as database:
        ledger = Ledger(database)
        lone = Lone.model_validate_json(ledger.record(next(ledger.trials(probing.id, bench.origin.stored.seed)).number))
    rows = suspects.scores(lone)
    if scorer:
        about = {"twin": str(twin), "twin_draws": scorer.draws, "extrapolation": scorer.extrapolation}
        scores = scorer.scores([row["informative_position"] for row in rows])
        rows = [row | {"twin_score": score} | about for row, score in zip(rows, scores, strict=True)]
    if verify:
        # An agent that already sees the informative crop would be patched to no effect.
        patches = {
            agent: bench.patch([Recrop(agent=agent, to=str(lone.informative[role]))])
            for agent, (role, position) in enumerate(suspects.seats)
            if position != lone.informative[role]
        }
        await bench.play([arm for patch in patches.values() for arm in patch.to_store(replicates)])
        (accuracy,) = (measure for measure in bench.study.game.measures if measure.name == "accuracy")
        for agent, row in enumerate(rows):
            patch = patches.get(agent)
            effect = patch.effect(accuracy, await patch.pairs(replicates)) if patch else stats.Estimate(0.0, 0.0, 0.0)
            row |= stats.columns("effect", effect) | {"replicates": replicates}
        agreed = agreement([row["score"] for row in rows], [row["effect"] for row in rows])
        if scorer:
            agreed |= {f"twin_{k}": v for k, v in agreement(scores, [row["effect"] for row in rows]).items()}
        rows = [row | agreed for row in rows]
    return Attribution(suspects, rows)
