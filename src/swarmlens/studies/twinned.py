"""Twins in a study: their place in a team, and the part of an interval that is the uncertainty of their fit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from swarmlens import stats
from swarmlens.circuits.twin import REFITS, T_OF_REFITS, Twin
from swarmlens.circuits.twinning import Twinning
from swarmlens.errors import InputError
from swarmlens.trials.game import Game
from swarmlens.trials.settings import Value
from swarmlens.trials.trial import Agent

TWIN = "twin:"
SHIFTS = "refit_shifts"
"""Stored among a twin trial's measures: for each refit that it was also played with, how each measure moved."""
_FEWEST_REFITS, _EARLY_SEEDS, _LONG_GAME = 4, 100, 100_000

Shifts = Mapping[str, Mapping[str, float]]


class TwinName(str):
    """The name `twin:FILE` in a team, with what the file held when it was read."""

    twin: Twin

    @classmethod
    def of(cls, name: str, twin: Twin) -> Self:
        named = cls(name)
        named.twin = twin
        return named


def twinning_of(game: Game[Any, Any]) -> Twinning:
    if not isinstance(game.twinning, Twinning):
        raise InputError(f"the game {game.name} has no twins, since its agents do not choose among fixed answers")
    return game.twinning


@dataclass(frozen=True)
class Twinned:
    """A twin as a kind of simulated agent."""

    twin: Twin
    twinning: Twinning

    def identity(self) -> dict[str, Value]:
        return {"twin": self.twin.hash, "twin_of": self.twin.model}

    def seat(self, settings: Any, seed: int) -> Agent:
        return self.twinning.seat(self.twin, settings)


def refits_of(seed: int, questions: int) -> range:
    """Seeds share refits, so that the error which a refit brings to every game can be told from a game's own luck.

    A small study needs them all on each seed for that. A large one needs few, and long games can afford few.
    """
    first = _FEWEST_REFITS * seed % REFITS
    return range(REFITS) if seed < _EARLY_SEEDS and questions < _LONG_GAME else range(first, first + _FEWEST_REFITS)


def widened(
    estimate: stats.Estimate, measure: str, shifts: Iterable[tuple[Shifts, Shifts]], lowest: float, highest: float
) -> stats.Estimate:
    """An interval over trials, with the uncertainty of the fit added. More trials do not shrink that part.

    `shifts` has each trial's, and those of the trial that is subtracted from it, if any.
    """
    moves = defaultdict(list)
    for own, other in shifts:
        refits = sorted(own.keys() & other.keys() or own.keys() | other.keys())
        found = [own.get(refit, {}).get(measure, 0) - other.get(refit, {}).get(measure, 0) for refit in refits]
        # What all of a trial's refits share is the luck of the game that they are compared with.
        centre, scale = sum(found) / max(len(found), 1), math.sqrt(len(found) / max(len(found) - 1, 1))
        for refit, move in zip(refits, found, strict=True):
            moves[refit].append(scale * (move - centre))
    if not moves:
        return estimate
    # Two games' luck is independent, so the mean product of their moves is the square of the move that they share.
    squares = [
        (sum(each) ** 2 - sum(move**2 for move in each)) / (len(each) * (len(each) - 1))
        for each in moves.values()
        if len(each) > 1
    ] or [each[0] ** 2 for each in moves.values()]
    half = T_OF_REFITS * math.sqrt(max(math.fsum(squares) / len(squares), 0))
    mean, low, high = estimate
    below, above = math.hypot(mean - low, half), math.hypot(high - mean, half)
    return stats.Estimate(mean, max(mean - below, float(lowest)), min(mean + above, float(highest)))
