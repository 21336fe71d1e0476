"""How likely each explanation is, given the replays so far. The noise of a replay is learnt along with it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.analysis.explain.candidates import Candidates, Floats, Indices, Removal
from swarmlens.analysis.explain.hypotheses import Exposure, Family, Hypothesis, Tests, first_families
from swarmlens.analysis.explain.noise import GRID, GRID_CHANCES, Forecast, Noise

_SAMPLE = 200
_LOOKED_INTO = 0.25
"""The chance at which a part of a set is completed, and at which a large set is compared with its subsets."""
_PATIENCE = 60
"""After so many replays, a third of that chance is enough."""
_MOST_FAMILIES = 50
_LEVELS = 10
"""Exposures are rounded to tenths, so that the many hypotheses which predict alike are scored once."""


class Observation(NamedTuple):
    removal: Removal
    applied: bool
    move: float
    """How far the measure moved from its recorded value, in a direction that counts."""


class _Evidence(NamedTuple):
    test: Tests
    move: float
    consensus: float
    """The chance of a change, as it was forecast before the replay."""


class Sampled(NamedTuple):
    """Hypotheses of one family that stand for the posterior."""

    family: Family
    indices: Indices
    weights: Floats
    noise: Noise
    """The noise that each of them expects."""


def forecast_of(sampled: Sequence[Sampled], tests: Tests) -> tuple[Forecast, Floats]:
    """Return each hypothesis's forecast of each test, and a column with the consensus of those that do not abstain."""
    forecasts = []
    for some in sampled:
        exposure = Exposure(*(part[:, some.indices] for part in some.family.exposure(tests)))
        forecasts.append(some.noise.forecast(exposure, tests.share_dropped[:, None]))
    known, abstains = (np.hstack(parts) for parts in zip(*forecasts, strict=True))
    weights = np.concatenate([some.weights for some in sampled])
    # One more hypothesis, which hardly commits itself, gives a consensus even if all the others abstain.
    consensus = (known @ weights + 0.4 / _SAMPLE) / ((1 - abstains) @ weights + 1 / _SAMPLE)
    return Forecast(known, abstains), consensus[:, None]


class Posterior:
    def __init__(self, candidates: Candidates, has_trusted: bool) -> None:
        self.scale = 0.0
        """The largest move so far. A replay counts as a change by the share of this that it moves the measure."""
        self._candidates = candidates
        self._evidence: list[_Evidence] = []
        self._families = first_families(candidates, has_trusted)
        self._scores = [self._scored(family) for family in self._families]
        self._ruled_out: set[Hypothesis] = set()
        self._given_subsets: set[Hypothesis | None] = set()
        self._weigh()

    def observe(self, observations: Iterable[Observation]) -> None:
        sampled, new = self.sample(), []
        for removal, applied, move in observations:
            test = Tests(self._candidates, [removal], applied)
            new.append(_Evidence(test, move, forecast_of(sampled, test)[1].item()))
        self._evidence += new
        if (largest := max((evidence.move for evidence in new), default=0)) > self.scale:
            self.scale = largest
            self._scores = [self._scored(family) for family in self._families]
        else:
            for family, scores in zip(self._families, self._scores, strict=True):
                self._add(scores, family, new)
        self._weigh()
        while len(self._families) < _MOST_FAMILIES and (families := self._new_families()):
            self._families += families
            self._scores += map(self._scored, families)
            self._weigh()

    def rule_out(self, hypothesis: Hypothesis) -> None:
        """Give up an explanation that fresh replicates did not confirm."""
        self._ruled_out.add(hypothesis)
        for _, family, index in self._above(1e-6):
            if family.hypothesis(index) == hypothesis and family.completions(index) is None:
                family.prior[index] = 0
        self._weigh()

    def ranking(self) -> list[tuple[Hypothesis, float]]:
        """Return the whole explanations with their chances, likeliest first.

        All that name no cause count as one, since replays can hardly tell a little luck from none.
        """
        chances: defaultdict[Hypothesis, float] = defaultdict(float)
        for mass, family, index in self._above(1e-3):
            if hypothesis := self._whole(family, index):
                chances[hypothesis] += mass
        for causes in (("luck",), ("luck", "none")):
            if alike := [hypothesis for hypothesis in chances if hypothesis.cause in causes]:
                likeliest = max(alike, key=chances.__getitem__)
                chances[likeliest] = sum(map(chances.pop, alike))
        return sorted(chances.items(), key=lambda pair: -pair[1])

    def sample(self) -> list[Sampled]:
        """Take hypotheses at even steps through the posterior. No chance enters, so a resumed search repeats itself."""
        sampled, start = [], 0.0
        for family, masses, joint in zip(self._families, self._masses, self._joint, strict=True):
            ends = start + masses.cumsum()
            counts = np.diff(np.floor(_SAMPLE * np.concatenate([[start], ends]) + 0.5))
            start = ends[-1]
            if len(indices := np.flatnonzero(counts)):
                expected = joint[indices] @ GRID / joint[indices].sum(axis=1, keepdims=True)
                sampled.append(Sampled(family, indices, counts[indices] / _SAMPLE, Noise(*expected.T)))
        return sampled

    def _above(self, least: float) -> Iterator[tuple[float, Family, int]]:
        """Yield the chance, the family and the index of each hypothesis that has more than some chance."""
        for family, masses in zip(self._families, self._masses, strict=True):
            for index in np.flatnonzero(masses > least).tolist():
                yield float(masses[index]), family, index

    def _whole(self, family: Family, index: int) -> Hypothesis | None:
        hypothesis = family.hypothesis(index)
        return None if hypothesis in self._ruled_out else hypothesis

    def _new_families(self) -> list[Family]:
        """Return the completions of a likely part, which take over its chance, or else the subsets of a likely set."""
        # Late in a search, parts that share the posterior among them would otherwise never be told apart.
        least = _LOOKED_INTO if len(self._evidence) < _PATIENCE else _LOOKED_INTO / 3
        for _, family, index in sorted(self._above(least), key=lambda found: -found[0]):
            hypothesis = self._whole(family, index)
            if hypothesis is None and (completions := family.completions(index)):
                family.prior[index] = 0
                return [completions]
            if hypothesis not in self._given_subsets and (subsets := family.subsets(index)):
                self._given_subsets.add(hypothesis)
                return subsets
        return []

    def _scored(self, family: Family) -> NDArray[np.float32]:
        """Return the log likelihood of all replays for each hypothesis and noise, with the noise's own prior."""
        base, (lowest, highest) = Noise(*GRID.T).base, family.bases
        prior = np.where((lowest < base) & (base < highest), np.log(GRID_CHANCES), -np.inf)
        scores = np.tile(prior.astype(np.float32), (len(family.prior), 1))
        self._add(scores, family, self._evidence)
        return scores

    def _add(self, scores: NDArray[np.float32], family: Family, evidence: Sequence[_Evidence]) -> None:
        shape = (_LEVELS + 1,) * 3
        for test, move, consensus in evidence:
            levels = tuple(np.rint(_LEVELS * part[0]).astype(int) for part in family.exposure(test))
            codes, rows = np.unique(np.ravel_multi_index(levels, shape), return_inverse=True)
            distinct = Exposure(*(level[:, None] / _LEVELS for level in np.unravel_index(codes, shape)))
            chance = Noise(*GRID.T).forecast(distinct, test.share_dropped[0]).chance(consensus)
            change = move / self.scale if move else 0
            scores += (change * np.log(chance) + (1 - change) * np.log1p(-chance)).astype(np.float32)[rows]

    def _weigh(self) -> None:
        top = max(scores.max() for scores in self._scores)
        # The floor keeps the arithmetic away from tiny floats, which are slow.
        self._joint = [np.exp(np.maximum(scores - top, -60)) for scores in self._scores]
        masses = [family.prior * joint.sum(axis=1) for family, joint in zip(self._families, self._joint, strict=True)]
        total = sum(mass.sum() for mass in masses) or 1
        self._masses = [mass / total for mass in masses]
