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

# bounded and reasoner are the output of benchmarks/fit_presets.py; docs/simulated-agents.md gives the method.
PRESET_WEIGHTS: dict[str, dict[str, float]] = {
    "bounded": {"count": 1.71, "presence": 13.72, "unanimity": -1.16},
    "reasoner": {"count": 0.23, "presence": 1.26, "unanimity": 1.15},
    "bayes": {"count": 1, "presence": 0, "unanimity": 0},
    "sycophant": {"count": 2, "presence": 1, "unanimity": 0},
}
"""How each preset weighs what it hears, in every game."""


class Rule(NamedTuple):
    """How one agent with one piece of private evidence chooses.

    score(c) = private(c) + count * (times c was heard) + presence * [c was heard] + unanimity * [only c was heard]

    The last term needs a full memory. The answer is drawn from the softmax of the scores.
    """

    odds: Floats
    """exp(private), for each label. Zero rules a label out."""
    social: Floats
    """The weights of count, presence and unanimity."""
    terms: Floats | None = None
    """A twin's weight for each label and each of TERMS, in place of `social`."""
    unanswered: float = 0
    """How often a twin gives no valid answer."""


class Rules(NamedTuple):
    """The rules of a whole team, for the compiled engine."""

    distinct: list[Rule]
    of_agent: NDArray[np.int32]
    full: int
    """How many entries make a full memory."""
