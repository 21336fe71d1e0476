"""The entries of a trial that could be a cause, and the ways of removing them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from swarmlens.analysis.explain.suspects import suspicion_of
from swarmlens.core.questions import Place
from swarmlens.core.trace import Event
from swarmlens.errors import InputError

MAX_ENTRIES = 20_000
MOST_ANSWERS_AT_ONCE = 100
"""How many answers one replay can redraw or hand over by name. Each takes an interceptor of its own."""
Way = Literal["drop", "redraw", "trusted"]
"""A message is hidden from its readers. An answer is drawn again, or is given by a trusted model."""
_ASKED_FOR = ("agent", "tool call")
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


class Removal(NamedTuple):
    """What one replay changes. All that comes before it is held as it was recorded, and all that follows is redrawn."""

    way: Way
    items: tuple[int, ...]
    """Positions among the candidates, in order."""
    agents: tuple[int, ...] = ()
    """If any, the items are all that these agents said, and whatever else they say in a replay goes too."""


@dataclass(frozen=True)
class Candidates:
    """Messages and answers, in the order of the trace."""

    events: Sequence[Event]
    is_message: Mask
    """Whether dropping it would change what somebody is shown."""
    moments: Indices
    """Entries of one moment are said at once, so removing one of them redraws none of the others."""
    suspicion: Floats
    """The share that each has in starting the words that spread."""

    @classmethod
    def of(cls, trace: Iterable[Event], times: Mapping[Place, int] | None = None) -> Self:
        """`times` tells when each question was asked, where steps are no shared clock."""
        events: dict[int, Event] = {}
        for event in trace:
            events[event.entry] = event
            if len(events) > MAX_ENTRIES:
                raise InputError(f"explain takes a trial of at most {MAX_ENTRIES:,} entries, and this one has more")
        messages = _messages(events)
        kept = [
            event
            for event in events.values()
            if event.place.agent >= 0 and (event.entry in messages or event.origin in _ASKED_FOR)
        ]
        if not kept:
            raise InputError("no agent answers or reads anything in this trial, so there is nothing to remove")
        scores = suspicion_of(events.values())
        suspicion = np.array([scores[event.entry] for event in kept], float)
        return cls(
            events=kept,
            is_message=np.array([event.entry in messages for event in kept]),
            moments=_moments(kept, times or {}),
            suspicion=suspicion / max(suspicion.sum(), 1),
        )

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def agents(self) -> Indices:
        return np.array([event.place.agent for event in self.events])

    @cached_property
    def is_answer(self) -> Mask:
        """Whether an agent was asked for it, unlike a plant or a tool's result."""
        return np.array([event.origin in _ASKED_FOR for event in self.events])

    @cached_property
    def turns(self) -> Indices:
        """For each candidate, the first one of its turn. Only a turn with tool calls has more than one."""
        firsts: dict[Place, int] = {}
        return np.array([firsts.setdefault(event.place.turn, item) for item, event in enumerate(self.events)])

    @cached_property
    def is_scripted(self) -> Mask:
        return np.array([event.origin == "script" for event in self.events])

    @cached_property
    def share_later(self) -> Floats:
        """For each candidate, the share of all answers that come at a later moment, and that a replay must pay for."""
        so_far = np.bincount(self.moments, self.is_answer).cumsum()
        return np.asarray(1 - so_far[self.moments] / max(so_far[-1], 1))

    def met_on_the_way(self, marks: Floats) -> Floats:
        """For each row of marks and each candidate, return how many marked entries its words would meet on average.

        The words pass to one of its readers at random, and so on to the end. So a summary of everything counts as 1.
        """
        return np.asarray(self._visits(marks.T).T - marks)

    @cached_property
    def _visits(self) -> Callable[[Floats], Floats]:
        from scipy.sparse import csc_array, identity  # Slow to import.
        from scipy.sparse.linalg import splu

        items = {event.entry: item for item, event in enumerate(self.events)}
        reads = [
            [items[read] for read in event.reads if read in items and not _is_result(event, self.events[items[read]])]
            for event in self.events
        ]
        sources, starts = np.fromiter(chain(*reads), np.intp), np.cumsum([0, *map(len, reads)])
        passes = csc_array((1 / np.bincount(sources)[sources], sources, starts), shape=(len(self), len(self)))
        # Every read points backwards, so the matrix is triangular, and its own order needs no fill.
        return splu(identity(len(self), format="csc") - passes, permc_spec="NATURAL").solve

    def removable(self, way: Way) -> Indices:
        return np.flatnonzero(self.is_message if way == "drop" else self.is_answer)

    def of_items(self, way: Way, items: tuple[int, ...]) -> Removal:
        """Return the removal of some candidates. An agent can only be asked again for whole turns."""
        if way == "drop":
            return Removal(way, items)
        is_removed = np.isin(self.turns, self.turns[list(items)]) & self.is_answer
        return Removal(way, tuple(np.flatnonzero(is_removed).tolist()))

    def of_agents(self, way: Way, agents: Iterable[int]) -> Removal:
        """Return the removal of all that some agents say."""
        items, listed = self.removable(way), sorted(agents)
        return Removal(way, tuple(items[np.isin(self.agents[items], listed)].tolist()), tuple(listed))


def _is_result(event: Event, call: Event) -> bool:
    """Say whether an entry is a call's own result. That is no relay, since the call has acted by then."""
    return event.origin == "tool result" and call.place.turn == event.place.turn


def _messages(events: dict[int, Event]) -> set[int]:
    """Return the entries that reach another agent, or that bring an agent something from outside the group."""
    heard, reread, found = set[int](), set[int](), set[int]()
    for event in events.values():
        others = [read for read in event.reads if events[read].place.agent != event.place.agent]
        heard.update(others)
        reread.update(event.reads)
        if event.origin == "tool result" and not others:
            found.add(event.entry)
    # In a program with one system prompt, every call counts as the same agent's.
    is_solo = len({event.place.agent for event in events.values()}) == 1
    return reread if is_solo else heard | found


def _moments(events: Sequence[Event], times: Mapping[Place, int]) -> Indices:
    moments, current = [], set[int]()
    moment, last_time = -1, None
    for event in events:
        time = times.get(event.place, event.place.step)
        if time != last_time or not current.isdisjoint(event.reads):
            moment, current, last_time = moment + 1, set(), time
        current.add(event.entry)
        moments.append(moment)
    return np.array(moments)
