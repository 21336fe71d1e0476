"""Playing stored trials again from the journal alone, to check that it yields them."""

from swarmlens.errors import CheckFailed
from swarmlens.models.caller import Caller
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import COMPLETE, Ledger
from swarmlens.studies.playing import first_of, play
from swarmlens.studies.stored import StoredStudy


async def replay_study(study: StoredStudy) -> int:
    """Return how many trials were reproduced. No model is connected, so no call can be made."""
    replayed = 0
    with reading(study.folder) as database:
        ledger, caller = Ledger(database), Caller(Journal(database), concurrency=1)
        for design in study.designs:
            condition = design.restore(database)
            for trial in study.trials[design.id]:
                if trial.status == COMPLETE:
                    try:
                        measures, record = await play(condition, trial.seed, trial.number, caller)
                    except* CheckFailed as group:
                        raise CheckFailed(f"trial {trial.id}: {first_of(group)}") from None
                    if record != ledger.record(trial.number) or measures != trial.measures:
                        raise CheckFailed(f"trial {trial.id} does not replay to its stored record and measures")
                    replayed += 1
    return replayed
