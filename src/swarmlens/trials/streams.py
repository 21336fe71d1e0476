"""Randomness that is addressed, not consumed: each number is a hash of (seed, stream, position)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.text import digest

_MASK = 2**64 - 1


def _mix(x: Any) -> Any:
    """The SplitMix64 output function, for a Python integer or an array of uint64."""
    x = (x + 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return x ^ (x >> 31)


class Stream:
    """An endless row of random numbers. Reading one position changes no other, on any machine or release."""

    def __init__(self, seed: int, name: str, draw: int = 0) -> None:
        self._key = int.from_bytes(digest([seed, draw, name])[:8])

    def _at(self, position: Any) -> Any:
        return (_mix(self._key ^ _mix(position)) >> 11) * 2.0**-53

    def uniform(self, position: int) -> float:
        """A number in [0, 1)."""
        return float(self._at(int(position)))

    def integer(self, below: int, position: int) -> int:
        return int(self.uniform(position) * below)

    def uniforms(self, positions: NDArray[np.integer]) -> NDArray[np.float64]:
        """`uniform` at each position."""
        return np.asarray(self._at(positions.astype(np.uint64)))

    def integers(self, below: int, positions: NDArray[np.integer]) -> NDArray[np.int64]:
        """`integer` at each position."""
        return (self.uniforms(positions) * below).astype(np.int64)

    def normals(self, positions: NDArray[np.integer]) -> NDArray[np.float64]:
        """Standard normal numbers, by Box and Muller's method."""
        distance, angle = self.uniforms(np.array([2 * positions, 2 * positions + 1]))
        return np.asarray(np.sqrt(-2 * np.log1p(-distance)) * np.cos(2 * np.pi * angle))

    def permutation(self, size: int) -> NDArray[np.intp]:
        return np.argsort(self.uniforms(np.arange(size)), kind="stable")
