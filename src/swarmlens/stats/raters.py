"""How well two raters agree: Cohen's kappa, with an interval over seeds."""

import math
from collections import Counter
from collections.abc import Mapping

from swarmlens.stats.estimate import Estimate, Z
from swarmlens.stats.means import wilson

RatingPairs = Counter[tuple[str, str]]
"""How often one rater gave the first answer and the other the second."""


def agreement_shares(pairs: RatingPairs) -> tuple[float, float]:
    """Return the shares of items on which two raters agree, and would agree by chance."""
    total, first, second = pairs.total(), Counter[str](), Counter[str]()
    for (one, other), count in pairs.items():
        first[one] += count
        second[other] += count
    same = sum(count for (one, other), count in pairs.items() if one == other)
    return same / total, sum(first[value] * second[value] for value in first) / total**2


def _kappa(agreed: float, chance: float) -> float:
    return (agreed - chance) / (1 - chance)


def kappa(by_seed: Mapping[int, RatingPairs]) -> Estimate | None:
    """Return Cohen's kappa, or None if both raters always gave one and the same answer.

    The interval is a jackknife over seeds, widened to Wilson's on the agreement, so that it never has zero width.
    """
    pairs, seeds = sum(by_seed.values(), RatingPairs()), len(by_seed)
    agreed, chance = agreement_shares(pairs)
    if chance == 1:
        return None
    centre, low, high = (_kappa(share, chance) for share in wilson(agreed, pairs.total()))
    without = [agreement_shares(pairs - own) for own in by_seed.values()] if seeds > 1 else []
    if not without or any(chance == 1 for _, chance in without):  # It all rests on one seed.
        return Estimate(centre, -1.0, 1.0)
    others = [_kappa(*shares) for shares in without]
    mean = sum(others) / seeds
    half = Z * math.sqrt((seeds - 1) / seeds * sum((other - mean) ** 2 for other in others))
    return Estimate(centre, max(min(low, centre - half), -1.0), min(max(high, centre + half), 1.0))
