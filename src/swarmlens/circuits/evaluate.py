"""The one entry to both engines."""

from collections.abc import Callable

from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import Answers, Circuit
from swarmlens.circuits.compiled import run_compiled
from swarmlens.circuits.live import Announce, Ask, run_live
from swarmlens.core.group import Group


async def evaluate(
    group: Group,
    circuit: Circuit,
    window: int,
    ask: Ask,
    rules: Callable[[], Rules | None],
    announce: Announce | None = None,
) -> Answers:
    """A row of labels for each node, up to the poll at which the game stops, padded with INVALID.

    `ask` gives a node's labels, or none. `rules` gives the team's choice rules, or None if any seat has none.
    `announce` tells a defence of a node whose words are planted.
    """
    if group.may_compile and (team := rules()):
        return run_compiled(circuit, window, team, group)
    return await run_live(circuit, window, ask, announce)
