"""P-values: of a mean of bounded values, and corrected for the number of tests."""

from collections.abc import Sequence

import numpy as np


def gaffke_p_value(differences: Sequence[float]) -> float:
    """Return Gaffke's one-sided p-value against a mean of 0 or less, for values of at least -1.

    It is the chance that the values and one more of -1, each with an exponential weight, sum to less than 0.
    A sign-flip test would assume symmetry, which fails when only one of two groups acts as one.
    """
    gains = np.array([value for value in differences if value > 0])
    if not len(gains):
        return 1.0
    losses = np.array([1, *(-value for value in differences if value < 0), *np.zeros_like(gains)])
    # Gains and losses are two queues of exponential waits, and the sum is negative if the gains run out first.
    # After each step one more wait has ended, and chances[i] is the chance that i of those were gains.
    ended, chances = np.arange(len(gains)), np.zeros(len(gains) + 1)
    chances[0] = 1
    for step in range(len(losses) - 1):
        loss = losses[step - ended]
        moved = chances[:-1] * loss / (gains + loss)
        chances[:-1] -= moved
        chances[1:] += moved
    return float(chances[-1])


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values in the order given, after Holm's correction for how many there are."""
    corrected, largest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, min(1.0, (len(p_values) - rank) * p_values[place]))
        corrected[place] = largest
    return corrected
