"""Replaying a recorded trial with one thing changed."""

from collections.abc import Sequence
from typing import Unpack

from swarmlens.api.bench import Bench, PatchOptions, stored_arms
from swarmlens.api.names import PathArg, stored_at
from swarmlens.blocking import block_on
from swarmlens.errors import InputError, ungrouped
from swarmlens.interpret.contrast import calls_of
from swarmlens.interpret.outlook import Work
from swarmlens.interpret.patched import Patched as Patched
from swarmlens.interpret.patching import Patch
from swarmlens.interpret.replicates import pairs_of, replicates_for
from swarmlens.report.estimate import Estimate
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.studies.playing import play
from swarmlens.studies.recorded import RecordedTrial
from swarmlens.studies.rehearsal import Rehearsal
from swarmlens.studies.stored_replicates import keep_replicates
from swarmlens.trials.generic_edits import GenericEdit


def list_edits(folder: PathArg) -> dict[str, str]:
    """How each edit of a folder's game is written, and what it does."""
    kinds = stored_at(folder).game.settings.all_edit_kinds()
    return {kind.usage(): " ".join((kind.__doc__ or "").split()) for kind in kinds}


def patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Patched:
    """Replay a trial with edits, such as "silence agent=3", and store it as a new trial. The original is untouched.

    replicates: how often the patch's causal cone is redrawn in both arms; 10 for real models and up to 200 otherwise.
    model: the trial's `command:` and `hf:` models, which are started only if you name them.
    game: the file of a game of your own.
    workers: processes for simulated replicates; by default, every core if that pays.

    The other keywords are those of `run`. Prices are as the folder last had them, unless given.
    """
    return block_on(_patch(Bench(folder, trial, options), edits))


def estimate_patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Estimate:
    """A dry run of `patch`. Sends and writes nothing."""
    bench = Bench(folder, trial, options)
    return bench.estimate(block_on(_patch_work(bench, edits))[1])


async def _patch_work(bench: Bench, typed: Sequence[str]) -> tuple[Patch, Work, bool]:
    """The patch, the most that it needs stored, and whether it is already known to change nothing."""
    if not (edits := [edit for text in typed for edit in bench.origin.condition.settings.parse(text)]):
        raise InputError("a patch needs an edit; `swarmlens patch DIR --trial ID` lists them")
    edits = [edit.resolved(bench.origin.trace) if isinstance(edit, GenericEdit) else edit for edit in edits]
    patch, folder = bench.patch(edits), bench.study.folder
    replicates = replicates_for(patch, bench.options.get("replicates"))
    patch.patched.settings.validate_edits(edits, bench.origin.stored.seed, bench.origin.record)
    # An edit that does not fit the trial is found now, before anything is stored or sent.
    with reading(folder) as database, ungrouped():
        rehearsal = Rehearsal(Journal(database), bench.plan([patch.patched]).services)
        await play(patch.patched, bench.origin.stored.seed, 0, rehearsal)
    idle = await patch.changes_nothing()
    return patch, Work({"patched trial": patch.patched}, stored_arms([patch], 0 if idle else replicates)), idle


async def _patch(bench: Bench, typed: Sequence[str]) -> Patched:
    (patch, work, idle), folder = await _patch_work(bench, typed), bench.study.folder
    await bench.confirm(work)
    await bench.play(Work(work.once))
    # Only now may it turn out that the informative crop is the one that the agent had.
    idle = idle or (patch.calls_models and await patch.changes_nothing())
    redraws = Work({}, () if idle else work.replicates)
    await bench.play(redraws)
    with reading(folder) as database:
        calls = calls_of(database, bench.origin, [[patch.patched], redraws.conditions], bench.known)
    played = RecordedTrial.find(
        stored_at(folder, bench.options.get("game")), f"{patch.patched.id}-{bench.origin.stored.seed}"
    )
    replicates = replicates_for(patch, bench.options.get("replicates"))
    pairs = None if idle else await pairs_of(patch, replicates, bench.manner)
    if idle or not patch.calls_models:
        keep_replicates(folder, played.design, played.stored.seed, pairs)
    return Patched(patch, played, pairs, calls)
