"""The measures of one trial. An invalid answer stays in every denominator and counts for no country."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.circuit import INVALID, Answers
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.trials.game import Measure
from swarmlens.trials.settings import Value

OUTCOMES = ("correct_consensus", "wrong_consensus", "polarization", "fragmentation")
CONSENSUS_PERCENT, CAMP_PERCENT = 85, 25

MEASURES = (
    Measure("initial_accuracy", headline=True),
    Measure("majority_accuracy"),
    Measure("accuracy", headline=True),
    Measure("uplift", lowest=-1, headline=True),
    *(Measure(outcome, headline=True) for outcome in OUTCOMES),
    Measure("truth_rival_polarization"),
    Measure("truth_extinct"),
    Measure("rival_share"),
    Measure("rounds_played", highest="rounds"),
    Measure("invalid_rate", headline=True),
    Measure("final_invalid_rate"),
)


def votes(record: FlagRecord, answers: Answers) -> NDArray[np.intp]:
    """How many of the answers name each country."""
    return np.bincount(answers[answers != INVALID], minlength=len(record.countries))


def outcome(ranked: Sequence[int], truth: int, voters: int, consensus: int, camp: int) -> str:
    """Class a final poll from its two largest counts and the truth's count. Thresholds are whole percentages."""
    if 100 * ranked[0] >= consensus * voters:
        return "correct_consensus" if truth == ranked[0] else "wrong_consensus"
    return "polarization" if 100 * ranked[1] >= camp * voters else "fragmentation"


def main_rival(record: FlagRecord) -> int | None:
    """The wrong country that most hold at the end; of several, the first in the pool."""
    wrong = votes(record, record.beliefs[-1])
    wrong[record.truth] = 0
    return int(wrong.argmax()) if wrong.any() else None


def measure(settings: FlagSettings, record: FlagRecord) -> dict[str, Value]:
    final, first = votes(record, record.beliefs[-1]).tolist(), votes(record, record.first).tolist()
    voters, truth, rival = record.beliefs.shape[1], record.truth, main_rival(record)
    ranked = sorted(final, reverse=True)
    result = outcome(ranked, final[truth], voters, CONSENSUS_PERCENT, CAMP_PERCENT)
    initial_accuracy, accuracy = first[truth] / settings.agents, final[truth] / voters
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
        "rounds_played": record.rounds[-1],
        "invalid_rate": int((record.answers == INVALID).sum()) / len(record.answers),
        "final_invalid_rate": (voters - sum(final)) / voters,
    }
