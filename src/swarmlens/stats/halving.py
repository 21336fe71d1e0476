"""Finding the best of many conditions by successive halving (Karnin, Koren and Somekh, 2013).

In each round the conditions that are left play the same new seeds, and the weaker half is dropped. A few trials say
little about one condition, so conditions are ranked by a Gaussian process, in which those that share settings tend to
score alike. How much they do is fitted to the trials, so the ranking ignores settings that predict nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

LEAST_SEEDS = 2
"""The fewest in a round, since one seed cannot tell noise from a difference."""
_MOST_IN_THE_LAST_ROUND = 4
_MOST_MODELLED = 500
"""The process takes cubic time, so more conditions than this are ranked by their own trials alone."""
_LIKENESSES = (0.0, 0.4, 0.7, 0.9)
"""What can be left of the correlation of two conditions for each setting in which they differ."""
_OWN_SHARE = 0.05
"""The least share of a condition's variance that its settings do not predict, so that an odd one can stand out."""
_SPREADS = np.geomspace(0.002, 2, 13)
"""What the variance of the means can be, as a share of the squared range that the first round shows."""


class Round(NamedTuple):
    conditions: int
    first: int
    """How many seeds were played before it."""
    seeds: int


class Bound(NamedTuple):
    """Each trial's value of something whose mean may be at most `most`, by condition and seed."""

    values: Floats
    most: float


def fewest_trials(conditions: int) -> int:
    """Return the smallest budget that `rounds_for` can keep to."""
    return LEAST_SEEDS * sum(_sizes(conditions))


def rounds_for(conditions: int, trials: int) -> list[Round]:
    """Share a budget of trials evenly among the rounds. What one cannot use goes to the next."""
    sizes, rounds, first = _sizes(conditions), [], 0
    for number, size in enumerate(sizes):
        needed_later = LEAST_SEEDS * sum(sizes[number + 1 :])
        share = min(round(trials / (len(sizes) - number) / size), (trials - needed_later) // size)
        seeds = max(share, LEAST_SEEDS)
        rounds.append(Round(size, first, seeds))
        trials, first = trials - size * seeds, first + seeds
    return rounds


def _sizes(conditions: int) -> list[int]:
    sizes = [conditions]
    while sizes[-1] > _MOST_IN_THE_LAST_ROUND:
        sizes.append(math.ceil(sizes[-1] / 2))
    return sizes


class Halving:
    """A search for the highest mean. Play `left` on the seeds of `round`, and give the outcomes to `advance`.

    `levels` has a row for each condition, with the number of its value of each setting.
    """

    def __init__(self, levels: NDArray[np.integer], trials: int) -> None:
        self.rounds = rounds_for(len(levels), trials)
        self.left: Indices = np.arange(len(levels))
        """The conditions that are still in, in the study's order. After the last round, it holds the winner."""
        self.played = 0
        self._levels = levels
        self._blocks: list[tuple[Indices, Floats]] = []
        self._bounded: list[tuple[Indices, Sequence[Bound]]] = []

    @property
    def round(self) -> Round | None:
        return self.rounds[self.played] if self.played < len(self.rounds) else None

    def advance(self, values: Floats, bounds: Sequence[Bound] = ()) -> None:
        """Drop the weaker conditions. `values` has a row for each of `left`, with NaN where a trial has no value."""
        self._blocks.append((self.left, values))
        self._bounded.append((self.left, bounds))
        self.played += 1
        scores = self._scores()
        if bounds:
            # A condition that breaks a limit is worth a little less than the worst one. Until the last round, each
            # gets the benefit of the doubt.
            gains = scores - scores.min() + (0.1 * np.ptp(scores) or 1)
            slack = 1 if self.round else 0
            scores = np.log(gains) + sum(self._log_chance_within(number, slack) for number in range(len(bounds)))
        kept = self.round.conditions if self.round else 1
        self.left = np.sort(self.left[np.argsort(-scores, kind="stable")[:kept]])

    def _scores(self) -> Floats:
        modelled = next((played for played, _ in self._blocks if len(played) <= _MOST_MODELLED), self.left)
        table = _filled(np.hstack([_rows(played, values, modelled) for played, values in self._blocks]))
        if len(modelled) > _MOST_MODELLED:
            return np.asarray(table.mean(axis=1))
        starts = [each.first for each in self.rounds[1 : self.played]]
        blocks = []
        for (played, _), values in zip(self._blocks, np.split(table, starts, axis=1), strict=True):
            present = np.flatnonzero(np.isin(modelled, played))
            blocks.append((present, values[present]))
        with threadpool_limits(1, "blas"):  # On matrices this small, threads mostly wait for each other.
            return _posterior_means(self._levels[modelled], blocks)[modelled.searchsorted(self.left)]

    def _log_chance_within(self, number: int, slack: float) -> Floats:
        from scipy.special import log_ndtr  # Slow to import.

        seen = np.hstack([_rows(played, bounds[number].values, self.left) for played, bounds in self._bounded])
        values, most = -_filled(-seen), self._bounded[0][1][number].most
        variances = values.var(axis=1, ddof=1)
        # A few trials can agree by chance, so each condition also takes on some of the usual variance.
        errors = np.sqrt((variances + 2 * variances.mean() / values.shape[1]) / values.shape[1])
        tiny = 1e-9 * (abs(most) or 1)
        chances: Floats = log_ndtr((most + 10 * tiny - values.mean(axis=1)) / (errors + tiny) + slack)
        return chances


def _rows(played: Indices, values: Floats, wanted: Indices) -> Floats:
    """Return the rows of the wanted conditions, with NaN for those that did not play."""
    rows = np.full((len(wanted), values.shape[1]), np.nan)
    rows[np.isin(wanted, played)] = values[np.isin(played, wanted)]
    return rows


def _filled(table: Floats) -> Floats:
    """Give each missing value its condition's mean. A condition with no value at all gets the worst that was seen."""
    seen = ~np.isnan(table)
    counts, worst = seen.sum(axis=1), table[seen].min() if seen.any() else 0
    means = np.where(counts, np.nansum(table, axis=1) / np.maximum(counts, 1), worst)
    return np.where(seen, table, means[:, None])


def _posterior_means(levels: NDArray[np.integer], blocks: Sequence[tuple[Indices, Floats]]) -> Floats:
    """Estimate each condition's mean, less a constant. A block holds some conditions' outcomes on shared seeds."""
    count = len(levels)
    noises = [_noise(values) for _, values in blocks]
    least_noise = max(0.1 * max(noises), 1e-12)
    # A seed's luck is shared, so a block tells only how its conditions differ from each other.
    precision, evidence = np.zeros((count, count)), np.zeros(count)
    for (present, values), noise in zip(blocks, noises, strict=True):
        weight, means = values.shape[1] / max(noise, least_noise), values.mean(axis=1)
        precision[np.ix_(present, present)] += weight * (np.eye(len(present)) - 1 / len(present))
        evidence[present] += weight * (means - means.mean())

    distances = sum((column[:, None] != column for column in levels.T), np.zeros((count, count), int))
    variances = _SPREADS * max(float(np.ptp(blocks[0][1].mean(axis=1))) ** 2, least_noise)
    best_fit, best_means = -math.inf, np.zeros(count)
    for likeness in _LIKENESSES:
        root = np.linalg.cholesky((1 - _OWN_SHARE) * likeness**distances + _OWN_SHARE * np.eye(count))
        sizes, axes = np.linalg.eigh(root.T @ precision @ root)
        along = axes.T @ (root.T @ evidence)
        stretch = 1 + np.outer(variances, np.maximum(sizes, 0))
        weights = variances[:, None] * along / stretch
        fits = weights @ along - np.log(stretch).sum(axis=1)  # Twice the log of the marginal likelihood.
        if fits.max() > best_fit:
            best_fit, best_means = fits.max(), root @ (axes @ weights[fits.argmax()])
    return best_means


def _noise(values: Floats) -> float:
    """Return the variance of a trial, once its condition and its seed are allowed for."""
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    return float((residuals**2).sum() / ((len(values) - 1) * (values.shape[1] - 1)))
