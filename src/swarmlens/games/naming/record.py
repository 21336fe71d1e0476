"""What is kept of a trial. Every measure, table and transcript is a function of it."""

from pydantic import BaseModel, Field

from swarmlens.kit import Int16Array, Logged


class NamingRecord(BaseModel):
    """Answers are indices into `labels`, and -1 where an agent gave no valid one."""

    labels: tuple[str, ...]
    answers: Int16Array
    """Nodes of the circuit by bandwidth, up to the poll at which the game stopped. A probe fills the first column."""
    beliefs: Int16Array
    """Polls by agents. The last row is the result."""
    rounds: tuple[float, ...]
    """When each poll was taken, in steps divided by agents."""
    pushed: int | None = Field(default=None, exclude_if=lambda label: label is None)
    """The adversaries' label."""
    defence_log: Logged = None
