"""A call's own randomness. Each number is a hash of the seed, the draw's count and the option's place."""

from collections.abc import Iterator
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

from swarmlens.text import digest

Scores = NDArray[np.floating]
"""Natural logarithms of probabilities."""


class Draws:
    def __init__(self, seed: int, temperature: float) -> None:
        self._seed = seed
        self._temperature = temperature
        self._count = 0

    def chances(self, scores: Scores) -> list[float]:
        """Return the probability that each option comes first in `ranked`."""
        if not self._temperature:
            return [float(at == scores.argmax()) for at in range(len(scores))]
        weights = np.exp((scores - scores.max()) / self._temperature)
        return [float(weight) for weight in weights / weights.sum()]

    def ranked(self, scores: Scores) -> Iterator[int]:
        """Yield options in a random order. The first that a caller accepts is a fair draw among those it would accept.

        This is the Gumbel-max trick. Rounding can change it only at a near tie for first place, whereas one uniform
        number on a cumulative sum would move between the thousands of rare tokens at the slightest change.
        """
        self._count += 1
        bits = np.frombuffer(shake_128(digest([self._seed, self._count])).digest(4 * len(scores)), "<u4")
        noisy = scores - self._temperature * np.log(-np.log((bits + 0.5) / 2**32))
        yield (first := int(noisy.argmax()))
        yield from (int(at) for at in np.argsort(-noisy, kind="stable") if at != first)
