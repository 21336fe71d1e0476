"""Counts over games, and paired differences of counts or of shares."""

from collections.abc import Mapping
from typing import NamedTuple

from swarmlens import stats
from swarmlens.games.treasure.settings import MAX_PATH_CARDS


class Counts(NamedTuple):
    """A count for each seed's game."""

    by_seed: Mapping[int, float]

    @property
    def games(self) -> int:
        return len(self.by_seed)

    def estimate(self) -> stats.Estimate:
        return stats.count_mean(list(self.by_seed.values()), 0, MAX_PATH_CARDS)


def difference(one: stats.Share | Counts, other: stats.Share | Counts) -> stats.Estimate:
    """Estimate `one` less `other`, paired by seed."""
    if isinstance(one, Counts) and isinstance(other, Counts):
        gaps = [count - other.by_seed[seed] for seed, count in one.by_seed.items()]
        return stats.count_mean(gaps, -MAX_PATH_CARDS, MAX_PATH_CARDS)
    assert isinstance(one, stats.Share)
    assert isinstance(other, stats.Share)
    return stats.share_difference(one, other)
