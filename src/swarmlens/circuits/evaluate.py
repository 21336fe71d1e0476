"""The one entry to both engines."""

from collections.abc import Awaitable, Callable, Sequence

from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import Answers, Circuit
from swarmlens.circuits.compiled import run_compiled
from swarmlens.circuits.live import run_live
from swarmlens.core.group import Group


async def evaluate(
    group: Group,
    circuit: Circuit,
    window: int,
    ask: Callable[[int], Awaitable[Sequence[int]]],
    rules: Callable[[], Rules | None],
) -> Answers:
    """A row of labels for each node, up to the poll at which the game stops, padded with INVALID.

    `ask` gives a node's labels, or none. `rules` gives the team's choice rules, or None if any seat has none.
    """
    if group.may_compile and (team := rules()):
        return run_compiled(circuit, window, team, group)
    return await run_live(circuit, window, ask)
