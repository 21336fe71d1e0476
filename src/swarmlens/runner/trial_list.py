"""A condition's trials as they were when read, in a few dozen bytes each, so that a million fit in memory."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache
from itertools import islice
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from swarmlens.core.results.refits import Part
from swarmlens.core.results.samples import Row
from swarmlens.store.database import stored_json
from swarmlens.store.ledger import Entry, StoredTrial, pack, unpack

_BLOCK = 512
_MOST_REFITTED = 10_000
"""Past so many trials, more tell little of a twin's fit."""


class TrialList(Sequence[StoredTrial]):
    """In order of seed. Measures stay compressed until they are read, and must not be changed."""

    def __init__(self, condition: str, entries: Iterable[Entry]) -> None:
        self._condition, self._blocks = condition, list[bytes]()
        numbers, seeds, counted, entries = array("q"), array("q"), array("b"), iter(entries)
        while block := list(islice(entries, _BLOCK)):
            for column, values in zip((numbers, seeds, counted), zip(*block, strict=True), strict=False):
                column.extend(values)
            text = ",".join(f'["{status}",{measures or "{}"}]' for *_, status, measures in block)
            self._blocks.append(pack(f"[{text}]".encode()))
        self._numbers, self._seeds, self._counted = np.array(numbers), np.array(seeds), np.array(counted, bool)
        self._rows = np.arange(len(numbers))
        self._part: Part | None = None

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> StoredTrial: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> Self: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice | np.ndarray):
            part = copy(self)
            part._rows = self._rows[index]
            return part
        return next(self._trials(self._rows[[index]]))

    def __iter__(self) -> Iterator[StoredTrial]:
        for start in range(0, len(self), _BLOCK):
            yield from self._trials(self._rows[start : start + _BLOCK])

    def _trials(self, rows: NDArray[Any]) -> Iterator[StoredTrial]:
        columns = (column.tolist() for column in (rows, self._numbers[rows], self._seeds[rows], self._counted[rows]))
        for row, number, seed, counted in zip(*columns, strict=True):
            status, measures = self._stored(row)
            yield StoredTrial(number, self._condition, seed, status, counted, measures)

    def measures(self, index: int) -> Row:
        return self._stored(int(self._rows[index]))[1]

    def _stored(self, row: int) -> tuple[str, Row]:
        status, measures = _unpacked(self._blocks[row // _BLOCK])[row % _BLOCK]
        return status, self._part.measures(measures) if self._part else measures

    def part(self, part: Part) -> Self:
        """Some trials of a twin, with the measures that a refit gave them."""
        first = self[:_MOST_REFITTED]
        played = first[np.array([part.has(seed, first.measures(n)) for n, seed in enumerate(first.seeds)], bool)]
        played._part = part
        return played

    @property
    def seeds(self) -> NDArray[np.int64]:
        return self._seeds[self._rows]

    def counted(self) -> Self:
        return self[self._counted[self._rows]]

    def columns(self, names: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        """Numbers from the measures of complete trials, with NaN for None."""
        table, trials = np.empty((len(self), len(names))), iter(self)
        for start in range(0, len(self), _BLOCK):
            block = [list(map(trial.measures.__getitem__, names)) for trial in islice(trials, _BLOCK)]
            table[start : start + _BLOCK] = np.array(block, float)
        return dict(zip(names, table.T, strict=True))


class MeasuresBySeed(Mapping[int, Row]):
    def __init__(self, trials: TrialList) -> None:
        self._trials, self._seeds = trials, trials.seeds

    def __len__(self) -> int:
        return len(self._seeds)

    def __iter__(self) -> Iterator[int]:
        return map(int, self._seeds)

    def __getitem__(self, seed: int) -> Row:
        index = int(self._seeds.searchsorted(seed))
        if index == len(self) or self._seeds[index] != seed:
            raise KeyError(seed)
        return self._trials.measures(index)


@lru_cache(maxsize=64)
def _unpacked(block: bytes) -> list[tuple[str, Row]]:
    unpacked: list[tuple[str, Row]] = stored_json(unpack(block))
    return unpacked
