"""How well a twin predicts answers that it was not fitted to, beside simple baselines."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.circuits.choice import TERMS, Floats
from swarmlens.circuits.twin import HeldOut, Weight
from swarmlens.core.streams import Stream
from swarmlens.twins.answers import Seen
from swarmlens.twins.logit import Data, Fit, Problem

CORE = TERMS[:3]
"""The terms that every twin has."""
FOLDS = 5
_FEWEST_GAMES_TO_HOLD_OUT = 10


def folds_of(seen: Sequence[Seen]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Assign each call a fold and a group. Fold 0 is held out to the end. With enough seeds, each is one group."""
    together = len({s.seed for s in seen} - {None}) >= _FEWEST_GAMES_TO_HOLD_OUT
    groups = [s.seed if together and s.seed is not None else -1 - call for call, s in enumerate(seen)]
    distinct, group = np.unique(groups, return_inverse=True)
    fold = np.empty(len(distinct), np.intp)
    for part in (distinct < 0, distinct >= 0):
        fold[part] = Stream(0, "twin/folds").permutation(int(part.sum())) % FOLDS
    return fold[group], group


def held_out(data: Data, fit: Fit, held: NDArray[np.bool_], group: NDArray[np.intp]) -> HeldOut:
    training, size = Problem(data, (~held).astype(float)), len(data.labels)
    simpler = {"three_terms": CORE, "eyes_only": ()}
    fits = {name: training.solve_with_spreads(fit.freeing(data.columns(terms)), 1) for name, terms in simpler.items()}
    chances = {name: np.exp(each.log_probabilities(data)) for name, each in {"twin": fit, **fits}.items()}

    answers = np.arange(len(held))
    counts = np.zeros((len(held), size))
    counts[data.at, data.label] = data.terms[:, TERMS.index("count")]
    commonest = counts == counts.max(axis=1, keepdims=True)
    copied = commonest / commonest.sum(axis=1, keepdims=True)
    copies = np.linspace(0, 0.999, 200)[:, None]
    best = copies[np.log(copies * copied[answers, data.chosen][~held] + (1 - copies) / size).sum(axis=1).argmax()]
    chances |= {"copy_commonest": best * copied + (1 - best) / size, "chance": np.full_like(counts, 1 / size)}

    losses = {name: -np.log(each[answers, data.chosen][held].clip(1e-300)) for name, each in chances.items()}
    bins = {name: _calibration(each[held], data.chosen[held]) for name, each in chances.items()}
    return HeldOut(
        answers=int(held.sum()),
        log_loss={name: _mean_loss(x, group[held]) for name, x in losses.items()},
        calibration_error={
            name: round(sum(abs(said - right) * count for said, right, count in rows) / held.sum(), 4)
            for name, rows in bins.items()
        },
        calibration=bins["twin"],
    )


def _mean_loss(losses: Floats, group: NDArray[np.intp]) -> Weight:
    """Estimate the mean loss, with an interval in which a group is one observation."""
    off = np.bincount(np.unique(group, return_inverse=True)[1], losses - losses.mean())
    error = math.sqrt(off @ off * len(off) / (len(off) - 1)) / len(losses)
    weight = Weight.around(losses.mean(), stats.student(len(off)) * error)
    return weight._replace(low=max(weight.low, 0.0))


def _calibration(chances: Floats, chosen: NDArray[np.intp]) -> list[tuple[float, float, int]]:
    confidence, right = chances.max(axis=1), chances.argmax(axis=1) == chosen
    bins = ((low < confidence) & (confidence <= high) for low, high in pairwise([0, 0.3, 0.5, 0.7, 0.85, 0.95, 2]))
    return [(round(confidence[b].mean(), 4), round(right[b].mean(), 4), int(b.sum())) for b in bins if b.any()]
