"""The measures that every game played as a circuit has: its length, and its failed answers."""

from collections.abc import Mapping

from swarmlens.core.results.samples import Measure


def _rounds_played_leeway(trial: Mapping[str, float], drift: float) -> tuple[float, float]:
    """Return how much shorter or longer a game with failed replies could have been. One can block any early stop."""
    return trial["rounds_played"], drift


CIRCUIT_MEASURES = (
    Measure(
        "rounds_played",
        highest="rounds",
        leeway=_rounds_played_leeway,
        definition="The number of rounds played, which is less than the limit after an early stop.",
    ),
    Measure("invalid_rate", headline=True, definition="The share of all questions that got no valid answer."),
    Measure("initial_invalid_rate", definition="The share of the first answers that were not valid."),
    Measure("final_invalid_rate", definition="The share of the answers in the last poll that were not valid."),
)
