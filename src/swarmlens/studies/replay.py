"""Playing stored trials again from the journal alone, to check that it yields them."""

from functools import lru_cache
from typing import Any

from swarmlens.errors import CheckFailed, InputError, first_of
from swarmlens.models.aliases import is_alias
from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.parsing import without_limit_note
from swarmlens.models.request import Request
from swarmlens.native import seldom_collecting
from swarmlens.store.database import Database, reading
from swarmlens.store.journal import Address, Journal, Reply
from swarmlens.store.ledger import Ledger, StoredTrial
from swarmlens.studies.condition import Condition
from swarmlens.studies.playing import play, seat
from swarmlens.studies.stored import StoredStudy
from swarmlens.trials.settings import Settings
from swarmlens.trials.trial import Trial


class Recorded:
    """Stands in for the caller, and can only read the journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._used = lru_cache(1)(lambda trial: {made.address: (made, reply) for made, reply in journal.calls(trial)})

    async def call(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        if stored := self._journal.find(call_key(model, address, request)):
            return stored[1]
        # Keys hash the name behind an alias, so such a call is told by its trial and by all that was sent.
        if is_alias(model.route) and address in self._used(trial):
            made, reply = self._used(trial)[address]
            pictures = list(dict.fromkeys(picture.hash for picture in request.pictures))
            user = without_limit_note(request.user)
            asked = model.name, request.system, user, pictures, (request.schema or "") * model.send_schema
            if (made.model, made.system, without_limit_note(made.user), list(made.pictures), made.schema) == asked:
                return reply
        raise CheckFailed(f"the journal has no reply for {address}")

    def judge(self, model: Model, verdict: str) -> None:
        """Failed replies are part of the record."""


def reopened(database: Database, condition: Condition, trial: StoredTrial) -> tuple[Settings, Trial, Any]:
    """A complete trial's settings, seats and record, which are what a game reads it from."""
    seated, _ = seat(condition, trial.seed, trial.number, Recorded(Journal(database)), may_compile=True)
    return condition.settings, seated, condition.game.record.model_validate_json(Ledger(database).record(trial.number))


async def replay_study(study: StoredStudy) -> int:
    """Return how many trials were reproduced."""
    replayed = 0
    with seldom_collecting(20_000), reading(study.folder) as database:
        ledger, caller = Ledger(database), Recorded(Journal(database))
        designs = [d for d in (*study.designs, *study.patches) if d.stored["version"] == study.game.version]
        if study.designs and not designs:
            raise InputError(f"the rules of {study.game.name} have changed since these trials were played")
        for design in designs:
            condition = design.restore(database)
            for trial in ledger.complete(design.id):
                try:
                    measures, record = await play(condition, trial.seed, trial.number, caller)
                except* CheckFailed as group:
                    raise CheckFailed(f"trial {trial.id}: {first_of(group)}") from None
                # A record from an earlier release can lack a field, or be stored in another way.
                stored = condition.game.record.model_validate_json(ledger.record(trial.number))
                if record != stored.model_dump_json().encode() or not trial.measures.items() <= measures.items():
                    raise CheckFailed(f"trial {trial.id} does not replay to its stored record and measures")
                replayed += 1
    return replayed
