"""Finding out, with no call, whether a program still behaves as it did in a folder's trials.

Its command and its files are part of a condition. Its environment and the code that it imports from elsewhere are not.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from swarmlens.errors import CheckFailed, InputError, ungrouped
from swarmlens.programs.game import ProgramGame
from swarmlens.programs.original import Departure, Original
from swarmlens.programs.outcome import ENDED_WELL, HUNG
from swarmlens.programs.program import Program
from swarmlens.programs.record import ProgramRecord
from swarmlens.runner.condition import Condition
from swarmlens.runner.plan import Plan
from swarmlens.runner.playing import play
from swarmlens.runner.replay import ReplayClient
from swarmlens.store.database import Database, previewing
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger, StoredTrial
from swarmlens.text import how_many, printable

_RUNS_THAT_AGREE = 3
"""So many runs must depart alike before the program counts as changed. Two random ones agree too often."""


async def check_unchanged(plan: Plan, program: Program, say: Callable[[str], None]) -> None:
    """Refuse to add trials of a changed program. One that never repeats itself cannot be checked, and goes on."""
    with previewing(plan.folder) as database:
        if not (chosen := _trials_to_replay(plan, Ledger(database))):
            return
        say(f"Replaying {how_many(len(chosen), 'stored trial')} with no call, to check that the program is unchanged.")
        doubts = [await _doubt_about(condition, trial, program, database) for condition, trial in chosen]
    if doubt := next(filter(None, doubts), None):
        say(printable(f"WARNING: a change to the program could go unnoticed. {doubt}."))


def _trials_to_replay(plan: Plan, ledger: Ledger) -> list[tuple[Condition, StoredTrial]]:
    """Choose one trial of each condition that will grow, or else one with which new conditions will be compared."""
    growing: list[tuple[Condition, StoredTrial]] = []
    finished: list[tuple[Condition, StoredTrial]] = []
    has_work = False
    for condition in plan.conditions:
        stored = list(ledger.complete(condition.id))
        grows = not {trial.seed for trial in stored}.issuperset(plan.seeds)
        has_work |= grows
        # A run that hung would take its whole time-out again.
        if ended := [trial for trial in stored if trial.measures["ending"] != HUNG]:
            trial = max(ended, key=lambda trial: (trial.measures["ending"] == ENDED_WELL, trial.number))
            (growing if grows else finished).append((condition, trial))
    return (growing or finished[:1]) if has_work else []


async def _doubt_about(condition: Condition, trial: StoredTrial, program: Program, database: Database) -> str | None:
    """Say how a trial varies from run to run, if it does. Raise an error if every run departs from it alike."""
    record = ProgramRecord.model_validate_json(Ledger(database).record(trial.number))
    original = Original(program.folder, trial.number, record, program.ignore, only_checking=True, is_probe=True)
    condition = replace(condition, game=cast(ProgramGame, condition.game).guided_by(original))
    if (first := await _departure(condition, trial, database)) is None:
        return None
    doubt = f"In trial {trial.id}, {first}"
    if first.is_by_clock or not original.can_be_followed:
        return doubt
    for _ in range(_RUNS_THAT_AGREE - 1):
        again = await _departure(condition, trial, database)
        if again is None or not first.is_like(again):
            return doubt
    raise InputError(
        f"the program no longer behaves as in trial {trial.id}, so its new runs cannot join the stored ones: "
        f"{first.cause}. If you have changed it, its environment or code that it imports, undo that, or record this "
        "version in another folder with --out. If a date or the like varies, add --ignore with a regular expression "
        "for it. If it is the same program, add --keep-going"
    )


async def _departure(condition: Condition, trial: StoredTrial, database: Database) -> Departure | None:
    try:
        with ungrouped():
            await play(condition, trial.seed, trial.number, ReplayClient(Journal(database)), is_replay=True)
    except Departure as departure:
        return departure
    except (CheckFailed, InputError) as error:
        return Departure(str(error), {type(error).__name__})
    return None
