"""What is kept of a trial. Every measure, table and transcript is a function of it."""

from pydantic import BaseModel, Field

from swarmlens.kit import Int16Array, Int64Array, Logged


class World(BaseModel):
    """All that the seed decides before anyone speaks, apart from the schedule."""

    countries: tuple[str, ...]
    truth: int
    positions: Int16Array
    """Where each agent's crop lies."""
    b_seats: Int64Array
    """The agents that model b plays."""
    edges: Int64Array | None
    late_positions: dict[int, int] = Field(default={}, exclude_if=lambda positions: not positions)
    """The crops that some agents see from the round after `informed_after`."""


class FlagRecord(World):
    """Answers are indices into `countries`, and -1 where an agent gave no valid one."""

    answers: Int16Array
    """One for each node of the circuit, up to the poll at which the game stopped."""
    notes: dict[int, str]
    """The clues and reasons that language models wrote, by node."""
    first: Int16Array
    """Each agent's guess before it heard anything."""
    final: Int16Array
    """Each agent's last guess. Under a manager these are the last reports, which are not the result."""
    beliefs: Int16Array
    """Polls by judges: all agents, or the manager alone. The last row is the result."""
    rounds: tuple[float, ...]
    """When each poll was taken, in steps divided by agents."""
    lone: dict[str, dict[int, list[int]]] = {}
    """The answers to the lone probes that found an informative crop, by role and position."""
    defence_log: Logged = None
