"""The live engine: each node is asked as soon as all that it reads has been said."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from swarmlens.circuits.circuit import PROBE, Answers, Circuit
from swarmlens.circuits.stopping import Horizon

Ask = Callable[[int], Awaitable[Sequence[int]]]
Announce = Callable[[int], Awaitable[None]]


async def run_live(circuit: Circuit, window: int, ask: Ask, announce: Announce | None = None) -> Answers:
    """Ask exactly the nodes that a plain loop would ask, as many at once as their inputs allow.

    `announce` is told of each node whose words are planted, and that node's readers wait for it as for any other.
    """
    known = {node for node in circuit.planted if announce is None or node >= len(circuit.agent)}
    horizon = Horizon(circuit, window)
    poll_ends: list[int] = circuit.poll_ends.tolist()
    answers: dict[int, list[int]] = {}
    waiting: defaultdict[int, list[int]] = defaultdict(list)
    released = 0

    def offer(nodes: list[int]) -> None:
        # Nothing waits on a probe's words, so messages go first when calls must queue.
        for node in sorted(nodes, key=lambda node: circuit.kind.item(node) == PROBE):
            reads = circuit.remembered(node) + circuit.reported(node)
            missing = [read for read in reads if read not in answers and read not in known]
            if missing:
                waiting[missing[-1]].append(node)
            else:
                tasks.create_task(answer(node))

    def release() -> list[int]:
        nonlocal released
        start, released = released, horizon.nodes
        return list(range(start, released))

    async def answer(node: int) -> None:
        fixed = circuit.planted[node].fixed if node in circuit.planted else ()
        labels = fixed or await ask(node)
        if announce and node in circuit.planted:
            await announce(node)
        answers[node] = circuit.answer(node, labels)
        poll = bisect_right(poll_ends, node)
        if node >= poll_ends[poll] - circuit.poll_size:
            horizon.observe(poll, answers[node][:1])
        if unblocked := waiting.pop(node, []) + release():
            offer(unblocked)

    async with asyncio.TaskGroup() as tasks:
        offer(release())
    return np.array([answers[node] for node in range(released)], np.int16)
