"""A complete trial, with all that is needed to read it: its condition, its record and its trace."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from swarmlens.blocking import block_on
from swarmlens.core.group import Group
from swarmlens.core.record import Record
from swarmlens.core.recorder import Recorder
from swarmlens.core.results.samples import Row
from swarmlens.core.rulings import log_of
from swarmlens.core.trace import Event, Narration, Switch, Trace
from swarmlens.defences.annotating import annotated
from swarmlens.defences.playing import following
from swarmlens.errors import CheckFailed, InputError, ungrouped
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.programs.logs.game import Log
from swarmlens.runner.condition import Condition, Design
from swarmlens.runner.masking import same_unless_masked
from swarmlens.runner.playing import NoClient, seat
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import Database, reading
from swarmlens.store.journal import Address, Call, Journal, Reply
from swarmlens.store.ledger import COMPLETE, Ledger, StoredTrial


@dataclass(frozen=True)
class RecordedTrial:
    folder: Path
    design: Design
    stored: StoredTrial
    condition: Condition
    group: Group
    """It has its seats, and can make no call."""
    record: Any

    @classmethod
    def read(cls, folder: Path, database: Database, design: Design, condition: Condition, stored: StoredTrial) -> Self:
        """Read a complete trial of a condition that has already been restored."""
        group, _ = seat(condition, stored.seed, stored.number, NoClient(), may_compile=True)
        record = condition.game.record.model_validate_json(Ledger(database).record(stored.number))
        if condition.game.is_program:
            condition = replace(condition, game=condition.game.following(stored.number, record))
        return cls(folder, design, stored, condition, group, record)

    @classmethod
    def find(cls, study: StoredStudy, trial_id: str) -> Self:
        """Read a trial by its id, if today's game can play it again."""
        design, stored = study.find(trial_id)
        if stored.status != COMPLETE:
            raise InputError(f"trial {stored.id} is {stored.status}; run the command that began it again")
        if design.stored["version"] != study.game.version:
            raise InputError(f"the rules of {study.game.name} have changed since trial {stored.id} was played")
        with reading(study.folder) as database:
            condition = design.restore(database)
            if not condition.settings.has_data_of(design.settings):
                raise InputError(f"the data files of {study.game.name} have changed since trial {stored.id} was played")
            return cls.read(study.folder, database, design, condition, stored)

    def calls(self, database: Database) -> list[tuple[Call, Reply]]:
        """Return the calls that the trial used, each addressed to its place in the trace."""
        return self.condition.game.placed(self.record, Journal(database).calls(self.stored.number))

    @property
    def trace(self) -> Trace:
        game, log = self.condition.game, log_of(self.record)
        if isinstance(self.record, Log):
            return self.record.trace(self.folder, self.stored.number)
        if (from_record := game.trace) is None:
            return Trace(lambda: annotated(self._replayed, log), game.private)
        # A folder that is read without its game's code knows the private fields from the record alone.
        private = getattr(self.record, "private", game.private)
        return Trace(lambda: annotated(from_record(self.condition.settings, self.group, self.record), log), private)

    @cached_property
    def _replayed(self) -> list[Event | Narration]:
        """The trace of a game whose record does not hold it, from playing the game again with its stored replies."""
        game, stored, recorder = self.condition.game, self.stored, Recorder()
        replies = {}
        if self.condition.models:
            with reading(self.folder) as database:
                replies = {call.address: reply for call, reply in Journal(database).calls(stored.number)}
        group, _ = seat(self.condition, stored.seed, stored.number, _StoredReplies(replies), may_compile=False)
        group = following(replace(group, is_replay=True), self.record)
        with ungrouped():
            record = block_on(game.run(self.condition.settings, group, recorder))
        if not same_unless_masked(*game.comparable(record, self.record)):
            raise CheckFailed(f"trial {stored.id} does not replay to its stored record, so it has no transcript")
        return list(recorder.narrated(game.private))

    def trajectory(self) -> list[Row]:
        trajectory = self.condition.game.trajectory
        return list(trajectory(self.condition.settings, self.record)) if trajectory else []

    def switches(self) -> Iterable[Switch]:
        belief = self.condition.game.belief
        return self.trace.switches(belief) if belief else ()


def most_entries(database: Database, design: Design, condition: Condition, trial: StoredTrial) -> int:
    """Return how large a complete trial's trace can be. Where its game cannot say beforehand, it is counted."""
    if most := condition.settings.most_questions():
        return most
    recorded = RecordedTrial.read(database.folder, database, design, condition, trial)
    if isinstance(recorded.record, Record):
        return len(recorded.record.turns)
    if isinstance(recorded.record, Log):
        return recorded.record.entries
    return sum(1 for _ in recorded.trace.events())


class _StoredReplies(NoClient):
    """Answers each call by its address alone. That holds even where an export has masked a prompt."""

    def __init__(self, replies: dict[Address, Reply]) -> None:
        self._replies = replies

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        if address not in self._replies:
            raise CheckFailed(f"the journal has no reply for {address}")
        return self._replies[address]
