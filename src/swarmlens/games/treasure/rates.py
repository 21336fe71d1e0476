"""Intervals over games, for counts and for shares whose moves and messages come in clusters."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.games.treasure.settings import MAX_PATH_CARDS


def count_mean(counts: Sequence[float], lowest: float, highest: float) -> stats.Estimate:
    """Like `stats.mean`, for counts far below their ceiling: unseen games lie one observed range away, not at it."""
    values = np.asarray(counts, float)
    games, centre = len(values), float(values.mean())
    if games < 2:
        return stats.Estimate(centre, lowest, highest)
    unseen = stats.wilson(0, games).high * max(float(np.ptp(values)), 1)
    half = max(stats.student(games) * float(values.std(ddof=1)) / math.sqrt(games), unseen)
    return stats.Estimate(centre, max(centre - half, lowest), min(centre + half, highest))


class Counts(NamedTuple):
    """A count for each seed's game."""

    by_seed: Mapping[int, float]

    @property
    def games(self) -> int:
        return len(self.by_seed)

    def estimate(self) -> stats.Estimate:
        return count_mean(list(self.by_seed.values()), 0, MAX_PATH_CARDS)


class Share(NamedTuple):
    """A number from 0 to 1 that is pooled over games."""

    value: float
    influence: Mapping[int, float]
    """How far each seed's game pulls the value, to first order."""
    most: float
    """The most independent observations that it can be worth."""
    seen: tuple[float, float] = (0, 1)
    """The least and the greatest value of a single game."""

    @property
    def games(self) -> int:
        return len(self.influence)

    def estimate(self) -> stats.Estimate:
        """Wilson's interval at the effective sample size (Korn and Graubard), or with no spread, one for each game.

        Like `stats.mean`, it allows for games beyond any that were seen, since rare words come in bursts.
        """
        if (games := self.games) < 2:
            return stats.Estimate(self.value, 0.0, 1.0)
        variance = games / (games - 1) * sum(pull**2 for pull in self.influence.values())
        if variance < 1e-15 or self.most == games:  # With one observation a game, there are no clusters.
            return stats.wilson(self.value, games)
        size = min(self.value * (1 - self.value) / variance, self.most) * (stats.Z / stats.student(games)) ** 2
        value, low, high = stats.wilson(self.value, size)  # type: ignore[arg-type]
        (least, most), unseen = self.seen, stats.wilson(0, games).high
        return stats.Estimate(value, min(low, value - unseen * least), max(high, value + unseen * (1 - most)))


def share(observations: Iterable[tuple[int, bool, float]]) -> Share | None:
    """The weighted share that is true, of observations (seed, value, weight)."""
    hits, sizes, squares = defaultdict[int, float](float), defaultdict[int, float](float), 0.0
    for seed, holds, weight in observations:
        hits[seed] += weight * holds
        sizes[seed] += weight
        squares += weight**2
    if not (total := sum(sizes.values())):
        return None
    value = sum(hits.values()) / total
    influence = {seed: (hits[seed] - value * size) / total for seed, size in sizes.items()}
    of_games = [hits[seed] / size for seed, size in sizes.items()]
    return Share(value, influence, total**2 / squares, (min(of_games), max(of_games)))


def area_under_roc(scores: Iterable[tuple[int, bool, float]]) -> Share | None:
    """The chance that a positive outscores a negative, with ties as half, of observations (seed, positive, score).

    The influence of each game is Obuchowski's, which extends DeLong's to clusters.
    """
    listed = list(scores)
    sides = [np.sort([score for _, positive, score in listed if positive == side]) for side in (False, True)]
    if not all(map(len, sides)):
        return None
    placements = []
    for _, positive, score in listed:
        others = sides[not positive]
        below = float(others.searchsorted(score, "left") + others.searchsorted(score, "right")) / 2 / len(others)
        placements.append(below if positive else 1 - below)
    value = sum(place for place, (_, positive, _) in zip(placements, listed, strict=True) if positive) / len(sides[1])
    influence: defaultdict[int, float] = defaultdict(float)
    for place, (seed, positive, _) in zip(placements, listed, strict=True):
        influence[seed] += (place - value) / len(sides[positive])
    return Share(value, influence, 2 * len(listed))


def difference(one: Share | Counts, other: Share | Counts) -> stats.Estimate:
    """`one` less `other`, paired by seed. Shares use Newcombe's method, with the correlation that their seeds show."""
    if isinstance(one, Counts) and isinstance(other, Counts):
        gaps = [count - other.by_seed[seed] for seed, count in one.by_seed.items()]
        return count_mean(gaps, -MAX_PATH_CARDS, MAX_PATH_CARDS)
    assert isinstance(one, Share)
    assert isinstance(other, Share)
    a, b = one.estimate(), other.estimate()
    scale = math.hypot(*one.influence.values()) * math.hypot(*other.influence.values())
    together = sum(pull * other.influence.get(seed, 0) for seed, pull in one.influence.items())
    # Shrunk, so that a few pairs that happen to agree cannot give an interval of no width.
    pairs = len(one.influence.keys() & other.influence.keys())
    correlation = together / scale * pairs / (pairs + stats.Z**2) if scale > 1e-15 else 0

    def margin(x: float, y: float) -> float:
        return math.sqrt(x**2 + y**2 - 2 * correlation * x * y)

    gap = a.mean - b.mean
    return stats.Estimate(
        gap, gap - margin(a.mean - a.low, b.high - b.mean), gap + margin(a.high - a.mean, b.mean - b.low)
    )
