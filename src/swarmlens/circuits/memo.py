"""A memo of likely draws, which spares the compiled engine most of its choices and changes none.

A preset's odds depend only on its situation: its rule, and how often it has heard each label. Situations recur, and in
most of them one label is nearly certain. A situation is a sum of random 64-bit marks, for the rule and each hearing.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import Answers, Indices
from swarmlens.native import borrowing, unsigned
from swarmlens.trials.streams import mix, uniform_at
from swarmlens.trials.trial import position

Hashes = NDArray[np.uint64]
Draw = tuple[int, float, float]
"""A label, and the least and greatest luck that draw it."""
Memo = tuple[Hashes, Floats, Hashes]
"""The situation in each slot, the likeliest draw yet seen in it, and each label's mark."""

_MOST_SLOTS = 2**13  # Few enough to stay in the processor's cache.
_RULE_MARK = np.uint64(mix(2**63) | 1)
_ROUNDING = 1e-9


def blank_memo(nodes: int, labels: int) -> Memo:
    """For no nodes it has no slots, and keeps nothing."""
    slots = min(2 ** (nodes // 8).bit_length(), _MOST_SLOTS) if nodes else 0
    return np.zeros(slots, np.uint64), np.zeros((slots, 3)), _marks(labels)


@cache
def _marks(labels: int) -> Hashes:
    return np.array([mix(label) for label in range(labels)], np.uint64)


@borrowing
def look_up(
    memo: Memo, start: Any, stop: Any, wiring: tuple[Any, ...], rule_of: Indices, keys: Hashes, said: Answers
) -> tuple[Any, Any]:
    """Answer nodes in turn, and return the first that the memo cannot answer, with its situation.

    Every node must read its memory alone, and hear one valid label from each entry.
    """
    agent, kind, step, tape, memory, _ = wiring
    situations, draws, marks = memo
    for node in range(start, stop):
        who, entry, last = unsigned(agent[node]), unsigned(memory[node, 0]), unsigned(memory[node, 1])
        situation = unsigned(rule_of[who] + 1) * _RULE_MARK
        while entry + unsigned(4) <= last:  # One plain loop compiles to vector code that is slower on so few entries.
            for offset in range(4):
                situation += marks[unsigned(said[unsigned(tape[entry + unsigned(offset)])])]
            entry += unsigned(4)
        for rest in range(entry, last):
            situation += marks[unsigned(said[unsigned(tape[rest])])]
        slot = situation & unsigned(len(situations) - 1)
        luck = uniform_at(keys[0, unsigned(kind[node]), 0], unsigned(position(np.int64(who), np.int64(step[node]))))
        if (situations[slot] != situation) | (luck < draws[slot, 1]) | (luck >= draws[slot, 2]):
            return node, situation
        said[node] = draws[slot, 0]
    return stop, unsigned(0)


@borrowing
def memorize(memo: Memo, situation: Any, drawn: Draw) -> int:
    """Keep a draw unless a likelier one is known, and return its label."""
    situations, draws, _ = memo
    label, low, high = drawn
    slot = situation & unsigned(len(situations) - 1)
    if len(situations) and (situations[slot] != situation or high - low > draws[slot, 2] - draws[slot, 1]):
        situations[slot] = situation
        draws[slot, 0], draws[slot, 1], draws[slot, 2] = label, low + _ROUNDING, high - _ROUNDING
    return label
