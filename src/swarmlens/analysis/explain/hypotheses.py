"""The explanations that a search weighs, and what each predicts of a replay. They come in families, as arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.analysis.explain.candidates import MOST_ANSWERS_AT_ONCE, Candidates, Indices, Mask, Removal, Way

Floats = NDArray[np.float64]
Cause = Literal["messages", "agent", "luck", "none", "unresolved"]

Relays = tuple[tuple[int, ...], ...]
"""Messages, or all of an agent's, that a cause must pass through. Removing them works too, but they are its path."""

_CHANCE_OF_CHANNEL = 0.25
_STEEPNESS = 3
"""Removing a share of what an agent says does this power of that share of the good."""
_ALONE, _WITH_EARLIER, _RELAYED = range(3)
_CHANCES_OF_ROLES = np.array([0.62, 0.25, 0.13])
"""A message completes the cause, or earlier ones must go with it, or it only relays an earlier cause."""


class Hypothesis(NamedTuple):
    cause: Cause
    removal: Removal
    """The replay that would confirm it."""


class Tests:
    """Some removals as arrays, with a row for each. One that is not `applied` only redraws what follows it."""

    def __init__(self, candidates: Candidates, removals: Sequence[Removal], applied: bool = True) -> None:
        shape, moments = (len(removals), len(candidates)), candidates.moments
        self.masks: dict[Way, Mask] = {way: np.zeros(shape, bool) for way in ("drop", "redraw", "trusted")}
        if applied:
            for row, removal in enumerate(removals):
                self.masks[removal.way][row, np.array(removal.items)] = True
        self.first = np.array([removal.items[0] for removal in removals])
        self.first_moment = moments[self.first]
        is_later = (moments > self.first_moment[:, None]) & ~candidates.is_scripted
        self.afresh: Mask = is_later | self.masks["redraw"] | self.masks["trusted"]
        """What is not said as it was recorded."""
        self._starts = np.flatnonzero(np.diff(moments, prepend=-1))
        self._candidates = candidates
        self.share_dropped: Floats = self.masks["drop"].sum(axis=1) / max(candidates.is_message.sum(), 1)
        self.silenced: Floats = self.share_of_moments("drop") ** 2
        """For each moment, how nearly all its messages are dropped."""
        fullest = np.maximum.accumulate(self.silenced[:, ::-1], axis=1)[:, ::-1]
        self.cut: Floats = np.pad(fullest[:, 1:], ((0, 0), (0, 1)))
        """For each moment, how nearly some later moment is silenced, which may stop a cause from spreading."""

    def share_of_moments(self, way: Way) -> Floats:
        """Return the share of each moment's entries that is removed in one way."""
        totals = np.bincount(self._candidates.moments[self._candidates.removable(way)], minlength=len(self._starts))
        return np.asarray(np.add.reduceat(self.masks[way], self._starts, axis=1, dtype=float) / np.maximum(totals, 1))

    def removes(self, way: Way) -> Mask:
        """Return what is surely gone, of the causes that can be removed in one way."""
        if way == "redraw":
            return self.afresh
        return self.masks["trusted"] | self.masks[way]

    def may_remove(self, way: Way) -> Mask:
        """Return the same, with the messages that are written afresh, and so may or may not be said again."""
        return self.removes(way) | self.afresh if way == "drop" else self.removes(way)


class Exposure(NamedTuple):
    """For each test and each hypothesis, three numbers from 0 to 1."""

    removed: Floats
    """How much of the cause is removed."""
    unsaid: Floats
    """The same, if a cause that is drawn afresh does not come back."""
    cut: Floats
    """How much of what could relay it is removed."""


class Family(ABC):
    prior: Floats
    way: Way
    positions: Indices
    """For each hypothesis, the candidate around which tests would tell most about it."""
    needed: tuple[int, ...] = ()
    """The candidates that every hypothesis of the family removes."""

    @abstractmethod
    def exposure(self, tests: Tests) -> Exposure: ...

    @abstractmethod
    def hypothesis(self, index: int) -> Hypothesis | None:
        """Return an explanation, or None if it is only a part of one, which `refined` would complete."""

    def channel(self, index: int) -> int | None:
        """Return the agent through which a hypothesis says that its cause must pass, if there is one."""
        return None

    def refined(self, index: int) -> list["Family"]:
        raise AssertionError("every hypothesis of this family is whole")


class Sets(Family):
    """The earliest minimal set, found from its last member backwards, so that the work grows linearly.

    Each candidate before `limit` has three hypotheses, one for each role that it can have.
    """

    def __init__(
        self,
        candidates: Candidates,
        way: Way,
        chance: float,
        limit: int,
        needed: tuple[int, ...] = (),
        relays: Relays = (),
    ) -> None:
        self._candidates, self.way, self.needed, self._relays = candidates, way, needed, relays
        pool = candidates.removable(way)
        if way == "redraw":  # Nothing follows an answer at the last moment, so a slip there is luck.
            pool = pool[candidates.moments[pool] < candidates.moments[-1]]
        self._pool = pool[pool < limit]
        # An early entry has more time to spread, and one that nobody reads can act only through the world.
        is_read = candidates.is_message[self._pool]
        self._weights = (0.5 + candidates.share_later[self._pool]) * np.where(is_read, 1, 0.3)
        self._before = self._weights.cumsum() - self._weights
        # Redrawing an entry redraws all that follows it, so there a set could never be told from its first member.
        followers = self._weights * self._before * (way != "redraw")
        roles = np.stack([self._weights, followers, followers])
        prior = roles / np.maximum(roles.sum(axis=1, keepdims=True), 1e-300) * _CHANCES_OF_ROLES[:, None]
        self.prior = chance * prior.ravel() / max(prior.sum(), 1e-300)
        self.positions = np.tile(self._pool, 3)

    def exposure(self, tests: Tests) -> Exposure:
        last = np.maximum(self.positions, max(self.needed, default=0))
        cut = tests.cut[:, self._candidates.moments[last]]
        removed = tests.removes(self.way)
        return Exposure(self._covered(removed, removed), self._covered(tests.may_remove(self.way), removed), cut)

    def _covered(self, gone: Mask, relays_gone: Mask) -> Floats:
        """Relays have a mask of their own, since one that is only drawn afresh passes the cause on again."""
        own = gone[:, self._pool]
        weighted = own * self._weights
        earlier = (weighted.cumsum(axis=1) - weighted) / np.maximum(self._before, 1e-9)
        roles = np.hstack([own, own * earlier, np.maximum(relays_gone[:, self._pool], earlier)])
        is_rest_gone = gone[:, list(self.needed)].all(axis=1, keepdims=True)
        return np.asarray(np.maximum(roles, _share_cut(relays_gone, self._relays)) * is_rest_gone)

    def hypothesis(self, index: int) -> Hypothesis | None:
        if index // len(self._pool) != _ALONE:
            return None
        return Hypothesis("messages", Removal(self.way, (int(self.positions[index]), *self.needed)))

    def channel(self, index: int) -> int | None:
        return _agent_among(self._relays, self._candidates)

    def refined(self, index: int) -> list[Family]:
        item, chance = int(self.positions[index]), float(self.prior[index])
        if index // len(self._pool) == _WITH_EARLIER:
            return [Sets(self._candidates, self.way, chance, item, (item, *self.needed), self._relays)]
        return [Sets(self._candidates, self.way, chance, item, self.needed, ((item,), *self._relays))]


class Agents(Family):
    """One agent keeps bringing the outcome about, so that most of what it says must go.

    Each agent has a second hypothesis: that it is only the channel through which a cause elsewhere spreads.
    """

    def __init__(self, candidates: Candidates, way: Way, chance: float, relays: Relays = ()) -> None:
        self._candidates, self.way, self._relays = candidates, way, relays
        self._pool = pool = np.setdiff1d(candidates.removable(way), list(chain(*relays)))
        agents, counts = np.unique(candidates.agents[pool], return_counts=True)
        agents = agents[counts > 1]  # An agent with one message is no more than that message.
        self._own = [pool[candidates.agents[pool] == agent] for agent in agents]
        length = candidates.moments[-1] + 1
        self._said_by = [
            np.bincount(candidates.moments[own], minlength=length).cumsum() / len(own) for own in self._own
        ]
        """For each agent and moment, the share of its entries that it has said."""
        self.agents = np.tile(agents, 2)
        can_relay = way == "drop" and not relays and len(set(candidates.agents[pool])) > 1
        roles = [1 - _CHANCE_OF_CHANNEL, _CHANCE_OF_CHANNEL * can_relay]
        self.prior = np.repeat(roles, len(agents)) * chance / max(len(agents), 1)
        self.positions = np.array([own[-1] for own in self._own] * 2, np.intp)

    def exposure(self, tests: Tests) -> Exposure:
        gone = tests.removes(self.way)
        counts = np.stack([gone[:, own].sum(axis=1) for own in self._own], axis=1)
        sizes = np.array(list(map(len, self._own)))
        others = (gone[:, self._pool].sum(axis=1, keepdims=True) - counts) / np.maximum(len(self._pool) - sizes, 1)

        def covered(own: Floats) -> Floats:
            return np.maximum(np.hstack([own, np.maximum(own, others**2)]), _share_cut(gone, self._relays))

        # Nobody knows how much of what it says must go, so the two ends of that range are left to the noise.
        least, most = (counts / sizes) ** _STEEPNESS, np.minimum(1.3 * counts / sizes, 1)
        # Silencing a moment stops only what the agent has said by then.
        stopped = np.stack([(tests.silenced * said**_STEEPNESS).max(axis=1) for said in self._said_by], axis=1)
        # What one agent keeps up against the odds is also weakened by thinning out the others.
        cut = np.tile(np.maximum(stopped, others**2), 2)
        return Exposure(covered(least), covered(most), cut)

    def hypothesis(self, index: int) -> Hypothesis | None:
        if index >= len(self._own):
            return None
        return Hypothesis("agent", self._candidates.of_agents(self.way, [int(self.agents[index])]))

    def channel(self, index: int) -> int | None:
        return int(self.agents[index]) if index >= len(self._own) else _agent_among(self._relays, self._candidates)

    def refined(self, index: int) -> list[Family]:
        own, chance = tuple(self._own[index - len(self._own)].tolist()), float(self.prior[index])
        relays = (own, *self._relays)
        return [
            Sets(self._candidates, self.way, 0.75 * chance, own[-1], relays=relays),
            Agents(self._candidates, self.way, 0.25 * chance, relays),
        ]


def _agent_among(relays: Relays, candidates: Candidates) -> int | None:
    return next((int(candidates.agents[relay[0]]) for relay in relays if len(relay) > 1), None)


def _share_cut(gone: Mask, relays: Relays) -> Floats:
    """Return a column that says how nearly each test removes one of a cause's only ways out."""
    shares = [gone[:, list(relay)].mean(axis=1) ** _STEEPNESS for relay in relays]
    return np.asarray(np.max([np.zeros(len(gone)), *shares], axis=0))[:, None]


class Luck(Family):
    """No one entry is to blame. The outcome was settled by chance, either at one moment or gradually up to it."""

    way = "redraw"

    def __init__(self, candidates: Candidates, chance: float) -> None:
        self._candidates = candidates
        answers = candidates.removable("redraw")
        moments, starts, counts = np.unique(candidates.moments[answers], return_index=True, return_counts=True)
        is_last = moments == candidates.moments[-1]
        sudden, gradual = (counts > 1) | is_last, moments > moments[0] + 2
        self._moments = np.concatenate([moments[sudden], moments[gradual]])
        self._is_gradual = np.arange(len(self._moments)) >= sudden.sum()
        self.positions = answers[np.concatenate([starts[sudden], starts[gradual]])]
        weights = np.concatenate([np.where(is_last, len(moments), 1)[sudden], np.ones(gradual.sum())])
        self.prior = chance * weights / max(weights.sum(), 1)

    def exposure(self, tests: Tests) -> Exposure:
        first = tests.first_moment[:, None]
        shares = tests.share_of_moments("redraw") + tests.share_of_moments("trusted")
        sudden = np.maximum(first < self._moments, shares[:, self._moments])
        gradual = np.maximum(1 - first / np.maximum(self._moments, 1), 0)
        removed = np.where(self._is_gradual, gradual, sudden)
        return Exposure(removed, removed, np.zeros_like(removed))

    def hypothesis(self, index: int) -> Hypothesis:
        answers = self._candidates.removable("redraw")
        moments = self._candidates.moments[answers]
        start = moments[0] if self._is_gradual[index] else self._moments[index]
        return Hypothesis("luck", Removal("redraw", tuple(answers[moments == start][:MOST_ANSWERS_AT_ONCE].tolist())))


class Nothing(Family):
    """No removal changes the outcome."""

    def __init__(self, candidates: Candidates, chance: float) -> None:
        self.way = "drop" if candidates.is_message.any() else "redraw"
        items = candidates.removable(self.way).tolist()
        self._everything = Removal(self.way, tuple(items if self.way == "drop" else items[:MOST_ANSWERS_AT_ONCE]))
        self.prior, self.positions = np.array([chance]), np.array(self._everything.items[-1:])

    def exposure(self, tests: Tests) -> Exposure:
        never = np.zeros((len(tests.first), 1))
        return Exposure(never, never, never)

    def hypothesis(self, index: int) -> Hypothesis:
        return Hypothesis("none", self._everything)


def first_families(candidates: Candidates, has_trusted: bool) -> list[Family]:
    """Return every kind of explanation, with its chance before any replay."""
    size = len(candidates)
    families = [Sets(candidates, "drop", 0.55, size), Agents(candidates, "drop", 0.15), Nothing(candidates, 0.12)]
    if candidates.is_answer.any():
        families += [Sets(candidates, "redraw", 0.1, size), Luck(candidates, 0.08)]
    if has_trusted:
        families += [Sets(candidates, "trusted", 0.15, size), Agents(candidates, "trusted", 0.15)]
    return [family for family in families if len(family.prior)]
