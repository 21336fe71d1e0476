"""How likely each explanation is, given the replays so far. The noise of a replay is learnt along with it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.analysis.explain.candidates import Candidates, Indices, Removal
from swarmlens.analysis.explain.hypotheses import Exposure, Family, Floats, Hypothesis, Tests, first_families

_REFINED_AT = 0.25
_SLIGHT = 0.05
_PATIENCE = 60
_MOST_REFINEMENTS = 25
_LEVELS = 10
"""Exposures are rounded to tenths, so that the many hypotheses which predict alike are scored once."""


class Noise(NamedTuple):
    """What is unknown about a trial beside its cause. Each field is an array."""

    base: Floats
    """The chance that a replay changes the outcome although the cause is in place."""
    rescue: Floats
    """The same with the cause removed."""
    one_off: Floats
    """The chance that the cause is not said again when it is drawn afresh."""
    spill: Floats
    """How much it helps to silence a later moment."""
    needs_many: Floats
    """1 if the group needs many of its other messages, so that dropping over half of them fails for that reason."""
    needs_most: Floats
    """1 if dropping even a third of them does."""

    def chance_of_change(self, exposure: Exposure, share_dropped: Floats | float) -> Floats:
        removed = exposure.removed + self.one_off * (exposure.unsaid - exposure.removed)
        removed = removed + (1 - removed) * self.spill * exposure.cut
        spoiled = self.needs_many * np.minimum(share_dropped / 0.6, 1) ** 4
        spoiled = spoiled + self.needs_most * np.minimum(share_dropped / 0.3, 1) ** 2
        return np.asarray(self.base + (self.rescue - self.base) * removed * (1 - spoiled))


def _noise_grid() -> tuple[Floats, Floats]:
    """Return a row for each combination of `Noise`, and the prior chance of each."""
    bases = {0.03: 0.35, 0.14: 0.35, 0.3: 0.2, 0.5: 0.1}
    rescues = {0.45: 0.1, 0.7: 0.25, 0.86: 0.35, 0.97: 0.3}
    one_offs = {0: 0.5, 0.55: 0.2, 1: 0.3}
    spills = {0.05: 0.5, 0.85: 0.5}
    needs = {(0, 0): 0.78, (1, 0): 0.15, (0, 1): 0.07}
    axes: list[Mapping[Any, float]] = [bases, rescues, one_offs, spills, needs]
    grid = np.array([np.hstack(values) for values in product(*axes)])
    chances = np.prod(list(product(*(axis.values() for axis in axes))), axis=1)
    is_felt = grid[:, 1] - grid[:, 0] > 0.25
    return grid[is_felt], chances[is_felt] / chances[is_felt].sum()


_GRID, _CHANCES = _noise_grid()


class Observation(NamedTuple):
    removal: Removal
    applied: bool
    move: float
    """How far the measure moved from its recorded value, in a direction that counts."""


class Sampled(NamedTuple):
    """Hypotheses of one family that stand for the posterior."""

    family: Family
    indices: Indices
    weights: Floats
    noise: Noise
    """The noise that each of them expects."""


class Posterior:
    def __init__(self, candidates: Candidates, has_trusted: bool) -> None:
        self.scale = 0.0
        """The largest move so far. A replay counts as a change by the share of this that it moves the measure."""
        self._candidates = candidates
        self._observations: list[tuple[Tests, float]] = []
        self._families = first_families(candidates, has_trusted)
        self._scores = [self._scored(family) for family in self._families]
        self._refinements = 0
        self._ruled_out: set[Hypothesis] = set()
        self._weigh()

    def observe(self, observations: Iterable[Observation]) -> None:
        new = [(Tests(self._candidates, [removal], applied), move) for removal, applied, move in observations]
        self._observations += new
        if (largest := max((move for _, move in new), default=0)) > self.scale:
            self.scale = largest
            self._scores = [self._scored(family) for family in self._families]
        else:
            for family, scores in zip(self._families, self._scores, strict=True):
                self._add(scores, family, new)
        self._weigh()
        while self._refine():
            self._weigh()

    def rule_out(self, hypothesis: Hypothesis) -> None:
        """Give up an explanation that fresh replicates did not confirm."""
        self._ruled_out.add(hypothesis)
        for family, masses in zip(self._families, self._masses, strict=True):
            for index in np.flatnonzero(masses > 1e-6).tolist():
                if family.hypothesis(index) == hypothesis:
                    family.prior[index] = 0
        self._weigh()

    def best(self) -> tuple[Hypothesis | None, float]:
        """Return the likeliest whole explanation with its chance. Luck counts as one, whenever it struck."""
        chances = self._whole_explanations()
        if not chances:
            return None, 0
        best = max(chances, key=chances.__getitem__)
        if best.cause == "luck":
            return best, sum(chance for other, chance in chances.items() if other.cause == "luck")
        return best, chances[best]

    def chance_of_starting_with(self, first: Removal) -> float:
        """Return the chance that the cause is one message, or a set of messages in which it comes first."""
        return sum(
            chance
            for (cause, removal), chance in self._whole_explanations().items()
            if cause == "messages" and (removal.way, removal.items[:1]) == (first.way, first.items)
        )

    def _whole_explanations(self) -> dict[Hypothesis, float]:
        chances: defaultdict[Hypothesis, float] = defaultdict(float)
        for family, masses in zip(self._families, self._masses, strict=True):
            for index in np.flatnonzero(masses > 1e-3).tolist():
                if hypothesis := family.hypothesis(index):
                    chances[hypothesis] += masses[index]
        return chances

    def best_channel(self) -> tuple[Hypothesis | None, float]:
        """Return the agent whose silence is likeliest to work, whether it is the source or only passes a cause on."""
        chances: defaultdict[Hypothesis, float] = defaultdict(float)
        agents = {agent: self._candidates.of_agents("drop", [agent]) for agent in set(self._candidates.agents.tolist())}
        for family, masses in zip(self._families, self._masses, strict=True):
            for index in np.flatnonzero(masses > 1e-3).tolist():
                if (agent := family.channel(index)) is not None:
                    chances[Hypothesis("agent", agents[agent])] += masses[index]
                elif (hypothesis := family.hypothesis(index)) and hypothesis.cause == "agent":
                    chances[hypothesis] += masses[index]
        left = [(hypothesis, chance) for hypothesis, chance in chances.items() if hypothesis not in self._ruled_out]
        return max(left, key=lambda pair: pair[1], default=(None, 0))

    def likeliest_parts(self, removal: Removal, count: int) -> list[Removal]:
        """Return those of a removal's items that are likeliest to be the cause alone, each as a removal."""
        chances = {Removal(removal.way, (item,)): 0.0 for item in removal.items}
        for family, masses in zip(self._families, self._masses, strict=True):
            for index in np.flatnonzero(np.isin(family.positions, removal.items)).tolist():
                if (hypothesis := family.hypothesis(index)) and hypothesis.removal in chances:
                    chances[hypothesis.removal] += masses[index]
        return sorted(chances, key=chances.__getitem__, reverse=True)[:count]

    def sample(self, size: int) -> list[Sampled]:
        """Take hypotheses at even steps through the posterior. No chance enters, so a resumed search repeats itself."""
        sampled, start = [], 0.0
        for family, masses, joint in zip(self._families, self._masses, self._joint, strict=True):
            ends = start + masses.cumsum()
            counts = np.diff(np.floor(size * np.concatenate([[start], ends]) + 0.5))
            start = ends[-1]
            if len(indices := np.flatnonzero(counts)):
                expected = joint[indices] @ _GRID / joint[indices].sum(axis=1, keepdims=True)
                sampled.append(Sampled(family, indices, counts[indices] / size, Noise(*expected.T)))
        return sampled

    def _scored(self, family: Family) -> NDArray[np.float32]:
        """Return the log likelihood of all replays for each hypothesis and noise, with the noise's own prior."""
        scores = np.tile(np.log(_CHANCES).astype(np.float32), (len(family.prior), 1))
        self._add(scores, family, self._observations)
        return scores

    def _add(self, scores: NDArray[np.float32], family: Family, observations: Sequence[tuple[Tests, float]]) -> None:
        shape = (_LEVELS + 1,) * 3
        for test, move in observations:
            levels = tuple(np.rint(_LEVELS * part[0]).astype(int) for part in family.exposure(test))
            codes, rows = np.unique(np.ravel_multi_index(levels, shape), return_inverse=True)
            distinct = Exposure(*(level[:, None] / _LEVELS for level in np.unravel_index(codes, shape)))
            chance = Noise(*_GRID.T).chance_of_change(distinct, test.share_dropped[0])
            change = move / self.scale if move else 0
            scores += (change * np.log(chance) + (1 - change) * np.log1p(-chance)).astype(np.float32)[rows]

    def _weigh(self) -> None:
        pairs = list(zip(self._families, self._scores, strict=True))
        top = max(scores.max() for _, scores in pairs)
        # The floor keeps the arithmetic away from tiny floats, which are slow.
        self._joint = [np.exp(np.maximum(scores - top, -60)) for _, scores in pairs]
        masses = [family.prior * joint.sum(axis=1) for family, joint in zip(self._families, self._joint, strict=True)]
        total = sum(mass.sum() for mass in masses) or 1
        self._masses = [mass / total for mass in masses]

    def _refine(self) -> bool:
        """Replace a likely part of an explanation by the ways to complete it, and say whether there was one."""
        if self._refinements == _MOST_REFINEMENTS:
            return False
        parts = [
            (masses[index], number, index)
            for number, (family, masses) in enumerate(zip(self._families, self._masses, strict=True))
            for index in np.flatnonzero(masses > _SLIGHT).tolist()
            if family.hypothesis(index) is None
        ]
        if not parts:
            return False
        mass, number, index = max(parts)
        # Late in a search, parts that share the posterior among them would otherwise never be told apart.
        if mass < (_REFINED_AT if len(self._observations) < _PATIENCE else _REFINED_AT / 3):
            return False
        family = self._families[number]
        refined = [child for child in family.refined(index) if child.prior.any()]
        family.prior[index] = 0
        self._families += refined
        self._scores += map(self._scored, refined)
        self._refinements += 1
        return True
