"""Randomness that is addressed, not consumed: each number is a hash of (seed, stream, position)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.native import native, pays
from swarmlens.text import digest_of, to_canonical

_MASK = 2**64 - 1


def mix(x: Any) -> Any:
    """The SplitMix64 output function, for a Python integer or an array of uint64."""
    x = (x + 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return x ^ (x >> 31)


def uniform_at(key: Any, position: Any) -> Any:
    return (mix(key ^ mix(position)) >> 11) * 2.0**-53


def normal_at(key: Any, position: Any) -> Any:
    """By Box and Muller's method. Like `uniform_at`, it takes one uint64 or an array of them."""
    distance, angle = uniform_at(key, position + position), uniform_at(key, position + position + np.uint64(1))
    return np.sqrt(-2 * np.log1p(-distance)) * np.cos(2 * np.pi * angle)


def _uniforms_at(key: np.uint64, positions: NDArray[np.int64]) -> NDArray[np.float64]:
    numbers = np.empty(len(positions))
    for index in range(len(positions)):
        numbers[index] = uniform_at(key, np.uint64(positions[index]))
    return numbers


def _every_other(key: np.uint64, start: int, below: int, out: NDArray[np.int32]) -> None:
    for index in range(len(out)):
        out[index] = uniform_at(key, np.uint64(start + 2 * index)) * below


class Stream:
    """An endless row of random numbers. Reading one position changes no other, on any machine or release."""

    def __init__(self, seed: int, name: str, draw: int = 0) -> None:
        self.key = int.from_bytes(digest_of(f"[{seed:d},{draw:d},{to_canonical(name)}]")[:8])

    def uniform(self, position: int) -> float:
        """A number in [0, 1)."""
        return float(uniform_at(self.key, int(position)))

    def integer(self, below: int, position: int) -> int:
        return int(self.uniform(position) * below)

    def uniforms(self, positions: NDArray[np.integer]) -> NDArray[np.float64]:
        """`uniform` at each position."""
        if pays(positions.size // 50):  # NumPy is far quicker than a plain loop, so it takes more to pay.
            flat = np.ascontiguousarray(positions, np.int64).ravel()
            return native(_uniforms_at, uniform_at, mix)(np.uint64(self.key), flat).reshape(positions.shape)
        return np.asarray(uniform_at(self.key, positions.astype(np.uint64)))

    def integers(self, below: int, positions: NDArray[np.integer]) -> NDArray[np.int64]:
        """`integer` at each position."""
        return (self.uniforms(positions) * below).astype(np.int64)

    def pairs(self, below: tuple[int, int], count: int) -> NDArray[np.int32]:
        """Two rows: `integer` at each of the first `count` even positions, and at the odd ones."""
        rows = np.empty((2, count), np.int32)
        for start, row in enumerate(rows):
            if pays(count // 50):
                native(_every_other, uniform_at, mix)(np.uint64(self.key), start, below[start], row)
            else:
                row[:] = self.integers(below[start], np.arange(start, 2 * count, 2))
        return rows

    def normals(self, positions: NDArray[np.integer]) -> NDArray[np.float64]:
        """Standard normal numbers."""
        return np.asarray(normal_at(self.key, positions.astype(np.uint64)))

    def permutation(self, size: int) -> NDArray[np.intp]:
        return self.uniforms(np.arange(size)).argsort(kind="stable")
