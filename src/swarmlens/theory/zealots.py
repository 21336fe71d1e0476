"""Evidence-induced zealots: what becomes of swarms whose agents each draw their kind at random."""

import math
from collections.abc import Iterable, Sequence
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
        from swarmlens.theory.compiled import run_zealots  # Numba takes half a second to import.

        checks.whole("agents", agents, 1, checks.MAX_AGENTS)
        checks.whole("rounds", rounds, 0)
        checks.whole("runs", runs, 1, 10**7)
        checks.whole("seed", seed, 0, 2**63 - 1)
        checks.affordable(float(agents) * (rounds + 2) * runs, "agents, rounds or runs")
        kinds = float(self.kinds[0]), float(self.evidence)
        odds = math.exp(min(max(self.bias, -500), 500))
        return run_zealots(
            int(agents), kinds, (1 + odds, 1 + 1 / odds), int(rounds) * int(agents), int(runs), int(seed)
        )


def classes(agents: int) -> NDArray[np.int64]:
    """The place in OUTCOMES of a swarm in which 0, 1, ..., N agents hold the truth."""
    truth = np.arange(agents + 1)
    rival, consensus = agents - truth, CONSENSUS_PERCENT * agents
    camps = 100 * np.minimum(truth, rival) >= CAMP_PERCENT * agents
    return np.select([100 * truth >= consensus, 100 * rival >= consensus, camps], [0, 1, 2], 3)


def bands(agents: int) -> NDArray[np.int64]:
    """`classes` as runs: the end of each, and its outcome."""
    outcome = classes(agents)
    ends = np.flatnonzero(np.diff(outcome, append=-1))
    return np.column_stack([ends + 1, outcome[ends]])


def binomial(size: int, chances: ArrayLike) -> Floats:
    """For each chance, the law of 0 to `size` successes."""
    chance, counts = np.asarray(chances, float)[:, None], np.arange(size + 1)
    ways = gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1)
    return np.asarray(np.exp(ways + xlogy(counts, chance) + xlog1py(size - counts, -chance)))


def outcome_grid(
    agents: int, evidences: Iterable[float], rival_shares: Iterable[float], bias: float, rounds: int | None = None
) -> Floats:
    """The four OUTCOMES and the accuracy, by evidence and by rival share. Each is right to about 1e-12."""
    from swarmlens.theory.compiled import NEGLIGIBLE, outcomes_by_zealots  # Numba takes half a second to import.

    evidences, rival_shares = list(evidences), list(rival_shares)
    checks.whole("agents", agents, 1, 100_000)
    _check(evidences, rival_shares, bias)
    shares, weights = np.array(rival_shares, float), binomial(agents, evidences)
    counts = np.flatnonzero((weights > NEGLIGIBLE).any(axis=0))
    weights = weights[:, counts] / weights.sum(axis=1, keepdims=True)

    # About 16 standard deviations of each distribution are kept.
    laws = np.minimum(counts + 1, 8 * np.sqrt(counts + 1) * len(shares))
    if rounds is None:
        checks.affordable(float(laws @ np.minimum(agents - counts, 10 * np.sqrt(agents))), "agents")
    else:
        checks.whole("rounds", rounds, 0)
        checks.affordable(float(laws @ (agents - counts + 10)) * rounds * agents, "agents or rounds, or simulate")
    steps = -1 if rounds is None else int(rounds) * int(agents)
    given = outcomes_by_zealots(counts, shares / np.maximum(1 - shares, 1e-200), float(bias), steps, bands(agents))
    return np.asarray(np.tensordot(weights, given, 1).clip(0, 1))


def phase_diagram(agents: Iterable[int], rival_shares: Sequence[float], evidence: float, bias: float) -> Floats:
    """The four OUTCOMES and the accuracy in the long run, by swarm size and by rival share."""
    return np.array([outcome_grid(size, [evidence], rival_shares, bias)[0] for size in agents])


def phase_chances(outcomes: Floats) -> Floats:
    """The chances of the outcomes that name the three PHASES."""
    return np.stack([outcomes[..., 0], outcomes[..., 1], outcomes[..., 2] + outcomes[..., 3]], axis=-1)


def _check(evidences: Iterable[float], rival_shares: Iterable[float], bias: float) -> None:
    for name, values in (("evidence", evidences), ("rival share", rival_shares)):
        for value in values:
            checks.number(name, value, 0, 1)
    checks.number("bias", bias, -checks.MAX_BIAS, checks.MAX_BIAS)
