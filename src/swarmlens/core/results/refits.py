"""The uncertainty of a twin's fit, added to any interval. More trials do not shrink that part.

A twin's trials are played again, with the same luck, by refits. Whatever is estimated from the trials is estimated
again from each refit's even seeds and from its odd ones. A move that both halves share is the refit's own.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from swarmlens import stats

if TYPE_CHECKING:
    from swarmlens.core.results.samples import Row, Sample

REFITS = 20
REFITTED = "refitted"
"""Stored among a twin trial's measures: for each refit that also played it, the measures that came out otherwise."""
_BLOCK, _EARLY_SEEDS, _LONG_GAME = 4, 100, 100_000
FEWEST_GAMES = 1 + _BLOCK
"""The fewest games that are simulated for each trial of a twin."""

Spans = Mapping[str, tuple[float, float]]
S = TypeVar("S", bound="Sample[Any, Any]")


class Part(NamedTuple):
    """The even or the odd seeds, as one refit played them."""

    refit: int
    parity: int

    def has(self, seed: int, measures: "Row") -> bool:
        return seed % 2 == self.parity and str(self.refit) in measures.get(REFITTED, ())

    def measures(self, measures: "Row") -> "Row":
        return {**measures, **measures[REFITTED][str(self.refit)]} if REFITTED in measures else measures


def refits_of(seed: int, questions: int) -> range:
    """Choose the refits that play a seed. A small study needs them all, and a large one or a long game few.

    The refits of a block play the same seeds, so they can be compared with each other.
    """
    first = _BLOCK * seed % REFITS
    return range(REFITS) if seed < _EARLY_SEEDS and questions < _LONG_GAME else range(first, first + _BLOCK)


def with_fit(rows_of: Callable[[Sequence[S]], Iterable["Row"]], samples: Sequence[S]) -> Iterable["Row"]:
    """Return the rows of some conditions. Where twins played, their intervals include the uncertainty of the fit."""
    if not any(sample.part for sample in samples):
        return rows_of(samples)

    def again(part: Part) -> Iterable["Row"]:
        played: list[Any] = [own for sample in samples if (own := sample.part(part) if sample.part else sample)]
        return rows_of(played) if played else ()

    return widened(list(rows_of(samples)), again, [count for sample in samples for count in sample.twin_answers])


def table_with_fit(table: Callable[[S], Iterable["Row"]], sample: S) -> Iterable["Row"]:
    """Do as `with_fit` does, for a table of one condition."""
    return with_fit(lambda samples: table(*samples), [sample])


def widened(
    rows: list["Row"], again: Callable[[Part], Iterable["Row"]], twin_answers: Sequence[int], spans: Spans | None = None
) -> list["Row"]:
    """Move each X_low and X_high of the rows outwards, or empty them where the refits cannot tell how far.

    `again` gives the rows of a part. They are matched by the first columns, as many as tell `rows` apart.
    `twin_answers` says how many answers each twin that played was fitted on.
    `spans` has the least and greatest values of any X for which they are known.
    """
    if not any(name for row in rows for name in _estimated(row)):
        return rows
    keys = next((n for n in range(len(rows[0])) if len({_key(row, n) for row in rows}) == len(rows)), None)
    parts = [{_key(row, keys): row for row in again(Part(*part))} for part in product(range(REFITS), (0, 1))]
    wider, stretch = [], max(map(stats.fit_stretch, twin_answers), default=1)
    for row in rows:
        found, changes = [part.get(_key(row, keys), {}) for part in parts], dict[str, float | None]()
        for name in _estimated(row):
            columns = list(stats.columns(name, None))
            others = np.array([list(map(each.get, columns)) for each in found], float)
            ends = _ends(stats.Estimate(*map(row.__getitem__, columns)), others, stretch, (spans or {}).get(name))
            changes |= zip(columns[1:], ends, strict=True)
        wider.append(row | changes)
    return wider


def _estimated(row: "Row") -> Iterator[str]:
    return (name for name in row if row.get(f"{name}_low") is not None)


def _key(row: "Row", columns: int | None) -> tuple[object, ...]:
    return tuple(row.items())[:columns]


def _ends(own: stats.Estimate, parts: Any, stretch: float, span: tuple[float, float] | None) -> Sequence[float | None]:
    margin = stats.refit_margin(parts[:, 0].reshape(-1, _BLOCK, 2))
    if margin is None:
        return None, None
    if margin < 1e-9:
        return own.low, own.high
    if span is None:  # These are the ends of shares and their gaps. One that no part passes is taken to be a bound.
        least, most = min(own.low, np.nanmin(parts[:, 1])), max(own.high, np.nanmax(parts[:, 2]))
        span = max(end for end in (-math.inf, -1, 0) if end <= least), 1 if most <= 1 else math.inf
    low = own.mean - math.hypot(own.mean - own.low, stretch * margin)
    high = own.mean + math.hypot(own.high - own.mean, stretch * margin)
    return max(low, float(span[0])), min(high, float(span[1]))
