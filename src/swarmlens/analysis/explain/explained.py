"""The explanation of one trial, and how a folder keeps it: as the measures of a trial that is set aside."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from swarmlens.analysis.effects import failed_in
from swarmlens.analysis.explain.candidates import Way
from swarmlens.analysis.explain.hypotheses import Cause
from swarmlens.analysis.explain.path import Link, path_from, shortened
from swarmlens.analysis.explain.replaying import TrialReplayer
from swarmlens.analysis.explain.search import Finding, Outcome
from swarmlens.core.edits import spelled
from swarmlens.core.questions import Place
from swarmlens.core.results.samples import Row
from swarmlens.core.trace import Event
from swarmlens.errors import InputError
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import StoredStudy
from swarmlens.stats import columns
from swarmlens.store.database import reading, writing
from swarmlens.store.ledger import Heading, Ledger, pack

_PURPOSE = "explanation"
_MOST_PATHS = 3
_MOST_QUOTED = 5


class Explained(BaseModel):
    trial: str
    measure: str
    recorded: float
    direction: Literal["up", "down"] | None
    cause: Cause
    removal: Way | None = None
    entries: list[int] = []
    places: list[Place] = []
    agents: list[int] = []
    speakers: list[str] = []
    """The agents, as the transcript names them."""
    steps: list[int] = []
    """Those of the entries or, for luck, the step from which answers were redrawn."""
    text: str = ""
    effect: float | None
    effect_low: float | None
    effect_high: float | None
    replicates: int
    unmeasured: int = 0
    """How many of the replicates lack a value, and are left out of the effect."""
    replays: int
    calls: int
    failed_replies: int
    edits: str | None = None
    """The patch that removes the cause."""
    paths: list[list[Link]] = []
    limit: Literal["replays", "calls", "stopped"] | None = None
    """What ended an unresolved search."""

    @property
    def is_one_turn(self) -> bool:
        """Whether the cause is a turn with tool calls, which replays could only ask for as a whole."""
        return self.removal != "drop" and len(self.places) > 1 and len({place.turn for place in self.places}) == 1

    @classmethod
    def of(cls, finding: Finding, outcome: Outcome, replayer: TrialReplayer, replays: int) -> Self:
        values: Row = {
            "trial": replayer.origin.stored.id,
            "measure": outcome.measure,
            "recorded": outcome.value,
            "direction": {1: "up", -1: "down"}.get(outcome.direction),
            "cause": finding.cause,
            **columns("effect", finding.effect),
            "replicates": len(finding.pairs),
            "unmeasured": outcome.unmeasured(finding.pairs),
            "replays": replays,
            "calls": replayer.calls,
            "failed_replies": failed_in(finding.pairs),
        }
        if (removal := finding.removal) is None:
            limit = "calls" if replayer.ran_out_of_calls else "stopped" if replayer.stopped else "replays"
            return cls.model_validate(values | {"limit": limit})
        events = [replayer.candidates.events[item] for item in removal.items]
        values["removal"] = removal.way
        if finding.cause == "luck":
            values["steps"] = [events[0].place.step]
        elif finding.cause != "none":
            values |= _named(events, list(replayer.origin.trace.events()), is_agent=finding.cause == "agent")
            # A trusted model's name can hold a private path, which an export would not find here.
            values["edits"] = None if removal.way == "trusted" else spelled(replayer.edits_of(removal))
        return cls.model_validate(values)

    def keep(self, origin: RecordedTrial, heading: Heading) -> None:
        """Store it in place of an earlier answer for the same trial and measure, unless only that one was resolved."""
        purpose = {"purpose": _PURPOSE, "parent": origin.design.id, "measure": self.measure}
        condition, seed = replace(origin.condition, purpose=purpose), origin.stored.seed
        with writing(origin.folder) as database:
            ledger = Ledger(database)
            ledger.plan(heading, {condition.id: condition.store(database)}, [seed])
            (trial,) = ledger.trials(condition.id, seed)
            if self.cause != "unresolved" or trial.measures.get("cause") in (None, "unresolved"):
                ledger.finish(trial.number, self.model_dump_json(), pack(b""))


def _named(events: Sequence[Event], trace: Sequence[Event], is_agent: bool) -> Row:
    """Return the fields that tell of the entries which were found to be the cause."""
    by_entry = {event.entry: event for event in trace}
    sources = events[:1] if is_agent else events[:_MOST_PATHS]
    speakers = {event.place.agent: event.speaker or f"agent {event.place.agent}" for event in reversed(events)}
    return {
        "entries": [event.entry for event in events],
        "places": [event.place for event in events],
        "agents": sorted(speakers),
        "speakers": [speakers[agent] for agent in sorted(speakers)],
        "steps": sorted({event.place.step for event in events}),
        "text": "\n".join(shortened(event.words) for event in events[:_MOST_QUOTED]),
        "paths": [path_from(by_entry[event.entry], trace) for event in sources],
    }


def kept_explanations(study: StoredStudy) -> Iterator[Explained]:
    with reading(study.folder) as database:
        ledger = Ledger(database)
        for condition in ledger.designs(_PURPOSE):
            for trial in ledger.complete(condition):
                try:
                    yield Explained.model_validate(trial.measures)
                except ValidationError:
                    raise InputError(f"the explanation that is stored as {trial.id} cannot be read") from None
