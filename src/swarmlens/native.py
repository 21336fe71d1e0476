"""Loops that are written once, in plain Python, and run as machine code where that pays."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
unsigned: Any = np.uint64
"""An index that cannot be negative spares Numba a check, which lets a loop use vectors."""
_STEPS_WORTH_LOADING_FOR = 200_000
_BORROWERS: set[Callable[..., Any]] = set()
_plain_steps = 0


def pays(steps: int) -> bool:
    """Numba takes half a second to load, so it waits until plain loops would have taken as long, all told."""
    global _plain_steps
    _plain_steps += steps
    return "numba" in sys.modules or _plain_steps > _STEPS_WORTH_LOADING_FOR


@contextmanager
def seldom_collecting(objects: int) -> Iterator[None]:
    """Look for cycles only after this many new objects. At its usual pace that can take a fifth of the CPU."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], objects))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def borrowing(helper: F) -> F:
    """Mark a helper that makes and returns no array. Counting references to those it is lent can double the time."""
    _BORROWERS.add(helper)
    return helper


def native(loop: F, *helpers: Callable[..., Any]) -> F:
    """`loop` compiled, and cached on disk. `helpers` are the plain functions that it calls."""
    return cast("F", _compiled(loop, helpers))


@cache
def _compiled(loop: Callable[..., Any], helpers: tuple[Callable[..., Any], ...]) -> Any:
    for helper in helpers:
        _admit(helper)
    return compiled()(loop)


def compiled(**options: Any) -> Callable[[F], F]:
    """A decorator for a loop that never runs as plain Python. It loads Numba, and takes Numba's options."""
    from numba import njit

    def decorate(loop: F) -> F:
        try:
            return cast("F", njit(cache=True, nogil=True, **options)(loop))
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
            return cast("F", njit(nogil=True, **options)(loop))

    return decorate


@cache
def _admit(helper: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(forceinline=True, _nrt=helper not in _BORROWERS)(helper)
