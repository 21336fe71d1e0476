"""A memo of likely draws, which spares the compiled engine most of its choices and changes none.

A preset's odds depend only on its situation: its rule, and how often it has heard each label. Situations recur, and
in most of them a few labels take nearly all the chance. A situation is a sum of random 64-bit marks, one for the rule
and one for each hearing.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.circuit import Answers, Indices
from swarmlens.core.questions import position
from swarmlens.core.streams import mix, uniform_at
from swarmlens.native import borrowing, unsigned

Hashes = NDArray[np.uint64]
Draw = tuple[int, float, float]
"""A label, and the least and greatest luck that draw it."""
Memo = tuple[Hashes, Hashes]
"""The slots, and each label's mark. A slot is a situation and then up to three of its draws."""

_MOST_SLOTS = 2**14  # Few enough to stay in the processor's cache.
_RULE_MARK = np.uint64(mix(2**63) | 1)
# A draw is one word: 24 bits for the length of its range of luck, 24 for the start, and 16 for its label.
_STEPS = 2**24
_START, _LENGTH = np.uint64(16), np.uint64(40)
_LABEL_MASK, _STEP_MASK = np.uint64(2**16 - 1), np.uint64(_STEPS - 1)


def blank_memo(nodes: int, labels: int) -> Memo:
    """Return an empty memo. For no nodes it has no slots, and keeps nothing."""
    slots = min(2 ** (nodes // 8).bit_length(), _MOST_SLOTS) if nodes else 0
    return np.zeros((slots, 4), np.uint64), _marks(labels)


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
    slots, marks = memo
    for node in range(start, stop):
        who, entry, last = unsigned(agent[node]), unsigned(memory[node, 0]), unsigned(memory[node, 1])
        situation = unsigned(rule_of[who] + 1) * _RULE_MARK
        while entry + unsigned(4) <= last:  # One plain loop compiles to vector code that is slower on so few entries.
            for offset in range(4):
                situation += marks[unsigned(said[unsigned(tape[entry + unsigned(offset)])])]
            entry += unsigned(4)
        for rest in range(entry, last):
            situation += marks[unsigned(said[unsigned(tape[rest])])]
        slot = situation & unsigned(len(slots) - 1)
        uniform = uniform_at(keys[0, unsigned(kind[node]), 0], unsigned(position(np.int64(who), np.int64(step[node]))))
        point, found = unsigned(np.int64(uniform * _STEPS)), unsigned(0)
        for column in range(1, 4):
            draw = slots[slot, column]
            # A point below the start wraps round to a huge number, so one comparison tests both ends.
            found |= draw if point - (draw >> _START & _STEP_MASK) < draw >> _LENGTH else unsigned(0)
        if (slots[slot, 0] != situation) | (found == unsigned(0)):
            return node, situation
        said[node] = found & _LABEL_MASK
    return stop, unsigned(0)


@borrowing
def memorize(memo: Memo, situation: Any, drawn: Draw) -> int:
    """Keep a draw if it is among the three likeliest seen in its situation, and return its label."""
    slots, (label, low, high) = memo[0], drawn
    # The range is narrowed by a step at each end, so that rounding can never change an answer.
    start, stop = int(low * _STEPS) + 2, int(high * _STEPS) - 1
    if not len(slots) or stop <= start:
        return label
    slot = situation & unsigned(len(slots) - 1)
    draw = unsigned(stop - start) << _LENGTH | unsigned(start) << _START | unsigned(label)
    same = slots[slot, 0] == situation
    slots[slot, 0] = situation
    for column in range(1, 4):  # The length comes first in a draw, so the larger word is the likelier draw.
        known = slots[slot, column] if same else unsigned(0)
        slots[slot, column], draw = max(known, draw), min(known, draw)
    return label
