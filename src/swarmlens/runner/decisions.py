"""The records of searches and stopping rules, which choose what to play from results and so change how to read them.

Each is stored as a condition that is set aside and has no trials, so that it travels with its folder's archive. It
names conditions by their ids, and so holds no private name.
"""

from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarmlens.store.database import Damaged
from swarmlens.store.ledger import Ledger

SCREENING = "screening"
"""The purpose of the conditions that a search screens."""


class Decision(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    purpose: ClassVar[str]

    @classmethod
    def stored_in(cls, ledger: Ledger) -> list[Self]:
        """Return the folder's records of this kind, oldest first."""
        try:
            return [cls.model_validate_json(each["aside"]["record"]) for each in ledger.designs(cls.purpose).values()]
        except (KeyError, ValidationError):
            raise Damaged(f"the record of a {cls.purpose} cannot be read") from None


class StoppingRule(Decision):
    """Add seeds until every pair's difference in a measure is resolved, or has an interval of at most `width`."""

    purpose = "stopping rule"

    by: str
    measure: str
    pairs: list[tuple[str, str]] = Field(min_length=1)
    """Each condition with its baseline."""
    resolved: bool
    width: float | None
    most_seeds: int

    @property
    def conditions(self) -> set[str]:
        return {condition for pair in self.pairs for condition in pair}

    def is_met(self, low: float | None, high: float | None) -> bool:
        if low is None or high is None:
            return False
        return (self.resolved and not low <= 0 <= high) or (self.width is not None and high - low <= self.width)


class Limit(BaseModel):
    """A limit on the mean of a measure, or of a trial's calls, tokens or dollars."""

    name: str
    at_most: bool
    value: float

    def __str__(self) -> str:
        return f"{self.name} at {'most' if self.at_most else 'least'} {self.value:g}"


class Goal(BaseModel):
    measure: str
    maximize: bool
    limits: list[Limit]


class SearchRecord(Decision):
    """A search whose screening is complete. It keeps no screening score, since the winner's is biased."""

    purpose = "search"

    goal: Goal
    varied: list[str]
    """The settings that the sweep varied."""
    rounds: list[tuple[int, int]] = Field(min_length=1)
    """How many conditions played each round, and on how many seeds."""
    screened_by: str | None
    """What played in place of the real models: "a twin" or "a simulated agent"."""
    extrapolated: bool
    failed_replies: int
    winner: str
    first: str
    seeds: list[int]
    """The fresh seeds."""

    @property
    def screening_trials(self) -> int:
        return sum(conditions * seeds for conditions, seeds in self.rounds)
