"""Fitting the two theories to games. Games that share a seed share a world, so intervals resample whole seeds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swarmlens.errors import InputError
from swarmlens.stats import Estimate, Z, percentile_interval, seed_resamples, wilson
from swarmlens.text import pick
from swarmlens.theory import checks
from swarmlens.theory.gossip import mean_field
from swarmlens.theory.zealots import MEASURES, OUTCOMES, bands, binomial

Floats = NDArray[np.float64]
MAX_FITTED_AGENTS = 512
MAX_BIAS = 4
_FEWEST_SEEDS = 5
_FIRMS = np.linspace(0, 1, 51)
_BIASES = (np.sinh(np.linspace(-1, 1, 61) * np.arcsinh(MAX_BIAS / 0.3)) * 0.3).round(9)  # Finest near 0.
_STRAYS = np.array([1e-6, 0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1])
_ALPHAS_A_DECADE = 500


class ZealotFit(NamedTuple):
    evidence: Estimate
    bias: Estimate
    firmness: Estimate
    """The chance that a counted zealot acts as one. Evidence is this times the share that was counted."""
    stray: Estimate
    """The share of games whose outcome is put down to chance alone, since the model rules some outcomes out."""
    log_likelihood: float
    """Of the outcomes, given the counts."""


class AlphaFit(NamedTuple):
    alpha: Estimate
    start: float
    """The mean agreement at time 0."""

    def agreement(self, times: ArrayLike) -> Floats:
        """The fitted law, at times in units of m N^2 steps."""
        return np.asarray(mean_field(self.start, self.alpha.mean, np.asarray(times)))


def _around(best: float, grid: Floats, plausible: ArrayLike) -> Estimate:
    """An interval out to the grid's points beyond the plausible ones, so that it never has zero width."""
    low, high = grid[max(np.min(plausible) - 1, 0)], grid[min(np.max(plausible) + 1, len(grid) - 1)]
    return Estimate(float(best), float(min(low, best)), float(max(high, best)))


def fit_zealots(
    agents: Sequence[int],
    truth: Sequence[int],
    rival: Sequence[int],
    outcomes: Sequence[str],
    seeds: Sequence[int] | None = None,
) -> ZealotFit:
    """The likeliest evidence and bias, from each game's size, its counted zealots of each kind, and its outcome.

    An agent that is firm alone may yield in company, so each counted zealot is a true one with a fitted chance.
    The likelihood rests on the counts: taking their ratio as a rival share would draw them twice, and inflate both
    values. Bias lies within 4 of 0. An interval covers both the profile likelihood's and that of resampling seeds.
    """
    from scipy.optimize import minimize  # Slow to import.
    from scipy.sparse import coo_array

    from swarmlens.theory.compiled import outcomes_by_counts

    _, cluster = np.unique(range(len(agents)) if seeds is None else seeds, return_inverse=True)
    if not 0 < len(agents) == len(truth) == len(rival) == len(outcomes) == len(cluster):
        raise InputError("a fit needs a size, two counts, an outcome and a seed for each game, and at least one game")
    for size, for_truth, for_rival in set(zip(agents, truth, rival, strict=True)):
        checks.whole("agents in a fit", size, 1, MAX_FITTED_AGENTS)
        checks.whole("truth zealots", for_truth, 0, size)
        checks.whole("rival zealots", for_rival, 0, size - for_truth)
    seen = [OUTCOMES.index(pick("outcome", outcome, OUTCOMES)) for outcome in outcomes]
    # Games that are alike have one likelihood.
    cases, case_of = np.unique(np.column_stack([agents, truth, rival, seen]), axis=0, return_inverse=True)
    games = coo_array((np.ones(len(cluster)), (cluster, case_of.ravel()))).tocsr()
    weights = np.asarray(seed_resamples(games.shape[0]) @ games)

    def log_chances(firms: Floats, biases: Floats, strays: Floats) -> Iterator[Floats]:
        """For each bias: cases by firmness by stray."""
        kept = {count: binomial(count, firms) for count in np.unique(cases[:, 1:3]).tolist()}
        for bias in biases:
            chances = []
            for size in np.unique(cases[:, 0]):
                own = cases[cases[:, 0] == size, 1:]
                table = np.zeros((*own[:, :2].max(axis=0) + 1, len(MEASURES)))
                outcomes_by_counts(float(bias), bands(size), table)
                chances += [((kept[t] @ table[: t + 1, : r + 1, end]) * kept[r]).sum(axis=1) for t, r, end in own]
            yield np.log(np.array(chances)[..., None] * (1 - strays) + strays / len(OUTCOMES))

    def loss(at: Floats) -> float:
        return -float(weights[0] @ next(log_chances(at[:1], at[1:2], at[2:])).ravel())

    grids = (_FIRMS, _BIASES, _STRAYS)
    surface = np.stack([np.tensordot(weights, part, 1) for part in log_chances(*grids)], axis=2)
    # Games that say nothing of the bias get 0, and not the first end of the search.
    surface -= 1e-9 * abs(_BIASES)[:, None]
    peaks = np.unravel_index(surface.reshape(len(weights), -1).argmax(axis=1), surface.shape[1:])
    nearest = [float(grid[peak[0]]) for grid, peak in zip(grids, peaks, strict=True)]
    best = minimize(loss, nearest, method="L-BFGS-B", bounds=[(grid[0], grid[-1]) for grid in grids])
    likely = np.nonzero(surface[0] >= surface[0].max() - Z**2 / 2)
    firm, bias, stray = (
        _around(value, grid, [*near, *percentile_interval(peak[1:], games.shape[0])])
        for value, grid, near, peak in zip(best.x, grids, likely, peaks, strict=True)
    )
    stray = Estimate(*(0.0 if end <= _STRAYS[0] else end for end in stray))  # Its floor only keeps logarithms finite.
    counted = (weights @ cases[:, 1:3].sum(axis=1)) / (weights @ cases[:, 0])
    ends = [*wilson(counted[0], sum(agents)), *percentile_interval(counted[1:], games.shape[0])]
    evidence = Estimate(float(firm.mean * counted[0]), float(firm.low * min(ends)), float(firm.high * max(ends)))
    return ZealotFit(evidence, bias, firm, stray, -float(best.fun))


def fit_alpha(curves: Sequence[tuple[ArrayLike, Mapping[int, ArrayLike]]]) -> AlphaFit | None:
    """The alpha at which the mean-field law is nearest the games in least squares.

    Each curve holds the times of its polls, from 0 and in units of m N^2 steps, and each seed's agreement at them.
    The start is measured, since a shared taste for one label would otherwise pass for fast learning.
    NaN is a poll with nothing to measure. Games that all start agreed say nothing of alpha, and give None.
    """
    seeds = sorted({seed for _, games in curves for seed in games})
    polls = [_checked(times, games) for times, games in curves]
    if not polls:
        raise InputError("a fit needs at least one curve")
    weights, tallies = seed_resamples(len(seeds)), []
    for (times, agreements), (_, games) in zip(polls, curves, strict=True):
        drawn = weights[:, np.searchsorted(seeds, list(games))]
        tallies.append((times, drawn @ ~np.isnan(agreements), drawn @ np.nan_to_num(1 - agreements)))
    starts, counts = np.sum([(gaps[:, 0], count[:, 0]) for _, count, gaps in tallies], axis=0)
    later = np.concatenate([times[(times > 0) & (count[0] > 0)] for times, count, _ in tallies])
    if starts[0] == 0 or not later.size:
        return None
    gap, alphas = starts / np.maximum(counts, 1), _alphas(later)
    error = np.zeros((len(weights), len(alphas)))
    for times, count, gaps in tallies:
        decay = 1 - mean_field(0, alphas, times[:, None])
        error += gap[:, None] ** 2 * (count @ decay**2) - 2 * gap[:, None] * (gaps @ decay)
    # Where games agree by their second poll, every larger alpha fits as well.
    best = error <= error.min(axis=1, keepdims=True) + 1e-9
    least, most = best.argmax(axis=1), len(alphas) - 1 - best[:, ::-1].argmax(axis=1)
    plausible = [percentile_interval(least[1:], len(seeds))[0], percentile_interval(most[1:], len(seeds))[1]]
    alpha = _around(alphas[least[0]], alphas, plausible if len(seeds) >= _FEWEST_SEEDS else [0, len(alphas) - 1])
    return AlphaFit(alpha, float(1 - gap[0]))


def _checked(times: ArrayLike, games: Mapping[int, ArrayLike]) -> tuple[Floats, Floats]:
    at = np.asarray(times, float)
    if at.ndim != 1 or not at.size or at[0] != 0 or not ((at >= 0) & (at < np.inf)).all():
        raise InputError("a curve's times must start at 0, where the start is measured, and be finite and not negative")
    if {*map(np.shape, games.values())} != {at.shape}:
        raise InputError("a fit needs at least one game for each curve, with one agreement for each of its times")
    agreements = np.array(list(games.values()), float)
    if (abs(agreements - 0.5) > 0.5 + 1e-9).any():
        raise InputError("an agreement must be from 0 to 1, or NaN where there was nothing to measure")
    return at, agreements


def _alphas(times: Floats) -> Floats:
    """The search: 0, and 0.001 to 1,000, or as many powers of ten further as polls at these times can tell apart."""
    low, high = min(-3, np.floor(-1 - np.log10(times.max()) / 2)), max(3, np.ceil(1 - np.log10(times.min()) / 2))
    return np.append(0, np.logspace(low, high, int(high - low) * _ALPHAS_A_DECADE))
