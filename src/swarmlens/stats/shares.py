"""Intervals for shares whose observations come in clusters, such as the moves of one game."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from swarmlens.stats.estimate import Estimate, Z, student
from swarmlens.stats.means import proportion, skewed_margins, unseen_share, wilson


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

    def estimate(self) -> Estimate:
        """Return Wilson's interval at the effective sample size (Korn and Graubard).

        With no spread, each game is one observation. Like `mean`, it allows for a long tail and for games beyond any
        that were seen, since rare words come in bursts.
        """
        if (games := self.games) < 2:
            return Estimate(self.value, 0.0, 1.0)
        variance = games / (games - 1) * sum(pull**2 for pull in self.influence.values())
        if variance < 1e-15 or self.most == games:  # With one observation a game, there are no clusters.
            return proportion(self.value, games)
        size = min(self.value * (1 - self.value) / variance, self.most) * (Z / student(games)) ** 2
        value, low, high = wilson(self.value, size)
        (least, most), unseen = self.seen, unseen_share(games)
        low, high = min(low, value - unseen * least), max(high, value + unseen * (1 - most))
        below, above = skewed_margins(games * np.array(list(self.influence.values())))
        if below > above:
            low = min(low, max(value - below, 0.0))
        if above > below:
            high = max(high, min(value + above, 1.0))
        return Estimate(value, low, high)


def share(observations: Iterable[tuple[int, bool, float]]) -> Share | None:
    """Return the weighted share that is true, of observations (seed, value, weight)."""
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
    """Return the chance that a positive outscores a negative, of observations (seed, positive, score).

    A tie counts as half. The influence of each game is Obuchowski's, which extends DeLong's to clusters.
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


def share_difference(one: Share, other: Share) -> Estimate:
    """Estimate `one` less `other` by Newcombe's method, with the correlation that their seeds show."""
    a, b = one.estimate(), other.estimate()
    scale = math.hypot(*one.influence.values()) * math.hypot(*other.influence.values())
    together = sum(pull * other.influence.get(seed, 0) for seed, pull in one.influence.items())
    # Shrunk, so that a few pairs that happen to agree cannot give an interval of no width.
    pairs = len(one.influence.keys() & other.influence.keys())
    correlation = together / scale * pairs / (pairs + Z**2) if scale > 1e-15 else 0

    def margin(x: float, y: float) -> float:
        return math.sqrt(x**2 + y**2 - 2 * correlation * x * y)

    gap = a.mean - b.mean
    return Estimate(gap, gap - margin(a.mean - a.low, b.high - b.mean), gap + margin(a.high - a.mean, b.mean - b.low))
