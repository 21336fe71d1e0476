"""One swarm of the zealot model, with known numbers of each kind of agent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swarmlens.errors import InputError
from swarmlens.theory import checks


@dataclass(frozen=True)
class Swarm:
    """`truth` and `rival` count the zealots. An ambiguous listener adopts the truth with odds exp(`bias`)."""

    truth: int
    rival: int
    ambiguous: int
    bias: float = 0.0

    def __post_init__(self) -> None:
        checks.plain(self)
        for kind in ("truth", "rival", "ambiguous"):
            checks.whole(kind, getattr(self, kind), 0, checks.MAX_AGENTS)
        checks.whole("the number of agents", self.agents, 1, checks.MAX_AGENTS)
        checks.number("bias", self.bias, -checks.MAX_BIAS, checks.MAX_BIAS)

    @property
    def agents(self) -> int:
        return self.truth + self.rival + self.ambiguous

    def law(self, steps: int | None = None) -> NDArray[np.float64]:
        """The chance that 0, 1, ..., `ambiguous` of the ambiguous agents hold the truth, having started on fair coins.

        That is after `steps` interactions, or with None in the long run: the stationary law, or the law of fixation.
        """
        from swarmlens.theory.compiled import zealot_law  # Numba takes half a second to import.

        if steps is not None:
            checks.whole("steps", steps, 0)
            checks.affordable(float(steps) * (self.ambiguous + 10), "steps")
        law = np.zeros(self.ambiguous + 1)
        zealot_law(self.truth, self.rival, self.ambiguous, float(self.bias), -1 if steps is None else int(steps), law)
        return law

    def fixation(self, start: int) -> float:
        """The chance that all come to hold the truth, when `start` of the ambiguous agents hold it now."""
        checks.whole("start", start, 0, self.ambiguous)
        if self.truth and self.rival:
            raise InputError("with zealots of both kinds neither belief ever fixes; `law` gives the stationary law")
        if self.truth or self.rival:
            return float(self.truth > 0)
        if self.bias == 0:
            return start / self.agents
        h = abs(self.bias)
        # For a negative bias, both parts of the fraction are scaled down so that neither overflows.
        scale = 1 if self.bias > 0 else np.exp(-h * (self.agents - start))
        return float(scale * np.expm1(-h * start) / np.expm1(-h * self.agents))
