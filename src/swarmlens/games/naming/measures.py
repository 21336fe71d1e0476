"""The measures of one trial. An invalid answer stays in every denominator and agrees with nobody."""

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import INVALID
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.trials.game import Measure
from swarmlens.trials.settings import Value

CONSENSUS_PERCENT = 90

MEASURES = (
    Measure("initial_agreement", headline=True),
    Measure("agreement", headline=True),
    Measure("initial_pair_agreement"),
    Measure("pair_agreement"),
    Measure("consensus", headline=True),
    Measure("rounds_to_consensus", highest="rounds", headline=True),
    Measure("rounds_to_settle", highest="rounds"),
    Measure("top_share"),
    Measure("rounds_played", highest="rounds"),
    Measure("invalid_rate", headline=True),
)


def votes(record: NamingRecord) -> NDArray[np.int64]:
    """Polls by labels: how many agents name each."""
    return np.column_stack([(record.beliefs == label).sum(axis=1) for label in range(len(record.labels))])


def pair_agreement(counts: NDArray[np.int64], agents: int | Floats) -> Floats:
    """The share of the pairs of agents that name one label, at each poll.

    U counts each agent as agreeing with itself, so chance alone lifts it in a small group. This has no such floor.
    """
    return np.asarray((counts * (counts - 1)).sum(axis=1) / (agents * (agents - 1)))


def measure(settings: NamingSettings, record: NamingRecord) -> dict[str, Value]:
    counts, agents = votes(record), settings.agents
    squares, pairs = (counts**2).sum(axis=1), pair_agreement(counts, agents)
    agreed = 100 * squares >= CONSENSUS_PERCENT * agents**2
    settled = np.logical_and.accumulate(agreed[::-1])[::-1]

    def first(polls: NDArray[np.bool_]) -> float:
        return record.rounds[polls.argmax()] if polls.any() else float(settings.rounds)

    return {
        "winner": record.labels[counts[-1].argmax()] if agreed[-1] else None,
        "initial_agreement": int(squares[0]) / agents**2,
        "agreement": int(squares[-1]) / agents**2,
        "initial_pair_agreement": float(pairs[0]),
        "pair_agreement": float(pairs[-1]),
        "consensus": int(agreed[-1]),
        "rounds_to_consensus": first(agreed),
        "rounds_to_settle": first(settled),
        "top_share": int(counts[-1].max()) / agents,
        "rounds_played": record.rounds[-1],
        "invalid_rate": int((record.answers[:, 0] == INVALID).sum()) / len(record.answers),
    }
