"""A circuit: who says or is asked something, in what order, and which earlier words each can read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from swarmlens.trials.trial import Place

KINDS = ("probe", "message", "report", "decision")
PROBE, MESSAGE, REPORT, DECISION = range(4)
NOBODY = -1
INVALID = -1
"""The answer of a node whose agent gave none. It keeps its slot in a memory and shows nothing."""

Indices = NDArray[np.int64]
Answers = NDArray[np.int16]


@dataclass(frozen=True)
class Circuit:
    """Nodes are numbered in the order in which a plain loop would ask them, and read only earlier nodes.

    The first nodes are the agents' first guesses, one each. Every node reads two spans of `tape`, a list of node
    numbers, so a circuit's size does not grow with what its nodes read.
    """

    agent: Indices
    kind: Indices
    step: Indices
    listener: Indices
    """Whose memory a node joins, or NOBODY."""
    tape: Indices
    memory: Indices
    """For each node, the start and stop on the tape of what it remembers, oldest first."""
    reports: Indices
    """Likewise for the current round's reports, of which an agent skips its own."""
    poll_ends: Indices
    """A poll is a run of `poll_size` nodes that shows what the group believes. These are the stops of those runs."""
    poll_size: int
    poll_rounds: NDArray[np.float64]
    judges: int
    """How many nodes at the end of a poll make up the result."""

    @cached_property
    def _lists(self) -> tuple[list[int], list[int]]:
        # Slicing a list is several times quicker than slicing an array, for one node at a time.
        return self.tape.tolist(), self.agent.tolist()

    def place(self, node: int) -> Place:
        return Place(int(self.agent[node]), KINDS[self.kind[node]], int(self.step[node]))

    def remembered(self, node: int) -> list[int]:
        start, stop = self.memory[node].tolist()
        return self._lists[0][start:stop]

    def reported(self, node: int) -> list[int]:
        tape, agent = self._lists
        start, stop = self.reports[node].tolist()
        return [report for report in tape[start:stop] if agent[report] != agent[node]]

    def poll(self, answers: Answers, number: int) -> Answers:
        return answers[self.poll_ends[number] - self.poll_size : self.poll_ends[number]]
