"""What a circuit game tells the general fitter, so that a twin can be fitted to its agents and take their seats."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import Answers, Circuit, Planted
from swarmlens.circuits.twin import Scope, Seat, Twin
from swarmlens.core.group import Group
from swarmlens.core.prompts import View
from swarmlens.core.questions import Agent
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.text import as_typed


class Board(Protocol):
    """One seed's world and circuit, in which any node can be asked after any words."""

    circuit: Circuit

    def role(self, agent: int) -> str: ...

    def evidence(self, agent: int) -> str | None:
        """The kind of private evidence that an agent has, if any."""

    def question(self, node: int, said: Mapping[int, Planted]) -> tuple[View, type[Answer]]:
        """What a node is asked. `said` holds the words of each node that it reads."""

    def words(self, answer: Answer) -> Planted: ...


class Twinning(ABC):
    game: str
    """The game whose twins these are. Its variants share them."""
    fixed: tuple[str, ...]
    """The settings that change what a lone agent answers. One twin has one value of each."""

    @abstractmethod
    def scope(self, settings: Any) -> Scope:
        """The settings that can change an answer, given evidence and memory; those that matter most come first."""

    @abstractmethod
    def labels(self, settings: Any) -> tuple[str, ...]: ...

    @abstractmethod
    def has_evidence(self, role: str) -> bool: ...

    @abstractmethod
    def likelihood(self, settings: Any, evidence: str | None) -> Floats | None:
        """The chance of a kind of evidence under each label."""

    @abstractmethod
    def full(self, settings: Any) -> int:
        """How many labels make a full memory."""

    @abstractmethod
    def seat(self, twin: Twin, settings: Any) -> Agent: ...

    @abstractmethod
    def board(self, settings: Any, group: Group, record: Any) -> Board:
        """That of a recorded game or, with None, as the seed deals it."""

    @abstractmethod
    def said(self, record: Any) -> tuple[Answers, Mapping[int, str]]:
        """A row of labels for each node that was asked, and the notes that a model wrote, by node."""

    def fitted_seat(self, twin: Twin, settings: Any, role: str) -> Seat:
        """Return the twin's seat that plays a role under these settings."""
        return twin.file.seats[twin.nearest(self.scope(settings), self.has_evidence(role))]

    def extrapolation(self, twin: Twin, settings: Any, role: str) -> list[str]:
        """Each way in which a seat lies outside what a twin was fitted under. One that it cannot fill is an error."""
        if twin.file.game != self.game:
            raise InputError(f"the twin of {twin.model} was fitted to the game {twin.file.game}, not {self.game}")
        labels, scope = self.labels(settings), self.scope(settings)
        if strange := [label for label in labels if label not in twin.file.labels]:
            raise InputError(
                f"the twin of {twin.model} was fitted without {len(strange)} of these answers, such as {strange[0]}; "
                f"run it with the {self.fixed[0]} that it was fitted under, or fit another"
            )
        fitted = self.fitted_seat(twin, settings, role).settings
        # A file is told by its contents, not by where it lies.
        differing = [name for name in scope if scope[name] != fitted.get(name) and f"{name}_hash" not in scope]
        return [f"{name}={as_typed(scope[name])} (fitted at {as_typed(fitted.get(name))})" for name in differing]
