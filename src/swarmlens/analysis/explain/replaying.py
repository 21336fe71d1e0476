"""Playing a search's replays of a recorded trial. Each is one arm of a patch's replicate, and is in no table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Never

from tqdm import tqdm

from swarmlens.analysis.effects import Pair, effect_of
from swarmlens.analysis.explain.candidates import Candidates, Removal
from swarmlens.analysis.explain.search import BudgetSpent, Replay
from swarmlens.analysis.patch import Patch
from swarmlens.analysis.replicates import answers_of, measure_arm, simulated
from swarmlens.circuits.circuit import Answers
from swarmlens.core.edits import Edit, Reseat
from swarmlens.core.generic_edits import Delegate, Drop, GenericEdit, Resample
from swarmlens.core.group import Group
from swarmlens.core.questions import Place
from swarmlens.core.results.samples import Measure, Row
from swarmlens.core.trace import Event
from swarmlens.errors import Stopped
from swarmlens.runner.call_limit import OutOfCalls
from swarmlens.runner.condition import Condition, Job, Outcome
from swarmlens.runner.plan import Plan
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.run_study import RunConfig, run_study
from swarmlens.stats import Estimate
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger

REPLAY = "explain"
"""The purpose of the conditions in which replays are stored."""


@dataclass
class TrialReplayer:
    """A replay in which a model plays is stored without its record, so a search that is run again makes no call."""

    origin: RecordedTrial
    candidates: Candidates
    measure: Measure
    patch_of: Callable[[Sequence[Edit]], Patch]
    plan_of: Callable[[Sequence[Condition]], Plan]
    config: RunConfig
    bar: "tqdm[Never]"
    trusted: str | None
    max_calls: int | None
    stopped: Stopped | None = None
    """Why the replays ended early, if they did."""
    _used: set[int] = field(default_factory=set)
    _twin_answers: tuple[int, ...] = ()

    @property
    def calls(self) -> int:
        """How many calls the replays took beyond the trial's own, whether they were paid for now or earlier."""
        return len(self._used - self._recorded_calls)

    def edits_of(self, removal: Removal) -> list[Edit]:
        events = [self.candidates.events[item] for item in removal.items]
        parse = self.origin.condition.settings.parse
        if removal.way == "redraw":
            return [Resample(**target) for target in _turns(events)]
        if removal.way == "trusted":
            assert self.trusted
            if removal.agents:
                return [Reseat(agent=agent, to=self.trusted) for agent in removal.agents]
            return [Delegate(**target, to=self.trusted) for target in _turns(events)]
        # A circuit has drops of its own, with which it stays on the compiled engine.
        if not isinstance(own := parse("drop message=0")[0], GenericEdit):
            if removal.agents:
                return [parse(f"drop agent={agent}")[0] for agent in removal.agents]
            return [own.model_copy(update={"message": event.entry}) for event in events]
        if not removal.agents:
            return [Drop(message=event.entry, **event.place._asdict()) for event in events]
        # A drop of one message hides it from its author too, and an agent's removal must do no less.
        kinds = dict.fromkeys((event.place.agent, event.place.kind) for event in events)
        # The search takes all before the first message to stay as it was, and the usual cone must be told its step.
        since = None if self.origin.condition.game.cone else min(event.place.step for event in events)
        drops = [Drop(agent=agent, since=since) for agent in removal.agents]
        return [*drops, *(Drop(agent=agent, kind=kind, since=since) for agent, kind in kinds)]

    async def play(self, replays: Sequence[Replay]) -> list[Row]:
        removals = dict.fromkeys(replay.removal for replay in replays)
        patches = {removal: self.patch_of(self.edits_of(removal)) for removal in removals}
        arms = [_arm(patches[replay.removal], replay) for replay in replays]
        self._twin_answers = patches[replays[-1].removal].twin_answers
        if any(arm.models for arm in arms):
            rows = await self._with_models(arms)
        else:
            recorded = self._recorded_answers if self._twin_answers else None
            rows = await simulated(partial(_measured, recorded), arms, self.origin.stored.seed, 0, self.config)
        self.bar.set_postfix_str(f"{self.calls:,} calls" if self.calls else "", refresh=False)
        self.bar.update(len(rows))
        return rows

    def effect(self, pairs: Sequence[Pair]) -> Estimate | None:
        row = effect_of(self.measure, self.origin.design, pairs, self._twin_answers)
        return None if row["effect_low"] is None else Estimate(row["effect"], row["effect_low"], row["effect_high"])

    async def _with_models(self, arms: Sequence[Condition]) -> list[Row]:
        self._stored(arms)  # An earlier run may have been stopped among these.
        left = None if self.max_calls is None else max(self.max_calls - self.calls, 0)
        jobs = [replace(arm, job=Job(partial(_unrecorded, arm), arm.settings.most_questions)) for arm in arms]
        try:
            await run_study(self.plan_of(jobs), None, replace(self.config, max_calls=left))
        except Stopped as stop:
            self._stored(arms)
            if not stop.saved_every_reply:
                raise
            self.stopped = stop
            raise BudgetSpent from None
        return self._stored(arms)

    @property
    def ran_out_of_calls(self) -> bool:
        return isinstance(self.stopped, OutOfCalls)

    def _stored(self, arms: Sequence[Condition]) -> list[Row]:
        """Return the measures of the arms that have been begun, and count their calls."""
        with reading(self.origin.folder) as database:
            ledger, journal = Ledger(database), Journal(database)
            trials = [trial for arm in arms for trial in ledger.trials(arm.id, self.origin.stored.seed)]
            self._used.update(number for trial in trials for number, _ in journal.used(trial.number))
        return [trial.measures for trial in trials]

    @cached_property
    def _recorded_calls(self) -> set[int]:
        with reading(self.origin.folder) as database:
            return {number for number, _ in Journal(database).used(self.origin.stored.number)}

    @cached_property
    def _recorded_answers(self) -> Answers | None:
        return answers_of(self.origin)


def _turns(events: Sequence[Event]) -> list[Row]:
    """Return the fields with which an edit names each turn of these events. One with tool calls is no one message."""
    messages: dict[Place, int | None] = {}
    for event in events:
        messages.setdefault(event.place.turn, None if event.origin == "tool call" else event.entry)
    return [{"message": message, **turn._asdict()} for turn, message in messages.items()]


def _arm(patch: Patch, replay: Replay) -> Condition:
    purpose = {**patch.patched.purpose, "purpose": REPLAY, "replicate": replay.replicate, "pair": replay.pair}
    return replace(patch.patched if replay.applied else patch.base, purpose=purpose)


async def _measured(recorded: Answers | None, arm: Condition, group: Group) -> Row:
    pair = arm.purpose["pair"]
    return await measure_arm(recorded, None if pair is None else int(pair), arm, group)


async def _unrecorded(arm: Condition, group: Group) -> Outcome:
    return Outcome(await measure_arm(None, None, arm, group), record=None)
