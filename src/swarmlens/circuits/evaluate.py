"""The one entry to both engines."""

from collections.abc import Awaitable, Callable

from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import Answers, Circuit
from swarmlens.circuits.live import run_live
from swarmlens.trials.trial import Trial


async def evaluate(
    trial: Trial,
    circuit: Circuit,
    window: int,
    ask: Callable[[int], Awaitable[int]],
    rules: Callable[[], Rules | None],
) -> Answers:
    """Each node's label, up to the poll at which the game stops.

    `ask` gives a node's label or INVALID. `rules` gives the team's choice rules, or None if any seat has none.
    """
    if trial.may_compile and (team := rules()):
        from swarmlens.circuits.compiled import run_compiled  # A study of real models never loads Numba.

        return run_compiled(circuit, window, team, trial)
    return await run_live(circuit, window, ask)
