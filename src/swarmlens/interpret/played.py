"""A stored trial with all that is needed to read it, or to play it again."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from swarmlens.errors import InputError
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import COMPLETE, StoredTrial
from swarmlens.studies.condition import Condition, Design
from swarmlens.studies.playing import seat
from swarmlens.studies.replay import Recorded
from swarmlens.studies.stored import StoredStudy
from swarmlens.trials.game import Line, Row, Switch
from swarmlens.trials.trial import Trial


@dataclass(frozen=True)
class Played:
    design: Design
    stored: StoredTrial
    condition: Condition
    trial: Trial
    """Seated, so that its transcript can be read. It can make no call."""
    record: Any

    @classmethod
    def find(cls, study: StoredStudy, trial_id: str) -> "Played":
        design, stored = study.find(trial_id)
        if stored.status != COMPLETE:
            raise InputError(f"trial {stored.id} is {stored.status}; run the command that began it again")
        if design.stored["version"] != study.game.version:
            raise InputError(f"the rules of {study.game.name} have changed since trial {stored.id} was played")
        with reading(study.folder) as database:
            condition = design.restore(database)
            if not condition.settings.has_data_of(design.settings):
                raise InputError(f"the data files of {study.game.name} have changed since trial {stored.id} was played")
            trial, _ = seat(condition, stored.seed, stored.number, Recorded(Journal(database)), may_compile=True)
        return cls(design, stored, condition, trial, next(study.records([stored]))[1])

    def lines(self) -> Iterable[Line]:
        return self.condition.game.transcript(self.condition.settings, self.trial, self.record)

    def course(self) -> list[Row]:
        course = self.condition.game.course
        return list(course(self.condition.settings, self.record)) if course else []

    def switches(self) -> Iterable[Switch]:
        switches = self.condition.game.switches
        return switches(self.condition.settings, self.trial, self.record) if switches else ()
