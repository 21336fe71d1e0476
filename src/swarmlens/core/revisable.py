"""Simulated agents that keep their name when their behaviour is revised."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from swarmlens.core.game import Simulated
from swarmlens.core.settings import Value


class Revisable(ABC):
    """A kind of simulated agent that can be rebuilt as it was when a stored trial was played."""

    @abstractmethod
    def for_settings(self, settings: Any) -> Simulated:
        """Return the agent that plays new trials. Its identity omits what cannot matter under these settings."""

    @abstractmethod
    def from_identity(self, identity: Mapping[str, Value]) -> Simulated:
        """Return the agent that had this identity."""
