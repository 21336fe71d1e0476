"""A circuit: who says or is asked something, in what order, and which earlier words each can read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.core.cones import Target
from swarmlens.core.questions import Place

KINDS = ("probe", "message", "report", "decision")
PROBE, MESSAGE, REPORT, DECISION = range(4)
NOBODY = -1
INVALID = -1
"""The answer of a node whose agent gave none. It keeps its slot in a memory and shows nothing."""

Indices = NDArray[np.signedinteger]
Answers = NDArray[np.int16]


class Planted(NamedTuple):
    """What a patch has others hear in place of a node's words. With no labels they hear nothing."""

    labels: tuple[int, ...] = ()
    note: str = ""
    fixed: tuple[int, ...] = ()
    """The node's own answer, if the patch fixes that too. Such a node is never asked."""


@dataclass(frozen=True)
class Circuit:
    """Nodes are numbered in the order in which a plain loop would ask them, and read only earlier nodes.

    The first nodes are the agents' first guesses, one each. Every node reads two spans of `tape`, a list of node
    numbers, so a circuit's size does not grow with what its nodes read.
    """

    agent: Indices
    kind: Indices
    kinds: tuple[int, ...]
    """The kinds that occur."""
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
    width: int = 1
    """How many labels a message holds. Every other node gives one."""
    planted: Mapping[int, Planted] = field(default_factory=dict)
    """By node. Numbers past the last node stand for entries that a patch has put into a memory."""

    @cached_property
    def _lists(self) -> tuple[list[int], list[int]]:
        # Slicing a list is several times quicker than slicing an array, for one node at a time.
        return self.tape.tolist(), self.agent.tolist()

    @property
    def entries(self) -> int:
        """How many entry numbers its nodes take, with those that a patch has put into memories."""
        return max([len(self.agent) - 1, *self.planted]) + 1

    def place(self, node: int) -> Place:
        if node >= len(self.agent):
            return Place(NOBODY, f"planted/{node}", 0)
        return Place(self.agent.item(node), KINDS[self.kind.item(node)], self.step.item(node))

    def matching(self, target: Target) -> NDArray[np.bool_]:
        """Return, for each node, whether it is at one of a target's places."""
        matches = np.ones(len(self.agent), np.bool_)
        if target.agent is not None:
            matches &= self.agent == target.agent
        if target.step is not None:
            matches &= self.step == target.step
        if target.kind is not None:
            matches &= self.kind == (KINDS.index(target.kind) if target.kind in KINDS else -1)
        return matches

    def remembered(self, node: int) -> list[int]:
        return self._lists[0][self.memory.item(node, 0) : self.memory.item(node, 1)]

    def reported(self, node: int) -> list[int]:
        if not (stop := self.reports.item(node, 1)):
            return []
        tape, agent = self._lists
        return [report for report in tape[self.reports.item(node, 0) : stop] if agent[report] != agent[node]]

    def padded(self, labels: Sequence[int]) -> list[int]:
        return [*labels, *[INVALID] * (self.width - len(labels))]

    def answer(self, node: int, labels: Sequence[int]) -> list[int]:
        """A node's row of an engine's answers."""
        return self.padded(labels if self.kind.item(node) == MESSAGE else labels[:1])

    def poll(self, answers: Answers, number: int) -> Answers:
        return answers[self.poll_ends[number] - self.poll_size : self.poll_ends[number]]
