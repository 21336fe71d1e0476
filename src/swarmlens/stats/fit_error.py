"""The uncertainty that a fitted simulator adds to an estimate, from how the estimate moves when it is refitted."""

import math

import numpy as np
from numpy.typing import NDArray

from swarmlens.stats.estimate import student

_LUCK_KEPT = 0.25
"""Luck is known only roughly. With all of it taken out, intervals over 800 seeds covered as little as 90%."""
_FEW_ANSWERS, _MANY_ANSWERS = 1_000, 6_000


def fit_stretch(answers: int) -> float:
    """Return the factor by which a twin's whole error can exceed what its refits show, given its answers.

    Refits keep the twin's terms and priors, so they show none of its bias. That has three sources. A term that was too
    weak to be chosen leaves a bias of about the size of the noise, whatever the number of answers. With few answers,
    the priors pull the weights off too. With many, the noise falls below the error of a rule that no terms can express.
    The constants were chosen with benchmarks/twin_fit_error.py.
    """
    return math.sqrt(3 + _FEW_ANSWERS / max(answers, 1) + answers / _MANY_ANSWERS)


def refit_margin(blocks: NDArray[np.float64]) -> float | None:
    """Return the half-width of a 95% interval for the fit's error, or None if no two refits can be compared.

    `blocks` holds the estimate by block, refit and half of the seeds, with NaN where it is unknown. The refits of a
    block play the same seeds. The two halves have independent luck, so a move that they share is the refit's own.
    """
    total, freedom = 0.0, 0
    for block in blocks:
        known = ~np.isnan(block)
        paired = known.all(axis=1)
        # With one half alone, its luck stays in, which errs wide.
        half = known.sum(axis=0).argmax()
        values = block[paired] if paired.sum() > 1 else block[known[:, half]][:, [half, half]]
        if len(values) > 1:
            even, odd = (values - values.mean(axis=0)).T
            total += even @ odd + _LUCK_KEPT * (even - odd) @ (even - odd) / 4
            freedom += len(values) - 1
    if not freedom:
        return None
    return student(freedom + 1) * math.sqrt(max(total, 0) / freedom)
