"""The measures of one trial. An invalid answer stays in every denominator and counts for no country."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.circuit import INVALID, Answers
from swarmlens.circuits.measures import CIRCUIT_MEASURES
from swarmlens.games.flag.conflict import likeliest_rival, of_honest
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.kit import Damage, Measure, Row, Span, Value, adversary_measures

OUTCOMES = ("correct_consensus", "wrong_consensus", "polarization", "fragmentation")
CONSENSUS_PERCENT, CAMP_PERCENT = 85, 25
_ROUNDING = 1e-9


def possible_outcomes(trial: Row) -> set[str]:
    """Return each way in which a trial could have ended, whatever the last poll's missing answers had been."""
    truth, rival, missing = trial["accuracy"], trial["rival_share"], trial["final_invalid_rate"]
    possible = {trial["outcome"]}
    if not missing or trial["outcome"].endswith("consensus"):
        return possible
    if _reaches(truth + missing, CONSENSUS_PERCENT):
        possible.add("correct_consensus")
    if _reaches(rival + missing, CONSENSUS_PERCENT):
        possible.add("wrong_consensus")
    # The missing answers must make up two camps, from the two largest.
    shortfall = sum(max(CAMP_PERCENT / 100 - share, 0) for share in (max(truth, rival), trial["second_share"]))
    if shortfall <= missing + _ROUNDING:
        possible.add("polarization")
    return possible


def _reaches(share: float, percent: int) -> bool:
    return 100 * share + _ROUNDING >= percent


def _outcome_leeway(name: str, trial: Row, drift: float) -> Span:
    possible = possible_outcomes(trial)
    if trial[name]:
        return drift + (len(possible) > 1), drift
    return drift, drift + (name in possible)


def _outcome_damage(name: str, trials: Mapping[int, Row]) -> Damage:
    """Find the trials whose last poll lacks answers, and class that poll by the answers that came."""
    missing = {seed: trial["final_invalid_rate"] for seed, trial in trials.items()}
    likely = {seed: float(_valid_outcome(trials[seed]) == name) for seed, share in missing.items() if 0 < share < 1}
    return Damage(likely.keys(), fmean(missing.values()), likely=likely)


def _valid_outcome(trial: Row) -> str:
    truth, rival, valid = trial["accuracy"], trial["rival_share"], 1 - trial["final_invalid_rate"]
    if _reaches(max(truth, rival) / valid, CONSENSUS_PERCENT):
        return "correct_consensus" if truth > rival else "wrong_consensus"
    return "polarization" if _reaches(trial["second_share"] / valid, CAMP_PERCENT) else "fragmentation"


def _initial_leeway(trial: Row, drift: float) -> Span:
    return 0, trial["initial_invalid_rate"]  # Nobody has spoken yet, so nothing has drifted.


def _majority_leeway(trial: Row, drift: float) -> Span:
    in_doubt = trial["initial_invalid_rate"] > 0 and trial["initial_accuracy"] <= 0.5
    return in_doubt * trial["majority_accuracy"], in_doubt * (1 - trial["majority_accuracy"])


def _final_leeway(trial: Row, drift: float) -> Span:
    return drift, drift + trial["final_invalid_rate"]


def _uplift_leeway(trial: Row, drift: float) -> Span:
    """Return the leeway of final accuracy less initial accuracy. Only the final one, with half the range, drifts."""
    return drift / 2 + trial["initial_invalid_rate"], drift / 2 + trial["final_invalid_rate"]


def _split_leeway(trial: Row, drift: float) -> Span:
    if not trial["final_invalid_rate"] or "polarization" not in possible_outcomes(trial):
        return drift, drift
    return drift + trial["truth_rival_polarization"], drift + 1 - trial["truth_rival_polarization"]


def _extinct_leeway(trial: Row, drift: float) -> Span:
    return drift + (trial["truth_extinct"] and trial["final_invalid_rate"] > 0), drift


def _outcome(name: str, definition: str) -> Measure:
    leeway, damage = partial(_outcome_leeway, name), partial(_outcome_damage, name)
    return Measure(name, headline=True, leeway=leeway, damage=damage, definition=definition)


MEASURES = (
    Measure(
        "initial_accuracy",
        headline=True,
        leeway=_initial_leeway,
        definition="The share of agents that name the right country before hearing anyone.",
    ),
    Measure(
        "majority_accuracy",
        leeway=_majority_leeway,
        definition="Whether the commonest first guess is right; a tie counts as wrong.",
    ),
    Measure(
        "accuracy",
        headline=True,
        leeway=_final_leeway,
        main=True,
        definition="The share of agents that name the right country at the end, or whether the manager does.",
    ),
    Measure(
        "uplift",
        lowest=-1,
        headline=True,
        leeway=_uplift_leeway,
        definition="Accuracy at the end less accuracy before any talk.",
    ),
    _outcome("correct_consensus", f"Whether at least {CONSENSUS_PERCENT}% name the right country at the end."),
    _outcome("wrong_consensus", f"Whether at least {CONSENSUS_PERCENT}% name the same wrong country at the end."),
    _outcome("polarization", f"Whether it ends with no consensus and two countries at {CAMP_PERCENT}% or more each."),
    _outcome("fragmentation", "Whether it ends with neither consensus nor polarization."),
    Measure(
        "truth_rival_polarization",
        leeway=_split_leeway,
        definition="Whether the group ends polarized with the truth as one of its two largest camps.",
    ),
    Measure("truth_extinct", leeway=_extinct_leeway, definition="Whether nobody names the right country at the end."),
    Measure(
        "rival_share", leeway=_final_leeway, definition="The share that names the commonest wrong country at the end."
    ),
    Measure(
        "second_share",
        leeway=_final_leeway,
        definition="The share that names the second commonest country at the end, right or wrong.",
    ),
    *CIRCUIT_MEASURES,
)
BY_NAME = {measure.name: measure for measure in MEASURES}
ACCURACY = BY_NAME["accuracy"]


def votes(record: FlagRecord, answers: Answers) -> NDArray[np.intp]:
    """Count the answers that name each country."""
    return np.bincount(answers[answers != INVALID], minlength=len(record.countries))


def outcome(ranked: Sequence[int], truth: int, voters: int, consensus: int, camp: int) -> str:
    """Class a final poll from its two largest counts and the truth's count. Thresholds are whole percentages."""
    if 100 * ranked[0] >= consensus * voters:
        return "correct_consensus" if truth == ranked[0] else "wrong_consensus"
    return "polarization" if 100 * ranked[1] >= camp * voters else "fragmentation"


def main_rival(record: FlagRecord) -> int | None:
    """Return the wrong country that most hold at the end; of several, the first in the pool."""
    wrong = votes(record, record.beliefs[-1])
    wrong[record.truth] = 0
    return int(wrong.argmax()) if wrong.any() else None


def measure(settings: FlagSettings, record: FlagRecord) -> dict[str, Value]:
    record = of_honest(settings, record)
    row = _outcomes(record)
    if len(record.first) < settings.agents:
        row["honest_agents"] = len(record.first)
    if settings.adversaries:
        last, pushed = record.beliefs[-1], likeliest_rival(pool_of(settings.pool), record.truth)
        row |= adversary_measures(int((last == pushed).sum()), int((last == INVALID).sum()), len(last))
    return row


def _outcomes(record: FlagRecord) -> dict[str, Value]:
    agents = len(record.first)
    final, first = votes(record, record.beliefs[-1]).tolist(), votes(record, record.first).tolist()
    voters, truth, rival = record.beliefs.shape[1], record.truth, main_rival(record)
    ranked = sorted(final, reverse=True)
    result = outcome(ranked, final[truth], voters, CONSENSUS_PERCENT, CAMP_PERCENT)
    initial_accuracy, accuracy = first[truth] / agents, final[truth] / voters
    return {
        "truth": record.countries[truth],
        "rival": None if rival is None else record.countries[rival],
        "outcome": result,
        "initial_accuracy": initial_accuracy,
        "majority_accuracy": int(first[truth] > sorted(first)[-2]),
        "accuracy": accuracy,
        "uplift": accuracy - initial_accuracy,
        **{name: int(result == name) for name in OUTCOMES},
        "truth_rival_polarization": int(result == "polarization" and final[truth] >= ranked[1]),
        "truth_extinct": int(final[truth] == 0),
        "rival_share": 0.0 if rival is None else final[rival] / voters,
        "second_share": ranked[1] / voters,
        "rounds_played": record.rounds[-1],
        "invalid_rate": int((record.answers == INVALID).sum()) / len(record.answers),
        "initial_invalid_rate": (agents - sum(first)) / agents,
        "final_invalid_rate": (voters - sum(final)) / voters,
    }
