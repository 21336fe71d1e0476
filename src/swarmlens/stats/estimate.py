"""An estimate with its 95% interval, and its three columns in a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Z = 1.959963984540054


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


def columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """Return an estimate's three columns, empty if there was nothing to estimate from."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or [None] * 3, strict=True))


def from_columns(rows: Sequence[Mapping[str, Any]], name: str) -> NDArray[np.float64]:
    """Return the means, the lows and the highs that `columns` put into some rows, with NaN where they are empty."""
    return np.array([[row[name + end] for row in rows] for end in ("", "_low", "_high")], float)


def student(n: int) -> float:
    """Return what takes the place of Z for the mean of n observations."""
    from scipy.special import stdtrit  # Slow to import, and it would delay the first call of every run.

    return float(stdtrit(n - 1, 0.975))
