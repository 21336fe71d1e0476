"""A twin's place in a team."""

from dataclasses import dataclass
from typing import Any, Self

from swarmlens.circuits.twin import Twin
from swarmlens.circuits.twinning import Twinning
from swarmlens.core.game import Game
from swarmlens.core.questions import Agent
from swarmlens.core.settings import Value
from swarmlens.errors import InputError

TWIN = "twin:"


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
