"""Which of a plan's trials are still to play, and which seeds count."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from swarmlens.runner.condition import Condition
from swarmlens.store.ledger import Ledger

_AT_ONCE = 4_096


class PlannedTrial(NamedTuple):
    condition: Condition
    seed: int
    number: int


class TrialQueue:
    """Complete trials are counted afresh, against this plan. Each table here is seeds by conditions."""

    def __init__(self, ledger: Ledger, seeds: Sequence[int], conditions: Sequence[Condition]) -> None:
        self._ledger, self._conditions, self._seeds = ledger, conditions, np.array(seeds)
        # A seed that was never entered, because the run failed first, keeps these values.
        shape = len(seeds), len(conditions)
        self._numbers, self._open, self._counted = np.zeros(shape, int), np.ones(shape, bool), np.zeros(shape, bool)
        for column, condition in enumerate(conditions):
            states = np.fromiter(ledger.states(condition.id), np.dtype((np.int64, 4)))
            entered, numbers, complete, counted = states[np.isin(states[:, 0], self._seeds)].T
            cells = self._seeds.searchsorted(entered), column
            self._numbers[cells], self._open[cells], self._counted[cells] = numbers, complete == 0, counted
        self._unplayed: list[int] = self._open.sum(axis=1).tolist()
        self._leading = 0
        self.count_leading_seeds()
        ledger.count(map(int, self._numbers[self._leading :][self._counted[self._leading :]]), counted=False)
        self._counted[self._leading :] = False

    def left(self) -> list[tuple[Condition, int]]:
        """Each condition that has trials to play, with their number."""
        return [item for item in zip(self._conditions, self._open.sum(axis=0).tolist(), strict=True) if item[1]]

    def planned_trials(self, with_models: bool) -> Iterator[PlannedTrial]:
        """In order of seed."""
        conditions = self._conditions
        wanted = np.flatnonzero(self._open & [bool(condition.models) == with_models for condition in conditions])
        for start in range(0, len(wanted), _AT_ONCE):
            rows, columns = np.divmod(wanted[start : start + _AT_ONCE], len(conditions))
            found = map(conditions.__getitem__, columns.tolist())
            yield from map(PlannedTrial, found, self._seeds[rows].tolist(), self._numbers[rows, columns].tolist())

    def finish(self, seed: int) -> bool:
        """Note a trial of this seed, and say whether it was the last."""
        row = self._seeds.searchsorted(seed)
        self._unplayed[row] -= 1
        return not self._unplayed[row]

    def count_leading_seeds(self) -> None:
        """Games that finish first are a biased sample, so a seed counts once it and all before it are complete."""
        start = self._leading
        while self._leading < len(self._unplayed) and not self._unplayed[self._leading]:
            self._leading += 1
        self._ledger.count(map(int, self._numbers[start : self._leading][~self._counted[start : self._leading]]))
