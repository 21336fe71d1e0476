"""95% intervals in which one trial is one observation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959963984540054


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


def columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """An estimate's three columns, empty if there was nothing to estimate from."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or [None] * 3, strict=True))


def from_columns(rows: Sequence[Mapping[str, Any]], name: str) -> NDArray[np.float64]:
    """The means, the lows and the highs that `columns` put into some rows, with NaN where they are empty."""
    return np.array([[row[name + end] for row in rows] for end in ("", "_low", "_high")], float)


def student(n: int) -> float:
    """What takes the place of Z for the mean of n observations."""
    from scipy.special import stdtrit  # Slow to import, and it would delay the first call of every run.

    return float(stdtrit(n - 1, 0.975))


def wilson(share: float, n: int) -> Estimate:
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(share, 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half)


def mean(observations: ArrayLike, lowest: float, highest: float) -> Estimate:
    """The mean of values that can range from `lowest` to `highest`, with an interval that never has zero width.

    Shares that are all 0 or 1 get Wilson's interval. Other values get Student's t, clipped to the range, and widened
    where needed to allow for trials beyond any that were seen: t alone is far too narrow when a rare outcome, such as
    a collapse, happens to be missing from the sample.
    """
    values = np.asarray(observations, dtype=float)
    n, centre = len(values), float(values.mean())
    if (lowest, highest) == (0, 1) and ((values == 0) | (values == 1)).all():
        return wilson(centre, n)
    if n < 2:
        return Estimate(centre, float(lowest), float(highest))
    half = student(n) * float(values.std(ddof=1)) / math.sqrt(n)
    unseen = Z**2 / (n + Z**2)  # Wilson's bound on the share of an outcome seen 0 times in n.
    low = min(centre - half, centre - unseen * (float(values.min()) - lowest))
    high = max(centre + half, centre + unseen * (highest - float(values.max())))
    return Estimate(centre, max(low, float(lowest)), min(high, float(highest)))
