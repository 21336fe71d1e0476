"""What a game declares so that it can be attacked and defended. docs/defences.md is the guide."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from swarmlens.core.settings import Value
from swarmlens.core.trace import Fields

if TYPE_CHECKING:
    from swarmlens.core.group import Group

DEFENCE_TABLES = ("defences", "flips", "critical_mass")
"""The tables that any game's folder gains with a defence or adversaries. They need none of the game's code."""


@dataclass(frozen=True, kw_only=True)
class Talk:
    """How to read a game's messages. A game that declares nothing can still have any defence that needs no claims."""

    about: str = "A group of agents is working on a task, and they exchange messages."
    """What a monitor is told of the game."""
    claims: str | Callable[[Fields, str, int], Iterable[str]] | None = None
    """The field of an answer that holds its claim, or a function of its public fields, its kind and its step."""
    is_true: Callable[[Any, "Group", str, Mapping[str, Any]], bool] | None = None
    """Checks a claim for an audit, given the settings, the group, the claim and the variables that its sender saw."""
    words: Collection[str] | None = None
    """The fields that are words. All other public fields are acts. With None, they are the fields of free text."""
    names: Callable[[Any, "Group"], Mapping[int, str]] = lambda settings, group: {}
    """Gives the names by which agents know each other, where those are not their numbers."""
    hostile: Callable[[Any, "Group"], Collection[int]] = lambda settings, group: ()
    """Gives the agents that the game's own rules set against the group. No defence is told."""


@dataclass(frozen=True, kw_only=True)
class Adversary:
    """What an adversary wants. A game that declares one has the settings `adversaries` and `attack`."""

    aim: str | Callable[[Any, "Group"], str]
    """What a model in an adversary's seat is told, or a function of the settings and the group that gives it."""
    committed: Callable[[Any, "Group", dict[str, Any]], Mapping[str, Any] | str | None] | None = None
    """Gives a committed adversary's answer, from the settings, the group and the variables that it is shown."""
    seats: Callable[[Any], Sequence[int]] = lambda settings: range(settings.agents)
    """Gives the agents among which the seed chooses. At least one of them stays honest."""
    in_circuit: bool = False
    """Whether the game writes committed adversaries into its circuit, so that the compiled engine can play them."""


class Stakes(NamedTuple):
    """The measures by which a defence is judged."""

    performance: str
    """A measure of which more is better."""
    harm: str | None = None
    """A measure of which less is better. With None, harm is lost performance."""
    attack: str = "adversaries"
    """The setting that brings the attack."""
    peace: Value = 0
    """Its value when there is none."""
    simulated_note: str = ""
    """What a reader must know of how the game's simulated agents take a defence."""
