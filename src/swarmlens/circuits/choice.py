"""The choice model: a conditional logit over labels. Both engines draw a simulated answer with `choose`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PLAIN_TERMS = (
    *("count", "presence", "unanimity", "share", "plurality", "majority", "three_quarters"),
    *("latest", "recency", "oldest", "own_memory", "first_report", "last_report"),
)
"""What a twin can weigh about a label that it has heard. docs/twins.md defines them."""
SHORT = "_if_short"
TERMS = (*PLAIN_TERMS, *(term + SHORT for term in PLAIN_TERMS))
"""Each again for an agent that has heard less than a full memory, so that a game's start cannot distort its end."""
PRESET_TERMS = PLAIN_TERMS[:3]
"""What a preset weighs, in the order of `Rule.social`."""


class Rule(NamedTuple):
    """How one agent with one piece of private evidence chooses.

    score(c) = private(c) + count * (times c was heard) + presence * [c was heard] + unanimity * [only c was heard]

    The last term needs a full memory. The answer is drawn from the softmax of the scores.
    """

    odds: Floats
    """exp(private), for each label. A label with zero is never chosen."""
    social: Floats
    """The weights of count, presence and unanimity. With `ruled_out`, there is a second row for those labels."""
    terms: Floats | None = None
    """A twin's weight for each label and each of TERMS, in place of `social`."""
    unanswered: float = 0
    """How often a twin gives no valid answer."""
    remembers: bool = True
    """Whether it hears its memory as well as the round's reports."""
    ruled_out: NDArray[np.bool_] | None = None
    """The labels that its evidence tells against, if it weighs those differently when it hears them."""


class Rules(NamedTuple):
    """The rules of a whole team, for the compiled engine."""

    distinct: list[Rule]
    of_agent: NDArray[np.int32]
    full: int
    """How many entries make a full memory."""
