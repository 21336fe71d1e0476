"""Whether a gap between two models is more than chance.

The bootstrap cannot say: with few teams it is too narrow, and it knows nothing of an outcome that it has not seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmlens.kit import Row
from swarmlens.stats import Estimate, bootstrap, gaffke_p_value, holm

FEW_RUNS = 7
_LEVEL, _ROUNDING = 0.05, 1e-9


class Gap(NamedTuple):
    """A difference in adoption. Its interval and its p-value hold whatever any missing submissions would have been."""

    pairs: int
    estimate: Estimate
    p_value: float


def gap_of(pairs: Sequence[tuple[Row, Row]]) -> Gap:
    """Estimate a gap from two models' trials of the same seeds."""
    seen, least, most = (
        [ours[own] - theirs[others] for ours, theirs in pairs]
        for own, others in (("adoption", "adoption"), ("adoption", "adoption_max"), ("adoption_max", "adoption"))
    )
    estimate = Estimate(float(np.mean(seen)), bootstrap(least, -1, 1).low, bootstrap(most, -1, 1).high)
    return Gap(
        len(pairs), estimate, min(1.0, 2 * gaffke_p_value(least), 2 * gaffke_p_value([-value for value in most]))
    )


def judge(family: Sequence[Gap]) -> list[Row]:
    """Return each gap's columns. Holm's correction keeps the chance of any false verdict in the family within 5%."""
    tested = sorted(gap.p_value for gap in family if gap.pairs > FEW_RUNS)
    corrected = dict(zip(tested, holm(tested), strict=True))
    rows: list[Row] = []
    for pairs, estimate, p_value in family:
        if pairs <= FEW_RUNS:
            judged: Row = {"p_value": None, "p_holm": None, "verdict": "few runs"}
        else:
            apart = estimate.low > _ROUNDING or estimate.high < -_ROUNDING
            verdict = "resolved" if apart and corrected[p_value] <= _LEVEL + _ROUNDING else "not resolved"
            judged = {"p_value": p_value, "p_holm": corrected[p_value], "verdict": verdict}
        rows.append({"pairs": pairs, **estimate.columns("gap"), **judged})
    return rows
