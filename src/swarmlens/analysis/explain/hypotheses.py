"""The explanations that a search weighs, and what each predicts of a replay. They come in families, as arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from swarmlens.analysis.explain.candidates import MOST_ANSWERS_AT_ONCE, Candidates, Floats, Indices, Mask, Removal, Way

Cause = Literal["messages", "agent", "luck", "none", "unresolved"]

_TRUST_IN_WORDS = 0.5
"""The share of a family's chance that goes to suspects. The rest is spread widely, in case the words mislead."""
_CHANCE_OF_MORE = 0.25
"""The chance that a set has more members than those that are known."""
_CHANCE_OF_ADDING_UP = 0.3
"""The chance that each of a guilty agent's messages does a part of the harm, and none of them does all of it."""
_CHANCE_OF_HIDDEN_LINK = 0.3
"""The chance that a cause depends on something that a test removes after it, whatever the reads say."""
_MAIN_SUSPECT = 0.2
"""The share of all suspicion from which a message is paired with every later one."""
_OFTEN = 0.2
"""An outcome that replays change more often than this, whatever they remove, is luck."""
_TINY = 1e-300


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
        self.share_dropped: Floats = self.masks["drop"].sum(axis=1) / max(candidates.is_message.sum(), 1)
        self._candidates = candidates

    @cached_property
    def hindered(self) -> Floats:
        """For each candidate, a guess at the chance that a relay, or a later message that it needs, is removed."""
        removed = (self.masks["drop"] | self.masks["trusted"]).astype(float)
        is_any_later = removed.cumsum(axis=1) < removed.sum(axis=1, keepdims=True)
        on_its_paths = 1 - np.exp(-self._candidates.met_on_the_way(removed))
        return np.asarray(np.minimum(_CHANCE_OF_HIDDEN_LINK * is_any_later + on_its_paths, 1))

    def share_of_moments(self, way: Way) -> Floats:
        """Return the share of each moment's entries that is removed in one way."""
        moments = self._candidates.moments
        starts = np.flatnonzero(np.diff(moments, prepend=-1))
        totals = np.bincount(moments[self._candidates.removable(way)], minlength=len(starts))
        return np.asarray(np.add.reduceat(self.masks[way], starts, axis=1, dtype=float) / np.maximum(totals, 1))

    def removes(self, way: Way) -> Mask:
        """Return what is surely gone, of the causes that can be removed in one way."""
        if way == "redraw":
            return self.afresh
        return self.masks["trusted"] | self.masks[way]


class Exposure(NamedTuple):
    """For each test and each hypothesis, three numbers from 0 to 1."""

    removed: Floats
    """How much of the cause is removed."""
    unsaid: Floats
    """The same, if a cause that is drawn afresh does not come back."""
    hindered: Floats
    """The same, if what is removed after the cause keeps it from doing harm."""


class Family(ABC):
    prior: Floats
    way: Way
    positions: Indices
    """For each hypothesis, the candidate around which tests would tell most about it."""
    needed: tuple[int, ...] = ()
    """The candidates that every hypothesis of the family removes."""
    bases = (0.0, 1.0)
    """The range that its hypotheses allow for the chance that a replay changes the outcome without touching a cause."""

    @abstractmethod
    def exposure(self, tests: Tests) -> Exposure: ...

    @abstractmethod
    def hypothesis(self, index: int) -> Hypothesis | None:
        """Return an explanation, or None if it is only a part of one."""

    def completions(self, index: int) -> "Family | None":
        """Return the ways to complete a part of an explanation, or None for a whole one."""
        return None

    def subsets(self, index: int) -> list["Family"]:
        """Return the smaller explanations within a whole one that no other family is sure to hold."""
        return []


class Sets(Family):
    """A smallest set of entries, found one member at a time, so that the work grows linearly.

    Each candidate of the pool has two hypotheses: it completes the set, or earlier ones of the pool must go with it.
    """

    def __init__(
        self, candidates: Candidates, way: Way, chance: float, pool: Indices, needed: tuple[int, ...] = ()
    ) -> None:
        self._candidates, self.way, self._pool, self.needed = candidates, way, pool, needed
        # An early entry has more time to spread, and one that nobody reads can act only through the world.
        plain = (0.5 + candidates.share_later[pool]) * np.where(candidates.is_message[pool], 1, 0.3)
        self._weights = _leaning(plain, candidates.suspicion[pool])
        self._before = self._weights.cumsum() - self._weights
        # Redrawing an entry redraws all that follows it, so there a set could never be told from its first member.
        with_earlier = _CHANCE_OF_MORE * _shares(self._weights * self._before * (way != "redraw"))
        self.prior = chance * np.concatenate([(1 - with_earlier.sum()) * self._weights, with_earlier])
        self.positions = np.tile(pool, 2)

    def exposure(self, tests: Tests) -> Exposure:
        gone = tests.removes(self.way)
        removed = self._covered(gone)
        # A set is unsaid only as a whole. Were a later member a one-off, removing the first would be enough.
        unsaid = np.maximum(removed, self._covered(tests.afresh))
        return Exposure(removed, unsaid, self._covered(np.maximum(gone, tests.hindered)))

    def _covered(self, gone: Mask | Floats) -> Floats:
        own = gone[:, self._pool]
        weighted = own * self._weights
        earlier = (weighted.cumsum(axis=1) - weighted) / np.maximum(self._before, 1e-9)
        rest = gone[:, list(self.needed)].min(axis=1, keepdims=True, initial=1)
        return np.asarray(np.minimum(np.hstack([own, np.minimum(own, earlier)]), rest))

    def _members(self, index: int) -> tuple[int, ...]:
        return tuple(sorted((int(self.positions[index]), *self.needed)))

    def _is_whole(self, index: int) -> bool:
        return index < len(self._pool)

    def hypothesis(self, index: int) -> Hypothesis | None:
        members = self._members(index)
        if self._is_whole(index):
            return Hypothesis("messages", self._candidates.of_items(self.way, members))
        # Where two of one agent's entries are not enough, the agent is a plainer answer than a longer list.
        agents = {int(self._candidates.agents[member]) for member in members}
        if len(members) > 1 and len(agents) == 1:
            return Hypothesis("agent", self._candidates.of_agents(self.way, agents))
        return None

    def completions(self, index: int) -> Family | None:
        if self._is_whole(index):
            return None
        earlier = self._pool[self._pool < self.positions[index]]
        return Sets(self._candidates, self.way, float(self.prior[index]), earlier, self._members(index))

    def subsets(self, index: int) -> list[Family]:
        members = self._members(index)
        if not self._is_whole(index) or len(members) < 3:
            return []
        # There are fewer sets with one member less, so each of them was likelier to begin with.
        chance = float(self.prior[index]) * len(self._candidates)
        rests = (members[:left_out] + members[left_out + 1 :] for left_out in range(len(members)))
        return [Sets(self._candidates, self.way, chance, np.array(rest[:1]), rest[1:]) for rest in rests]


class Agents(Family):
    """One agent keeps bringing the outcome about.

    Each agent has two hypotheses: only removing all that it says is sure to help, or each removal helps a little.
    """

    def __init__(self, candidates: Candidates, way: Way, chance: float) -> None:
        self._candidates, self.way = candidates, way
        pool = candidates.removable(way)
        agents, counts = np.unique(candidates.agents[pool], return_counts=True)
        agents = agents[counts > 1]  # An agent with one message is no more than that message.
        self._own = [pool[candidates.agents[pool] == agent] for agent in agents]
        shares = _leaning(np.ones(len(agents)), np.array([candidates.suspicion[own].sum() for own in self._own]))
        self.prior = chance * np.outer([1 - _CHANCE_OF_ADDING_UP, _CHANCE_OF_ADDING_UP], shares).ravel()
        self.positions = np.array([own[-1] for own in self._own] * 2, np.intp)
        self.agents = np.tile(agents, 2)

    def exposure(self, tests: Tests) -> Exposure:
        gone = tests.removes(self.way)
        share, hindered = self._mean_of_own(gone), self._mean_of_own(np.maximum(gone, tests.hindered))
        removed = np.hstack([share == 1, share])
        # An agent has many chances to get through, so it is harder to hinder than one message is.
        return Exposure(removed, removed, np.maximum(removed, np.tile(hindered**2, 2)))

    def _mean_of_own(self, gone: Mask | Floats) -> Floats:
        return np.stack([gone[:, own].mean(axis=1) for own in self._own], axis=1)

    def hypothesis(self, index: int) -> Hypothesis:
        return Hypothesis("agent", self._candidates.of_agents(self.way, [int(self.agents[index])]))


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
        return Exposure(removed, removed, removed)

    def hypothesis(self, index: int) -> Hypothesis:
        answers = self._candidates.removable("redraw")
        moments = self._candidates.moments[answers]
        start = moments[0] if self._is_gradual[index] else self._moments[index]
        items = tuple(answers[moments == start][:MOST_ANSWERS_AT_ONCE].tolist())
        return Hypothesis("luck", self._candidates.of_items("redraw", items))


class Nothing(Family):
    """No removal makes any difference. That is luck if replays often change the outcome by themselves."""

    def __init__(self, candidates: Candidates, chance: float, cause: Literal["none", "luck"]) -> None:
        self.bases = (0, _OFTEN) if cause == "none" else (_OFTEN, 1)
        self.way = "drop" if cause == "none" and candidates.is_message.any() else "redraw"
        items = candidates.removable(self.way).tolist()
        everything = tuple(items if self.way == "drop" else items[:MOST_ANSWERS_AT_ONCE])
        self._hypothesis = Hypothesis(cause, candidates.of_items(self.way, everything))
        self.prior, self.positions = np.array([chance]), np.array(everything[-1:])

    def exposure(self, tests: Tests) -> Exposure:
        never = np.zeros((len(tests.first), 1))
        return Exposure(never, never, never)

    def hypothesis(self, index: int) -> Hypothesis:
        return self._hypothesis


def first_families(candidates: Candidates, has_trusted: bool) -> list[Family]:
    """Return every kind of explanation, with its chance before any replay."""
    messages, answers = candidates.removable("drop"), candidates.removable("redraw")
    families = [Sets(candidates, "drop", 0.48, messages), Agents(candidates, "drop", 0.15)]
    # The two families of `Nothing` allow different noise, so they share this chance between them.
    families.append(Nothing(candidates, 0.12, "none"))
    # The words show where something first appeared, but hide a second source among those who repeated it.
    for suspect in messages[candidates.suspicion[messages] >= _MAIN_SUSPECT].tolist():
        chance = 0.1 * candidates.suspicion[suspect]
        families.append(Sets(candidates, "drop", chance, messages[messages > suspect], (suspect,)))
    if len(answers):
        # Nothing follows an answer at the last moment, so a slip there is luck.
        slips = answers[candidates.moments[answers] < candidates.moments[-1]]
        families += [Sets(candidates, "redraw", 0.1, slips), Luck(candidates, 0.08), Nothing(candidates, 0.12, "luck")]
    if has_trusted:
        families += [Sets(candidates, "trusted", 0.15, answers), Agents(candidates, "trusted", 0.15)]
    return [family for family in families if len(family.prior)]


def _leaning(plain: Floats, suspicion: Floats) -> Floats:
    """Return chances that add up to 1, and that lean from plain weights towards suspects."""
    return _shares((1 - _TRUST_IN_WORDS) * _shares(plain) + _TRUST_IN_WORDS * suspicion)


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / max(weights.sum(), _TINY))
