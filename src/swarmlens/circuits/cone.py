"""Causal cones, read off a circuit."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.circuit import Answers, Circuit, Indices
from swarmlens.core.cones import Target
from swarmlens.core.questions import Place
from swarmlens.native import native, pays


class Cone:
    """The nodes whose answers can differ between a circuit and its patched form.

    `targets` are the places that differ in something which the circuit does not hold, such as an agent's evidence.
    """

    kept: tuple[Indices, Answers] | None = None

    def __init__(self, before: Circuit, after: Circuit, targets: Iterable[Target]) -> None:
        self._circuit, size = after, len(after.agent)
        edited = [n for n in {*before.planted, *after.planted} if before.planted.get(n) != after.planted.get(n)]
        carries, speaks = np.zeros((2, max([size - 1, *before.planted, *after.planted]) + 1), np.bool_)
        carries[edited], speaks[:size] = True, True
        speaks[list(after.planted)] = False
        self.nodes = np.zeros(size, np.bool_)
        for target in targets:
            (self.nodes if target.redrawn else carries[:size])[after.matching(target)] = True
        for node in np.flatnonzero((before.memory != after.memory).any(axis=1)).tolist():
            self.nodes[node] |= before.remembered(node) != after.remembered(node)
        spread = native(_spread) if pays(size) else _spread
        spread(after.agent, after.tape, after.memory, after.reports, speaks, carries, self.nodes)
        # A fixed answer carries nothing on, but the unpatched arm must redraw it like any other that the patch changes.
        self.nodes[[node for node in edited if node in after.planted and after.planted[node].fixed]] = True

    def keeping(self, answers: Answers) -> Self:
        """Return the cone with which the compiled engine keeps these answers outside it, whoever now has the seats."""
        cone, outside = copy(self), np.flatnonzero(~self.nodes[: len(answers)])
        cone.kept = outside, answers[outside]
        return cone

    @cached_property
    def _places(self) -> set[Place]:
        return set(map(self._circuit.place, np.flatnonzero(self.nodes).tolist()))

    def __contains__(self, place: object) -> bool:
        return place in self._places


def _spread(
    agent: Indices,
    tape: Indices,
    memory: Indices,
    reports: Indices,
    speaks: NDArray[np.bool_],
    carries: NDArray[np.bool_],
    reached: NDArray[np.bool_],
) -> None:
    """A node is reached if it reads one that carries a change, and then carries it on, unless its words are planted."""
    for node in range(len(reached)):
        for entry in range(memory[node, 0], memory[node, 1]):
            reached[node] |= carries[tape[entry]]
        for entry in range(reports[node, 0], reports[node, 1]):
            if reached[node]:
                break
            reached[node] = carries[tape[entry]] and agent[tape[entry]] != agent[node]
        carries[node] |= reached[node] and speaks[node]
