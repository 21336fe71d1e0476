"""The hidden landscape. Its effects are whole numbers, so that a score is the same on every machine."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from swarmlens.kit import Stream

DIALS, LEVELS = 6, 10
_UNIT = 1_000_000


def code_of(dials: Iterable[int]) -> str:
    """Write a configuration as records hold it: six digits."""
    return "".join(map(str, dials))


def dials_of(configuration: str) -> list[int]:
    return list(map(int, configuration))


def drawn(stream: Stream, position: int) -> str:
    """Draw any configuration, each as likely as another."""
    return f"{stream.integer(LEVELS**DIALS, position):0{DIALS}}"


class Landscape:
    def __init__(self, seed: int) -> None:
        main = _UNIT * Stream(seed, "world/dials").normals(np.arange(DIALS * LEVELS))
        pair = _UNIT / 2 * Stream(seed, "world/pairs").normals(np.arange((DIALS - 1) * LEVELS**2))
        self._main = np.rint(main).astype(np.int64).reshape(DIALS, LEVELS)
        self._pair = np.rint(pair).astype(np.int64).reshape(DIALS - 1, LEVELS, LEVELS)
        self._lowest = -self._greatest(sign=-1)
        self._range = self._greatest(sign=1) - self._lowest

    def _greatest(self, sign: int) -> int:
        """Find the top total. Only neighbours interact, so each dial's best setting is carried along the row."""
        best = sign * self._main[0]
        for main, pair in zip(self._main[1:], self._pair, strict=True):
            best = (best[:, None] + sign * pair).max(axis=0) + sign * main
        return int(best.max())

    def score(self, configuration: str) -> float:
        """Score a configuration from 0 to 100, with one decimal."""
        dials = dials_of(configuration)
        raw = sum(self._main.item(at, level) for at, level in enumerate(dials))
        raw += sum(self._pair.item(at, dials[at], dials[at + 1]) for at in range(DIALS - 1))
        return int((2_000 * (raw - self._lowest) + self._range) // (2 * self._range)) / 10


landscape_of = lru_cache(maxsize=64)(Landscape)
