"""Quantized Simplex Gossip: agents that each hold a distribution over labels, and pass on samples from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from swarmlens.errors import InputError
from swarmlens.theory import checks

Floats = NDArray[np.float64]
CONSENSUS = 0.9
_ROUNDING = 1e-10
"""U is a running sum, so it can rest just short of a threshold that it has reached."""


class Runs(NamedTuple):
    """One row for each run."""

    agreement: Floats
    """U, at each of the steps asked for."""
    disagreement: Floats
    """V, likewise."""
    mean_belief: Floats
    """At the end."""
    steps: NDArray[np.int64]
    """How many were taken."""

    def reached(self, agreement: float) -> NDArray[np.bool_]:
        """Whether each run ended with a U of at least this."""
        return self.agreement[:, -1] >= agreement - _ROUNDING


def order_parameters(beliefs: ArrayLike) -> tuple[float, float]:
    """For agents by labels: U, the squared norm of the mean belief, and V, the summed squared distance from it."""
    beliefs = np.asarray(beliefs, float)
    if beliefs.ndim != 2 or not (beliefs.size and (beliefs >= 0).all() and np.allclose(beliefs.sum(axis=1), 1)):
        raise InputError("beliefs must hold a row of chances for each agent, each row adding up to 1")
    mean = beliefs.mean(axis=0)
    return float(mean @ mean), float(((beliefs - mean) ** 2).sum())


def mean_field(start: Any, alpha: Any, time: Any) -> Any:
    """U at a `time` in units of m N^2 steps."""
    return 1 - (1 - start) * np.exp(-(alpha**2) * time)


@dataclass(frozen=True)
class Gossip:
    """A listener moves by `alpha` towards the mean of `bandwidth` draws from the speaker; `math.inf` sends it whole.

    Label k is drawn with weight x_k^(1 / `temperature`), and label 0's weight is multiplied by exp(`bias`).
    """

    agents: int = 8
    labels: int = 3
    alpha: float = 0.2
    bandwidth: float = 1
    bias: float = 0.0
    temperature: float = 1.0

    def __post_init__(self) -> None:
        checks.plain(self)
        checks.whole("agents", self.agents, 2, checks.MAX_AGENTS)
        checks.whole("labels", self.labels, 2, min(10_000, 10**8 // self.agents))
        checks.number("alpha", self.alpha, 1e-9, 1)
        if self.bandwidth != math.inf:
            checks.whole("bandwidth, unless it is inf,", self.bandwidth, 1, 10**6)
        checks.number("bias", self.bias, -checks.MAX_BIAS, checks.MAX_BIAS)
        checks.number("temperature", self.temperature, 1e-6, 1e6)

    @property
    def neutral(self) -> bool:
        """Whether labels are drawn just as they are believed, which the laws of U assume."""
        return self.bias == 0 and self.temperature == 1

    def expected_change(self, agreement: float, disagreement: float) -> float:
        """The exact mean change of U in one step, from U and V."""
        self._needs(self.neutral, "no bias and temperature 1")
        n, noise = self.agents, (1 - agreement - disagreement / self.agents) / self.bandwidth
        return (self.alpha / n) ** 2 * (2 * disagreement / (n - 1) + noise)

    def agreement(self, steps: ArrayLike) -> Any:
        """U after some steps from uniform beliefs, in the mean field."""
        self._needs(self.neutral, "no bias and temperature 1")
        return mean_field(1 / self.labels, self.alpha, np.asarray(steps) / (self.bandwidth * self.agents**2))

    def consensus_steps(self, consensus: float = CONSENSUS) -> float:
        """When the mean-field U reaches `consensus`."""
        self._needs(self.neutral, "no bias and temperature 1")
        checks.number("consensus", consensus, 0, 1 - 1e-12)
        decay = math.log((1 - 1 / self.labels) / (1 - consensus))
        return self.bandwidth * (self.agents / self.alpha) ** 2 * decay if decay > 0 else 0.0

    def win_chance(self) -> float:
        """The chance that label 0 wins. It holds for small alpha, and overstates the effect of bias otherwise."""
        self._needs(self.labels == 2 and self.temperature == 1, "two labels and temperature 1")
        return float(expit(self.bandwidth * self.agents * self.bias / self.alpha)) if self.bias else 0.5

    @staticmethod
    def _needs(met: bool, what: str) -> None:
        if not met:
            raise InputError(f"that law holds only with {what}; simulate instead")

    def simulate(
        self,
        steps: int | Sequence[int],
        runs: int = 200,
        seed: int = 0,
        start: ArrayLike | None = None,
        until: float | None = None,
    ) -> Runs:
        """Run from uniform beliefs, or from `start` (agents by labels), noting U and V at each of `steps`.

        A run whose U reaches `until` stops there, and keeps its last values. More runs extend the same list.
        """
        from swarmlens.theory.compiled import parts, run_gossip  # Numba takes half a second to import.

        stops = np.ravel(steps).tolist()
        for earlier, stop in zip([0, *stops], stops or [None], strict=False):
            checks.whole("steps, in rising order,", stop, earlier)
        checks.whole("runs", runs, 1, 10**8 // (len(stops) + self.labels))
        checks.whole("seed", seed, 0, 2**63 - 1)
        checks.number("until", 0 if until is None else until, 0, 1)
        shape = (self.agents, self.labels)
        beliefs = np.full(shape, 1 / self.labels) if start is None else np.array(start, float, order="C")
        if beliefs.shape != shape:
            raise InputError(f"start must hold {shape[0]} rows of {shape[1]} chances")
        order_parameters(beliefs)  # Refuses rows that are not distributions.
        draws = 0 if self.bandwidth == math.inf else int(self.bandwidth)
        work = float(runs) * self.labels * (stops[-1] * (draws + 1) + len(stops) * self.agents)
        checks.affordable(work, "agents, bandwidth, steps or runs")
        rule = (float(self.alpha), draws, float(self.bias), 1 / self.temperature)
        goal = math.inf if until is None else until - _ROUNDING
        order, spread = np.empty((2, runs, len(stops)))
        out = order, spread, np.empty((runs, self.labels)), np.empty(runs, np.int64)
        for part in parts(int(runs), work, together=1):
            run_gossip(beliefs, rule, np.array(stops, np.int64), float(goal), int(seed), part, out)
        return Runs(*out)
