"""What is kept of a trial."""

from swarmlens.games.flag.record import FlagRecord
from swarmlens.kit import Int16Array, Int64Array


class PhaseRecord(FlagRecord):
    """Agents of one model whose crops look the same share one row of probes."""

    rival: int
    """The country that the crops were probed against."""
    probed: Int64Array
    """For each row of `duels`, the agent that was asked."""
    duels: Int16Array
    """Rows by probes: the truth, the rival, or -1."""
    duel_of: Int64Array
    """Each agent's row."""
