"""The protocols, each a pure function from settings and a schedule to a circuit."""

from typing import Any

import numpy as np

from swarmlens.circuits.circuit import DECISION, MESSAGE, NOBODY, PROBE, REPORT, Circuit, Indices
from swarmlens.core.streams import Stream
from swarmlens.native import borrowing, native, pays, unsigned

MAX_QUESTIONS = 50_000_000
"""In one circuit."""


def contacts(seed: int, agents: int, steps: int, edges: Indices | None) -> tuple[Indices, Indices]:
    """Draw each step's speaker and listener: any ordered pair, or any edge in either direction, with equal chance."""
    schedule = Stream(seed, "schedule")
    first, second = schedule.pairs((agents, agents - 1) if edges is None else (len(edges), 2), steps)
    if edges is not None:
        return edges[first, second].astype(np.int32), edges[first, 1 - second].astype(np.int32)
    second += first + 1
    second -= (second >= agents) * np.int32(agents)
    return first, second


def pairwise(
    agents: int, speakers: Indices, listeners: Indices, memory: int, probe_every: int, width: int = 1
) -> Circuit:
    """One message a step. Everyone is probed at the start, every `probe_every` steps and at the end."""
    steps = len(speakers)
    probe_steps = np.array([*range(0, steps, probe_every), steps])
    poll_ends = probe_steps + agents * np.arange(1, len(probe_steps) + 1)
    nodes = int(poll_ends[-1])
    agent, step, listener = np.empty((3, nodes), np.int32)
    kind, tape, spans = np.empty(nodes, np.int8), np.empty(steps, np.int32), np.empty((nodes, 2), np.int32)
    wire = native(_wire, _recall) if pays(nodes) else _wire
    wire(agents, speakers, listeners, memory, probe_steps, (agent, kind, step, listener, tape, spans))
    return Circuit(
        agent=agent,
        kind=kind,
        kinds=(PROBE, MESSAGE),
        step=step,
        listener=listener,
        tape=tape,
        memory=spans,
        reports=np.zeros((nodes, 2), np.int32),
        poll_ends=poll_ends,
        poll_size=agents,
        poll_rounds=probe_steps / agents,
        judges=agents,
        width=width,
    )


def pairwise_questions(agents: int, steps: int, probe_every: int) -> int:
    """How many nodes `pairwise` gives, without building them."""
    return steps + agents * (len(range(0, steps, probe_every)) + 1)


def _wire(
    agents: int, speakers: Indices, listeners: Indices, memory: int, probe_steps: Indices, out: tuple[Indices, ...]
) -> None:
    agent, kind, step, listener, tape, spans = out
    # The tape holds each listener's messages in turn, so a memory is the last few of its owner's up to now.
    inbox = np.zeros((agents + 1, 2), np.int32)
    for hearer in listeners:
        inbox[unsigned(hearer + 1), 0] += 1
    for owner in range(agents):
        inbox[owner, 1] = inbox[owner, 0]
        inbox[owner + 1, 0] += inbox[owner, 0]
    for poll, probed in enumerate(probe_steps):
        done = probe_steps[poll - 1] if poll else 0
        for index in range(unsigned(done), unsigned(probed)):
            node, who, hearer = (
                unsigned(index + unsigned(poll * agents)),
                unsigned(speakers[index]),
                unsigned(listeners[index]),
            )
            agent[node], listener[node], kind[node], step[node] = who, hearer, MESSAGE, index + unsigned(1)
            _recall(node, who, inbox, memory, spans)
            tape[unsigned(inbox[hearer, 1])] = node
            inbox[hearer, 1] += 1
        for who in range(unsigned(agents)):
            node = unsigned(who + unsigned(probed + poll * agents))
            agent[node], listener[node], kind[node], step[node] = who, NOBODY, PROBE, probed
            _recall(node, who, inbox, memory, spans)


@borrowing
def _recall(node: Any, who: Any, inbox: Indices, memory: int, spans: Indices) -> None:
    spans[node, 0], spans[node, 1] = max(inbox[who, 0], inbox[who, 1] - memory), inbox[who, 1]


def broadcast(agents: int, rounds: int, memory: int) -> Circuit:
    """Each round everyone reports, reads the others' reports and decides. Each remembers its own decisions."""
    everyone = np.arange(agents)
    return _rounds(agents, rounds, memory, deciders=everyone, remembers=np.tile(everyone, 2), poll_size=agents)


def manager(agents: int, rounds: int, memory: int) -> Circuit:
    """Each round everyone reports to a manager, agent number `agents`. All remember the manager's decisions."""
    remembers = np.zeros(agents + 1, np.int64)
    return _rounds(agents, rounds, memory, deciders=np.array([agents]), remembers=remembers, poll_size=agents + 1)


def _rounds(agents: int, rounds: int, memory: int, deciders: Indices, remembers: Indices, poll_size: int) -> Circuit:
    """Rounds of reports and then decisions. `remembers` says whose decisions each node of a round recalls."""
    nodes = np.arange(rounds * len(remembers))
    past, slot = np.divmod(nodes, len(remembers))
    decides = slot >= agents
    agent = np.append(np.arange(agents), deciders)[slot]
    by_round = nodes.reshape(rounds, -1)
    decisions, reports = by_round[:, agents:].T.ravel(), by_round[:, :agents].ravel()
    first_decision, first_report = remembers[slot] * rounds, len(decisions) + past * agents
    return Circuit(
        agent=agent.astype(np.int32),
        kind=np.where(decides, DECISION, REPORT).astype(np.int8),
        kinds=(REPORT, DECISION),
        step=(past + 1).astype(np.int32),
        listener=np.where(decides, agent, NOBODY).astype(np.int32),
        tape=np.append(decisions, reports).astype(np.int32),
        memory=np.stack([first_decision + np.maximum(past - memory, 0), first_decision + past], 1, dtype=np.int32),
        reports=(np.column_stack([first_report, first_report + agents]) * decides[:, None]).astype(np.int32),
        poll_ends=by_round[:, -1] + 1,
        poll_size=poll_size,
        poll_rounds=np.arange(1.0, rounds + 1),
        judges=len(deciders),
    )
