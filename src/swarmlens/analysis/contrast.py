"""A patched trial beside its original: where they part, and what the patch cost in calls."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from swarmlens.core.questions import Place
from swarmlens.core.results.samples import Row
from swarmlens.core.trace import Event, Trace
from swarmlens.runner.condition import Condition
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.store.database import Database
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger


class Divergence(NamedTuple):
    """The first entry whose answer differs, as each transcript has it. A game that had ended has None."""

    entry: int | None
    original: str | None
    patched: str | None


class Calls(NamedTuple):
    made: int = 0
    """New calls at places that the original also reached."""
    reused: int = 0
    """Replies that were in the journal, or that another replicate had just paid for."""
    added: int = 0
    """New calls at places that it did not: the game ran longer, or the patch needed lone probes."""


def divergence(original: RecordedTrial, patched: RecordedTrial) -> Divergence | None:
    traces = original.trace, patched.trace
    for before, after in zip_longest(*map(spoken, traces)):
        if before and after and before.origin == after.origin == "script":
            continue  # A plant is no agent's answer.
        if not (before and after and said(before) == said(after)):
            lines = (event and trace.line(event) for trace, event in zip(traces, (before, after), strict=True))
            return Divergence((after or before).entry, *lines)
    return None


def spoken(trace: Trace) -> Iterator[Event]:
    """Yield the events of the game's own agents, which leaves out lone probes."""
    return (event for event in trace.events() if event.place.agent >= 0)


def said(event: Event) -> object:
    """Return all that makes an answer the same as another, reasons and private notes included."""
    return event.place, event.output, event.text


def trajectories(original: RecordedTrial, patched: RecordedTrial) -> list[Row]:
    """A row for each time, with each number of the game's trajectory in both trials. One that had ended has None."""
    rows: dict[float, Row] = {}
    for arm, played in (("original", original), ("patched", patched)):
        for point in played.trajectory():
            (clock, time), *numbers = point.items()
            blank = {f"{name}_{side}": None for name, _ in numbers for side in ("original", "patched")}
            rows.setdefault(time, {clock: time} | blank).update((f"{name}_{arm}", value) for name, value in numbers)
    return [rows[time] for time in sorted(rows)]


def switches(original: RecordedTrial, patched: RecordedTrial) -> Iterator[Row]:
    """Every switch of belief, in order. `trial` says whether it is in the original, the patched trial or both."""
    marked = (((switch, "original") for switch in original.switches()), ((s, "patched") for s in patched.switches()))
    for switch, found in groupby(heapq.merge(*marked, key=lambda item: item[0].entry), key=lambda item: item[0]):
        arms = [arm for _, arm in found]
        yield {"trial": "both" if len(arms) > 1 else arms[0], **switch._asdict()}


def calls_of(
    database: Database, original: RecordedTrial, groups: Sequence[Sequence[Condition]], known: int
) -> list[Calls]:
    """The calls behind each group of stored trials. Those numbered up to `known` were in the journal before."""
    journal, ledger, seed = Journal(database), Ledger(database), original.stored.seed
    used = [
        [use for c in group for t in ledger.trials(c.id, seed) for use in journal.used(t.number)] for group in groups
    ]
    reached = {event.place for event in spoken(original.trace)} if any(used) else set()
    counted, tallies = set[int](), []
    for uses in used:
        new = {number: Place(*place) for number, place in uses if number > known and number not in counted}
        counted |= new.keys()
        # The kind of a program's call goes on with the hash of its request.
        made = sum(place.turn in reached for place in new.values())
        tallies.append(Calls(made, len(uses) - len(new), len(new) - made))
    return tallies
