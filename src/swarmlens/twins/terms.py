"""Choosing the terms that a model's answers support."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import PLAIN_TERMS, Floats
from swarmlens.circuits.twin import SOCIAL
from swarmlens.twins.held_out import CORE, FOLDS
from swarmlens.twins.logit import Data, Fit, Flags, Problem

_REJECTIONS = 3
_LEAST_GAIN = math.log(len(SOCIAL))
"""In log likelihood: about the most that any of so many useless terms would gain by chance."""


def with_supported_terms(data: Data, fold: NDArray[np.intp]) -> Fit:
    """Fit without fold 0, adding each term that lowers the other folds' held-out loss by a standard error.

    It comes with all its variants, since a rule that overrides an agent's own view takes several to express.
    """
    training = Problem(data, (fold > 0).astype(float))
    problems = [Problem(data, training.weights * (fold != left_out)) for left_out in range(1, FOLDS)]
    fit = training.solve_with_spreads(Fit.blank(data).freeing(data.columns(CORE)), 4)
    candidates = {term: data.columns(SOCIAL[n :: len(PLAIN_TERMS)]) & ~fit.free for n, term in enumerate(PLAIN_TERMS)}

    def cross_validated(start: Fit) -> Floats:
        """Return the held-out loss of each call, since the labels of one message are not independent."""
        losses = sum(problem.solve(start).losses(data) * (fold == n) for n, problem in enumerate(problems, 1))
        return np.asarray(np.bincount(data.call, losses)[np.unique(data.call[fold > 0])])

    losses, rejected = cross_validated(fit), 0
    while rejected < _REJECTIONS and (term := _most_promising(training, fit, candidates)):
        wider = training.solve(fit.freeing(fit.free | candidates.pop(term)))
        gains = losses - cross_validated(wider)
        if gains.sum() > gains.std() * math.sqrt(len(gains)):
            fit = training.solve_with_spreads(wider, 1)
            losses = cross_validated(fit)
        else:
            rejected += 1
    # A later term can take over the work of an earlier one. Variants go first, since a plain term is easier to read.
    for term in SOCIAL[: len(CORE) - 1 : -1]:
        if (columns := fit.free & data.columns([term])).any():
            narrower = training.solve(fit.freeing(fit.free & ~columns))
            fit = narrower if training.cost(narrower) - training.cost(fit) < _LEAST_GAIN else fit
    return fit


def _most_promising(problem: Problem, fit: Fit, candidates: Mapping[str, Flags]) -> str | None:
    """Find the term from which one scoring step would gain most, if any would gain more than chance does."""
    gains = {}
    for term, columns in candidates.items():
        curve = problem.curvature(fit.freeing(fit.free | columns))
        gains[term] = curve.slope @ np.linalg.solve(curve.information, curve.slope) / 2 - columns.sum() / 2
    return max((term for term in gains if gains[term] > _LEAST_GAIN), key=gains.__getitem__, default=None)
