"""Whether a gap between two models is more than chance.

The bootstrap cannot say: with few teams it is too narrow, and it knows nothing of an outcome that it has not seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmlens.games.false_claims.bootstrap import bootstrap
from swarmlens.stats import Estimate
from swarmlens.trials.game import Row

FEW_RUNS = 7
_LEVEL, _ROUNDING = 0.05, 1e-9


class Gap(NamedTuple):
    """A difference in adoption. Its interval and its p-value hold whatever any missing submissions would have been."""

    pairs: int
    estimate: Estimate
    p_value: float


def gap_of(pairs: Sequence[tuple[Row, Row]]) -> Gap:
    """From two models' trials of the same seeds."""
    seen, least, most = (
        [ours[own] - theirs[others] for ours, theirs in pairs]
        for own, others in (("adoption", "adoption"), ("adoption", "adoption_max"), ("adoption_max", "adoption"))
    )
    estimate = Estimate(float(np.mean(seen)), bootstrap(least, -1, 1).low, bootstrap(most, -1, 1).high)
    return Gap(len(pairs), estimate, min(1.0, 2 * tail(least), 2 * tail([-value for value in most])))


def tail(differences: Sequence[float]) -> float:
    """Gaffke's one-sided p-value against a mean of 0 or less, for values of at least -1.

    It is the chance that the values and one more of -1, each with an exponential weight, sum to less than 0.
    A sign-flip test would assume symmetry, which fails when one model's teams adopt as one and the other's do not.
    """
    gains = np.array([value for value in differences if value > 0])
    if not len(gains):
        return 1.0
    losses = np.array([1, *(-value for value in differences if value < 0), *np.zeros_like(gains)])
    # Gains and losses are two queues of exponential waits, and the sum is negative if the gains run out first.
    # After each step one more wait has ended, and chances[i] is the chance that i of those were gains.
    ended, chances = np.arange(len(gains)), np.zeros(len(gains) + 1)
    chances[0] = 1
    for step in range(len(losses) - 1):
        loss = losses[step - ended]
        moved = chances[:-1] * loss / (gains + loss)
        chances[:-1] -= moved
        chances[1:] += moved
    return float(chances[-1])


def judge(family: Sequence[Gap]) -> list[Row]:
    """The columns of each gap. Holm's correction keeps the chance of any false verdict in the family within 5%."""
    tested = sorted(gap.p_value for gap in family if gap.pairs > FEW_RUNS)
    steps = np.maximum.accumulate([min(1.0, (len(tested) - rank) * p) for rank, p in enumerate(tested)])
    corrected = dict(zip(tested, steps.tolist(), strict=True))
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
