"""The ranges of the theory's parameters."""

from numbers import Integral, Real

import numpy as np

from swarmlens.errors import InputError
from swarmlens.text import quote

MAX_AGENTS = 1_000_000
MAX_BIAS = 1e6
MAX_WORK = 10**11
"""Elementary updates in one call, which is a few minutes."""


def number(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {quote(value)}")


def whole(name: str, value: object, low: int, high: int = MAX_WORK) -> None:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {quote(value)}")


def plain(model: object) -> None:
    """Replace a frozen model's NumPy numbers with Python's, whose arithmetic does not wrap around."""
    vars(model).update({name: value.item() for name, value in vars(model).items() if isinstance(value, np.generic)})


def affordable(work: float, lower: str) -> None:
    if work > MAX_WORK:
        raise InputError(f"that would take about {work:.1e} updates and the limit is {MAX_WORK:.0e}; lower {lower}")
