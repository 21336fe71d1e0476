"""What is unknown about a trial beside its cause, and how that turns a hypothesis into a forecast of a replay."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from swarmlens.analysis.explain.candidates import Floats
from swarmlens.analysis.explain.hypotheses import Exposure


class Forecast(NamedTuple):
    """The chance that a replay changes the outcome.

    A hypothesis says little about a replay that removes what comes after its cause, since that may cut the cause's
    path. To that extent it abstains, and takes over the consensus of the other hypotheses. So it neither gains nor
    loses by such a replay, and a relay cannot win against its source.
    """

    known: Floats
    abstains: Floats

    def chance(self, consensus: Floats | float) -> Floats:
        return self.known + self.abstains * consensus


class Noise(NamedTuple):
    """Each field is an array."""

    base: Floats
    """The chance that a replay changes the outcome although the cause is in place."""
    rescue: Floats
    """The same with the cause removed."""
    one_off: Floats
    """The chance that the cause is not said again when it is drawn afresh."""
    needs_many: Floats
    """1 if the group needs many of its other messages, so that dropping over half of them fails for that reason."""
    needs_most: Floats
    """1 if dropping even a third of them does."""

    def forecast(self, exposure: Exposure, share_dropped: Floats | float) -> Forecast:
        removed = exposure.removed + self.one_off * (exposure.unsaid - exposure.removed)
        spoiled = self.needs_many * np.minimum(share_dropped / 0.6, 1) ** 4
        spoiled = spoiled + self.needs_most * np.minimum(share_dropped / 0.3, 1) ** 2
        hindered_if_kept = (exposure.hindered - exposure.removed) / np.maximum(1 - exposure.removed, 1e-9)
        abstains = (1 - removed) * hindered_if_kept
        return Forecast(self.base * (1 - abstains) + (self.rescue - self.base) * removed * (1 - spoiled), abstains)


def _grid() -> tuple[Floats, Floats]:
    """Return a row for each combination of `Noise`, and the prior chance of each."""
    bases = {0.03: 0.35, 0.14: 0.35, 0.3: 0.2, 0.5: 0.1}
    rescues = {0.45: 0.1, 0.7: 0.25, 0.86: 0.35, 0.97: 0.3}
    one_offs = {0: 0.5, 0.55: 0.2, 1: 0.3}
    needs = {(0, 0): 0.78, (1, 0): 0.15, (0, 1): 0.07}
    axes: list[Mapping[Any, float]] = [bases, rescues, one_offs, needs]
    grid = np.array([np.hstack(values) for values in product(*axes)])
    chances = np.prod(list(product(*(axis.values() for axis in axes))), axis=1)
    is_felt = grid[:, 1] - grid[:, 0] > 0.25
    return grid[is_felt], chances[is_felt] / chances[is_felt].sum()


GRID, GRID_CHANCES = _grid()
