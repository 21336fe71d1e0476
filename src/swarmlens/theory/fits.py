"""Fitting the two theories to games. Games that share a seed share a world, so intervals resample whole seeds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from swarmlens.errors import InputError
from swarmlens.stats import Estimate, Z
from swarmlens.text import pick
from swarmlens.theory import checks
from swarmlens.theory.gossip import mean_field
from swarmlens.theory.zealots import OUTCOMES, outcome_grid

Floats = NDArray[np.float64]
MAX_FITTED_AGENTS = 1024
MAX_ALPHA = 1000.0
_RESAMPLES = 400
_FEWEST_SEEDS = 5
_EVIDENCES = np.linspace(0, 1, 51)
_BIASES = np.sinh(np.linspace(-1, 1, 61) * np.arcsinh(4 / 0.3)) * 0.3  # From -4 to 4, and finest near 0.
_STRAYS = np.array([1e-6, 0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1])
_ALPHAS = np.append(0, np.geomspace(1e-3, MAX_ALPHA, 3000))


class ZealotFit(NamedTuple):
    evidence: Estimate
    bias: Estimate
    stray: Estimate
    """The share of games whose outcome is put down to chance alone, since the model rules some outcomes out."""
    log_likelihood: float


class AlphaFit(NamedTuple):
    alpha: Estimate
    start: float
    """The mean agreement at time 0."""

    def agreement(self, times: ArrayLike) -> Floats:
        """The fitted law, at times in units of m N^2 steps."""
        return np.asarray(mean_field(self.start, self.alpha.mean, np.asarray(times)))


def _resamples(seeds: int) -> Floats:
    """How often each seed counts: once in the first row, then in each resample."""
    # NumPy keeps this older generator's numbers fixed.
    drawn = np.random.RandomState(0).multinomial(seeds, np.full(seeds, 1 / seeds), _RESAMPLES)
    return np.vstack([np.ones(seeds), drawn])


def _middle(values: NDArray[np.integer], seeds: int) -> NDArray[np.integer]:
    """The ends of a 95% interval from resamples, widened by Student's t, since few seeds understate their spread."""
    tail = ndtr(np.sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 0.025)) if seeds > 1 else 0
    return np.asarray(np.quantile(values, [tail, 1 - tail], method="nearest"))


def _around(best: float, grid: Floats, plausible: ArrayLike) -> Estimate:
    """An interval out to the grid's points beyond the plausible ones, so that it never has zero width."""
    low, high = grid[max(np.min(plausible) - 1, 0)], grid[min(np.max(plausible) + 1, len(grid) - 1)]
    return Estimate(float(best), float(min(low, best)), float(max(high, best)))


def fit_zealots(
    agents: Sequence[int], rival_shares: Sequence[float], outcomes: Sequence[str], seeds: Sequence[int] | None = None
) -> ZealotFit:
    """The likeliest evidence and bias, given each game's size, rival share and outcome. Bias lies within 4 of 0.

    An interval covers both the profile likelihood's and that of resampling seeds.
    """
    from scipy.optimize import minimize  # Slow to import.
    from scipy.sparse import coo_array

    sizes, shares = np.asarray(agents), np.asarray(rival_shares)
    _, cluster = np.unique(range(len(sizes)) if seeds is None else seeds, return_inverse=True)
    if not 0 < len(sizes) == len(shares) == len(outcomes) == len(cluster):
        raise InputError("a fit needs one size, rival share, outcome and seed for each game, and at least one game")
    for size in set(sizes.tolist()):
        checks.whole("agents in a fit", size, 1, MAX_FITTED_AGENTS)
    seen = [OUTCOMES.index(pick("outcome", outcome, OUTCOMES)) for outcome in outcomes]
    # Games that are alike have one likelihood.
    cases, case_of = np.unique(np.column_stack([sizes, shares, seen]), axis=0, return_inverse=True)
    games = coo_array((np.ones(len(cluster)), (cluster, case_of.ravel()))).tocsr()

    def log_chances(evidences: Floats, bias: float, strays: Floats) -> Floats:
        parts = []
        for size in np.unique(cases[:, 0]):
            _, share, outcome = cases[cases[:, 0] == size].T
            grid = outcome_grid(int(size), evidences, share, bias)
            parts.append(grid[:, np.arange(len(share)), outcome.astype(int)].T)
        return np.asarray(np.log(np.concatenate(parts)[..., None] * (1 - strays) + strays / len(OUTCOMES)))

    weights = np.asarray(_resamples(games.shape[0]) @ games)
    surface = np.stack([np.tensordot(weights, log_chances(_EVIDENCES, h, _STRAYS), 1) for h in _BIASES], axis=2)
    grids = (_EVIDENCES, _BIASES, _STRAYS)
    peaks = np.unravel_index(surface.reshape(len(weights), -1).argmax(axis=1), surface.shape[1:])

    def loss(at: Floats) -> float:
        return -float(weights[0] @ log_chances(at[:1], at[1], at[2:]).ravel())

    nearest = [float(grid[peak[0]]) for grid, peak in zip(grids, peaks, strict=True)]
    best = minimize(loss, nearest, method="L-BFGS-B", bounds=[(grid[0], grid[-1]) for grid in grids])
    likely = np.nonzero(surface[0] >= surface[0].max() - Z**2 / 2)
    evidence, bias, stray = (
        _around(value, grid, [*near, *_middle(peak[1:], games.shape[0])])
        for value, grid, near, peak in zip(best.x, grids, likely, peaks, strict=True)
    )
    stray = Estimate(*(0.0 if end <= _STRAYS[0] else end for end in stray))  # Its floor only keeps logarithms finite.
    return ZealotFit(evidence, bias, stray, -float(best.fun))


def fit_alpha(curves: Sequence[tuple[ArrayLike, Mapping[int, ArrayLike]]]) -> AlphaFit | None:
    """The alpha at which the mean-field law is nearest the games in least squares.

    Each curve holds the times of its polls, from 0 and in units of m N^2 steps, and each seed's agreement at them.
    The start is measured, since a shared taste for one label would otherwise pass for fast learning.
    Games that all start agreed say nothing of alpha, and give None.
    """
    if not curves or not all(games and {*map(np.shape, games.values())} == {np.shape(at)} for at, games in curves):
        raise InputError("a fit needs at least one game for each curve, with one agreement for each of its times")
    seeds = sorted({seed for _, games in curves for seed in games})
    weights = _resamples(len(seeds))
    tallies = []
    for times, games in curves:
        drawn = weights[:, np.searchsorted(seeds, list(games))]
        tallies.append((np.asarray(times, float), drawn.sum(axis=1), drawn @ (1 - np.array(list(games.values())))))
    starts, counts = np.sum([(gaps[:, 0], count) for _, count, gaps in tallies], axis=0)
    gap = starts / counts
    if gap[0] == 0:
        return None
    error = np.zeros((len(weights), len(_ALPHAS)))
    for times, count, gaps in tallies:
        decay = 1 - mean_field(0, _ALPHAS, times[:, None])
        error += np.outer(count * gap**2, (decay**2).sum(axis=0)) - 2 * gap[:, None] * (gaps @ decay)
    # Where games agree by their second poll, every larger alpha fits as well.
    best = error <= error.min(axis=1, keepdims=True) + 1e-9
    least, most = best.argmax(axis=1), len(_ALPHAS) - 1 - best[:, ::-1].argmax(axis=1)
    plausible = [_middle(least[1:], len(seeds))[0], _middle(most[1:], len(seeds))[1]]
    alpha = _around(_ALPHAS[least[0]], _ALPHAS, plausible if len(seeds) >= _FEWEST_SEEDS else [0, len(_ALPHAS) - 1])
    return AlphaFit(alpha, float(1 - gap[0]))
