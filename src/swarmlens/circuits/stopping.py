"""The early-stopping rule, which both engines ask how far they may run."""

from collections.abc import Iterable

from swarmlens.circuits.circuit import INVALID, Circuit


class Horizon:
    """The earliest poll at which the game could still stop, given the answers seen so far.

    A game stops after `window` successive polls that are valid and unanimous for one label, or at its last poll. Every
    node up to the horizon is certain to be needed. When they are all answered and it has not moved, the game is over.
    """

    def __init__(self, circuit: Circuit, window: int) -> None:
        self._ends: list[int] = circuit.poll_ends.tolist()
        self._window = window
        self._labels: dict[int, int] = {}
        self.poll = min(window, len(self._ends)) - 1 if window else len(self._ends) - 1

    @property
    def nodes(self) -> int:
        return self._ends[self.poll]

    def observe(self, poll: int, answers: Iterable[int]) -> None:
        """Take in any of a poll's answers, in any order."""
        for answer in answers:
            self._labels[poll] = answer if self._labels.get(poll, answer) == answer else INVALID
        while self.poll < len(self._ends) - 1 and not self._could_stop():
            self.poll += 1

    def _could_stop(self) -> bool:
        seen = {self._labels.get(self.poll - back) for back in range(self._window)} - {None}
        return len(seen) <= 1 and INVALID not in seen
