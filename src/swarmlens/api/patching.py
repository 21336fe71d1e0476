"""Replaying a recorded trial with one thing changed."""

from collections.abc import Sequence
from typing import Unpack

from swarmlens.analysis.contrast import calls_of
from swarmlens.analysis.patch import Patch
from swarmlens.analysis.patch_forecast import Work
from swarmlens.analysis.replicates import pairs_of, replicates_for
from swarmlens.analysis.stored_replicates import keep_replicates
from swarmlens.api.names import PathArg, stored_at
from swarmlens.api.patch_session import PatchOptions, PatchSession, stored_arms
from swarmlens.blocking import block_on
from swarmlens.core.generic_edits import GenericEdit
from swarmlens.errors import InputError, ungrouped
from swarmlens.programs.logs.game import CANNOT_PLAY
from swarmlens.report.estimate import Estimate
from swarmlens.report.patch_result import Patched as Patched
from swarmlens.runner.dry_run import DryRunClient
from swarmlens.runner.playing import play
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal


def list_edits(folder: PathArg) -> dict[str, str]:
    """How each edit of a folder's game is written, and what it does."""
    study = stored_at(folder)
    if study.is_log:
        raise InputError(CANNOT_PLAY)
    kinds = study.game.settings.all_edit_kinds()
    return {kind.usage(): " ".join((kind.__doc__ or "").split()) for kind in kinds}


def patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Patched:
    """Replay a trial with edits, such as "silence agent=3", and store it as a new trial. The original is untouched.

    replicates: how often the patch's causal cone is redrawn in both arms; 10 for real models and up to 200 otherwise.
    model: the trial's `command:` and `hf:` models, which are started only if you name them.
    game, defence: the file of a game or a defence of your own.
    command: a recorded program's command, with `check` and the other keywords of `record`. It needs `yes=True`.
    workers: processes for simulated replicates; by default, every core if that pays.

    The other keywords are those of `run`. Prices are as the folder last had them, unless given.
    """
    return block_on(_patch(PatchSession(folder, trial, options), edits))


def estimate_patch(folder: PathArg, trial: str, *edits: str, **options: Unpack[PatchOptions]) -> Estimate:
    """A dry run of `patch`. Sends and writes nothing."""
    session = PatchSession(folder, trial, options)
    return session.estimate(block_on(_patch_work(session, edits))[1])


async def _patch_work(session: PatchSession, typed: Sequence[str]) -> tuple[Patch, Work, bool]:
    """The patch, the most that it needs stored, and whether it is already known to change nothing."""
    if not (edits := [edit for text in typed for edit in session.origin.condition.settings.parse(text)]):
        raise InputError("a patch needs an edit; `swarmlens patch DIR --trial ID` lists them")
    edits = [_resolved(session, edit) if isinstance(edit, GenericEdit) else edit for edit in edits]
    patch, folder = session.patch(edits), session.study.folder
    replicates = replicates_for(patch, session.options.get("replicates"))
    patch.patched.settings.validate_edits(edits, session.origin.stored.seed, session.origin.record)
    # An edit that does not fit the trial is found now, before anything is stored or sent.
    if not patch.base.game.is_program:
        with reading(folder) as database, ungrouped():
            dry_run = DryRunClient(Journal(database), session.plan([patch.patched]).services)
            await play(patch.patched, session.origin.stored.seed, 0, dry_run)
    idle = await patch.changes_nothing()
    return patch, Work({"patched trial": patch.patched}, stored_arms([patch], 0 if idle else replicates)), idle


def _resolved(session: PatchSession, typed: GenericEdit) -> GenericEdit:
    edit = typed.resolved(session.origin.trace)
    if edit.message != typed.message:
        session.config.say(
            f"Entry #{typed.message} is part of a turn with tool calls, and an agent is asked for a turn as a whole. "
            f"So the edit is `{edit}`, and its effect is that of the whole turn."
        )
    return edit


async def _patch(session: PatchSession, typed: Sequence[str]) -> Patched:
    (patch, work, idle), folder = await _patch_work(session, typed), session.study.folder
    await session.confirm(work)
    await session.play(Work(work.once))
    # Only now may it turn out that the informative crop is the one that the agent had.
    idle = idle or (patch.calls_models and await patch.changes_nothing())
    redraws = Work({}, () if idle else work.replicates)
    await session.play(redraws)
    with reading(folder) as database:
        calls = calls_of(database, session.origin, [[patch.patched], redraws.conditions], session.known)
    played = RecordedTrial.find(
        stored_at(folder, session.options.get("game")), f"{patch.patched.id}-{session.origin.stored.seed}"
    )
    replicates = replicates_for(patch, session.options.get("replicates"))
    pairs = None if idle else await pairs_of(patch, replicates, session.config)
    if idle or not patch.calls_models:
        keep_replicates(folder, played.design, played.stored.seed, pairs)
    return Patched(patch, played, pairs, calls)
