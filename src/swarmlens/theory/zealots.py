"""Evidence-induced zealots: what becomes of swarms whose agents each draw their kind at random."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, gammaln, xlog1py, xlogy

from swarmlens.theory import checks

Floats = NDArray[np.float64]
OUTCOMES = ("correct_consensus", "wrong_consensus", "polarization", "fragmentation")
MEASURES = (*OUTCOMES, "accuracy")
PHASES = ("wisdom of crowds", "memetic drift", "polarization")
"""Where the likeliest outcome is a correct consensus, a wrong one, and a split of either sort."""
CONSENSUS_PERCENT, CAMP_PERCENT = 85, 25


class FixedPoint(NamedTuple):
    x: float
    """The share of the ambiguous agents that hold the truth."""
    accuracy: float
    """The share of all agents that do."""
    stability: str
    """stable or unstable. With no zealots and no bias nothing drifts, and the two ends stand for all: neutral."""


@dataclass(frozen=True)
class Zealots:
    """An agent is a zealot with chance `evidence`, and a zealot holds the rival with chance `rival_share`."""

    evidence: float = 0.45
    rival_share: float = 0.35
    bias: float = 0.3

    def __post_init__(self) -> None:
        checks.plain(self)
        _check([self.evidence], [self.rival_share], self.bias)

    @property
    def kinds(self) -> tuple[float, float, float]:
        """The chances of a truth zealot, a rival zealot and an ambiguous agent."""
        return self.evidence * (1 - self.rival_share), self.evidence * self.rival_share, 1 - self.evidence

    def outcomes(self, agents: int, rounds: int | None = None) -> dict[str, float]:
        """The exact chance of each outcome, and the mean accuracy, in the long run or after `rounds` x N steps."""
        values = outcome_grid(agents, [self.evidence], [self.rival_share], self.bias, rounds)[0, 0]
        return dict(zip(MEASURES, values.tolist(), strict=True))

    def coverage(self, agents: int) -> dict[str, float]:
        """The chances that a swarm lacks each kind of zealot, and both."""
        checks.whole("agents", agents, 1)
        truth, rival, ambiguous = self.kinds
        lacks = {"no_truth_zealot": 1 - truth, "no_rival_zealot": 1 - rival, "no_zealot": ambiguous}
        return {name: float(chance**agents) for name, chance in lacks.items()}

    def drift(self, x: ArrayLike) -> Any:
        """The mean-field change a round in x, the share of the ambiguous agents that hold the truth."""
        x = np.asarray(x, float)
        gain, loss, copying = self._rates()
        return gain * (1 - x) - loss * x + copying * x * (1 - x)

    def _rates(self) -> tuple[float, float, float]:
        truth, rival, ambiguous = self.kinds
        h = np.clip(self.bias, -500, 500)  # Beyond this a rate would round to zero, and add a false fixed point.
        return float(expit(h) * truth), float(expit(-h) * rival), float(np.tanh(h / 2) * ambiguous)

    def fixed_points(self) -> list[FixedPoint]:
        """The zeros of the drift from x = 0 to 1."""
        from scipy.optimize import brentq  # Slow to import.

        gain, loss, copying = self._rates()
        if gain and loss:
            points = [(brentq(self.drift, 0, 1, xtol=1e-15), "stable")]
        else:
            # An end that no zealot pulls away from is a zero, which leaves a linear factor to solve.
            inner = [1 - loss / copying if loss else -gain / copying] if copying else []
            roots = sorted({*[0.0] * (not gain), *[1.0] * (not loss), *(x for x in inner if 0 < x < 1)})
            flows = {span: np.sign(self.drift(np.mean(span))) for span in pairwise(sorted({0.0, *roots, 1.0}))}
            pulls = [sum(flow * ((b == x) - (a == x)) for (a, b), flow in flows.items()) for x in roots]
            names = {1: "stable", 0: "neutral", -1: "unstable"}
            points = [(x, names[int(np.sign(pull))]) for x, pull in zip(roots, pulls, strict=True)]
        return [FixedPoint(x, self.kinds[0] + self.kinds[2] * x, stability) for x, stability in points]

    def simulate(self, agents: int, rounds: int, runs: int = 1000, seed: int = 0) -> NDArray[np.int64]:
        """How many agents hold the truth after `rounds` x N steps, in each run. More runs extend the same list."""
        from swarmlens.theory.compiled import parts, run_zealots  # Numba takes half a second to import.

        checks.whole("agents", agents, 1, checks.MAX_AGENTS)
        checks.whole("rounds", rounds, 0)
        checks.whole("runs", runs, 1, 10**7)
        checks.whole("seed", seed, 0, 2**63 - 1)
        work = float(agents) * (float(rounds) + 2) * runs
        checks.affordable(work, "agents, rounds or runs")
        kinds, held = (float(self.kinds[0]), float(self.evidence)), np.empty(runs, np.int64)
        for part in parts(int(runs), work):
            run_zealots(int(agents), kinds, float(self.bias), int(rounds) * int(agents), int(seed), part, held)
        return held


def classes(agents: int) -> NDArray[np.int64]:
    """The place in OUTCOMES of a swarm in which 0, 1, ..., N agents hold the truth."""
    truth = np.arange(agents + 1)
    rival, consensus = agents - truth, CONSENSUS_PERCENT * agents
    camps = 100 * np.minimum(truth, rival) >= CAMP_PERCENT * agents
    return np.select([100 * truth >= consensus, 100 * rival >= consensus, camps], [0, 1, 2], 3)


def bands(agents: int) -> NDArray[np.int64]:
    """`classes` as five runs: the end of each, and its outcome. A small swarm's last runs are empty."""
    outcome = classes(agents)
    ends = np.flatnonzero(np.diff(outcome, append=-1))
    return np.column_stack([ends + 1, outcome[ends]]).take(range(5), axis=0, mode="clip")


def binomial(size: int, chances: ArrayLike) -> Floats:
    """For each chance, the law of 0 to `size` successes."""
    chance, counts = np.asarray(chances, float)[:, None], np.arange(size + 1)
    ways = gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1)
    return np.asarray(np.exp(ways + xlogy(counts, chance) + xlog1py(size - counts, -chance)))


def outcome_grid(
    agents: int, evidences: Iterable[float], rival_shares: Iterable[float], bias: float, rounds: int | None = None
) -> Floats:
    """The four OUTCOMES and the accuracy, by evidence and by rival share. Each is right to about 1e-12."""
    return np.asarray(_solve([agents], list(evidences), list(rival_shares), bias, rounds)[0])


def phase_diagram(agents: Iterable[int], rival_shares: Iterable[float], evidence: float, bias: float) -> Floats:
    """The four OUTCOMES and the accuracy in the long run, by swarm size and by rival share."""
    return _solve(list(agents), [evidence], list(rival_shares), bias, None)[:, 0]


def _solve(sizes: list[int], evidences: list[float], shares: list[float], bias: float, rounds: int | None) -> Floats:
    """By size, evidence and rival share."""
    from swarmlens.theory.compiled import NEGLIGIBLE, outcomes_by_share  # Numba takes half a second to import.

    _check(evidences, shares, bias)
    checks.whole("rounds", 0 if rounds is None else rounds, 0)
    work = 0.0
    swarms: dict[int, dict[int, Floats]] = defaultdict(dict)  # Each count of zealots, with its chances by size.
    for row, size in enumerate(sizes):
        checks.whole("agents", size, 1, 100_000)
        agents = int(size)
        weights = binomial(agents, evidences)
        weights /= weights.sum(axis=1, keepdims=True)
        counts = np.flatnonzero((weights > NEGLIGIBLE).any(axis=0))
        for count, weight in zip(counts.tolist(), weights[:, counts].T, strict=True):
            swarms[count][row] = weight
        # About 16 standard deviations of each distribution are kept.
        laws, free = np.minimum(counts + 1, 8 * np.sqrt(counts + 1) * len(shares)), agents - counts
        each = np.minimum(free, 10 * np.sqrt(agents)) if rounds is None else (free + 10.0) * rounds * agents
        work += float(laws @ each)
        checks.affordable(work, "agents" if rounds is None else "agents or rounds, or simulate")

    steps = np.array([-1 if rounds is None else int(rounds) * int(size) for size in sizes])
    runs, chances = np.array([bands(int(size)) for size in sizes]), np.array(shares, float)
    odds = chances / np.maximum(1 - chances, 1e-200)
    result = np.zeros((len(sizes), len(evidences), len(shares), len(MEASURES)))
    for count, own in swarms.items():
        rows, given = list(own), np.empty((len(own), len(shares), len(MEASURES)))
        outcomes_by_share(count, odds, float(bias), steps[rows], runs[rows], given)
        result[rows] += np.array(list(own.values()))[:, :, None, None] * given[:, None]
    return result.clip(0, 1)


def phase_chances(outcomes: Floats) -> Floats:
    """The chances of the outcomes that name the three PHASES."""
    return np.stack([outcomes[..., 0], outcomes[..., 1], outcomes[..., 2] + outcomes[..., 3]], axis=-1)


def _check(evidences: Iterable[float], rival_shares: Iterable[float], bias: float) -> None:
    for name, values in (("evidence", evidences), ("rival share", rival_shares)):
        for value in values:
            checks.number(name, value, 0, 1)
    checks.number("bias", bias, -checks.MAX_BIAS, checks.MAX_BIAS)
