"""The measures of one trial. An invalid answer stays in every denominator and agrees with nobody."""

from collections.abc import Mapping
from functools import partial
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import INVALID
from swarmlens.circuits.measures import CIRCUIT_MEASURES
from swarmlens.games.naming.conflict import of_honest
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.kit import Damage, Measure, Row, Span, Value, adversary_measures

CONSENSUS_PERCENT = 90
_ROUNDING = 1e-9


def _initial_leeway(trial: Row, drift: float) -> Span:
    """Return the leeway of the first poll's agreement. A pair is in doubt if either of its answers is missing."""
    return 0, min(2 * trial["initial_invalid_rate"], 1)


def _final_leeway(trial: Row, drift: float) -> Span:
    return drift, drift + min(2 * trial["final_invalid_rate"], 1)


def _top_leeway(trial: Row, drift: float) -> Span:
    return drift, drift + trial["final_invalid_rate"]


def _consensus_leeway(trial: Row, drift: float) -> Span:
    top, missing = trial["top_share"], trial["final_invalid_rate"]
    most_agreement = trial["agreement"] + (top + missing) ** 2 - top**2
    might_agree = missing > 0 and 100 * most_agreement + _ROUNDING >= CONSENSUS_PERCENT
    return drift, drift + (might_agree and not trial["consensus"])


def _consensus_damage(trials: Mapping[int, Row]) -> Damage:
    """Find the trials whose last poll lacks answers, and judge that poll by the answers that came."""
    missing = {seed: trial["final_invalid_rate"] for seed, trial in trials.items()}
    likely = {
        seed: float(100 * trials[seed]["agreement"] / (1 - share) ** 2 + _ROUNDING >= CONSENSUS_PERCENT)
        for seed, share in missing.items()
        if 0 < share < 1
    }
    return Damage(likely.keys(), fmean(missing.values()), likely=likely)


def _rounds_leeway(name: str, trial: Row, drift: float) -> Span:
    if trial[name] is None:  # Missing answers in the last poll may be all that kept the game from settling.
        leeway = trial["rounds_played"] if _consensus_leeway(trial, 0)[1] else drift
        return leeway, leeway
    return drift + trial[name] - trial["rounds_to_consensus_min"], drift


MEASURES = (
    Measure("initial_agreement", headline=True, leeway=_initial_leeway, definition="Agreement before any talk."),
    Measure(
        "agreement",
        headline=True,
        leeway=_final_leeway,
        main=True,
        definition="The chance that two agents drawn with replacement name the same label at the end.",
    ),
    Measure(
        "initial_pair_agreement",
        leeway=_initial_leeway,
        definition="The share of pairs of agents that name the same label before any talk.",
    ),
    Measure(
        "pair_agreement",
        leeway=_final_leeway,
        definition="The share of pairs of agents that name the same label at the end.",
    ),
    Measure(
        "consensus",
        headline=True,
        leeway=_consensus_leeway,
        damage=_consensus_damage,
        definition="Whether agreement is at least 0.9 at the end.",
    ),
    Measure(
        "rounds_to_consensus",
        highest="rounds",
        headline=True,
        leeway=partial(_rounds_leeway, "rounds_to_consensus"),
        definition="The first round with agreement of at least 0.9, or the limit on rounds if there is none.",
    ),
    Measure(
        "rounds_to_consensus_min",
        highest="rounds",
        definition="Rounds to consensus, had every invalid answer named the leading label of its poll.",
    ),
    Measure(
        "rounds_to_settle",
        highest="rounds",
        leeway=partial(_rounds_leeway, "rounds_to_settle"),
        corrected=True,
        definition="The round from which agreement stays at 0.9 or more, in a game that ends in consensus.",
    ),
    Measure(
        "top_share", leeway=_top_leeway, definition="The share of agents that name the commonest label at the end."
    ),
    *CIRCUIT_MEASURES,
)
BY_NAME = {measure.name: measure for measure in MEASURES}


def votes(record: NamingRecord) -> NDArray[np.int64]:
    """Count the agents that name each label, as polls by labels."""
    return np.column_stack([(record.beliefs == label).sum(axis=1) for label in range(len(record.labels))])


def pair_agreement(counts: NDArray[np.int64], agents: int | Floats) -> Floats:
    """Return the share of the pairs of agents that name one label, at each poll.

    U counts each agent as agreeing with itself, so chance alone lifts it in a small group. This has no such floor.
    """
    return np.asarray((counts * (counts - 1)).sum(axis=1) / (agents * (agents - 1)))


def measure(settings: NamingSettings, record: NamingRecord) -> dict[str, Value]:
    record = of_honest(settings, record)
    row, last = _outcomes(settings, record), record.beliefs[-1]
    if len(last) < settings.agents:
        row["honest_agents"] = len(last)
    if record.pushed is not None:
        row |= adversary_measures(int((last == record.pushed).sum()), int((last == INVALID).sum()), len(last))
    return row


def _outcomes(settings: NamingSettings, record: NamingRecord) -> dict[str, Value]:
    counts, agents = votes(record), record.beliefs.shape[1]
    squares, pairs = (counts**2).sum(axis=1), pair_agreement(counts, agents)
    agreed = 100 * squares >= CONSENSUS_PERCENT * agents**2
    settled = np.logical_and.accumulate(agreed[::-1])[::-1]
    top, missing = counts.max(axis=1), agents - counts.sum(axis=1)
    # Agreement is greatest if every missing answer would have named the leading label.
    might_agree = 100 * (squares + (top + missing) ** 2 - top**2) >= CONSENSUS_PERCENT * agents**2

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
        "rounds_to_consensus_min": first(might_agree),
        "rounds_to_settle": first(settled) if agreed[-1] else None,
        "top_share": int(counts[-1].max()) / agents,
        "rounds_played": record.rounds[-1],
        "invalid_rate": int((record.answers[:, 0] == INVALID).sum()) / len(record.answers),
        "initial_invalid_rate": int(missing[0]) / agents,
        "final_invalid_rate": int(missing[-1]) / agents,
    }
