"""The protocols, each a pure function from settings and a schedule to a circuit."""

import numpy as np

from swarmlens.circuits.circuit import DECISION, MESSAGE, NOBODY, PROBE, REPORT, Circuit, Indices
from swarmlens.trials.streams import Stream


def contacts(schedule: Stream, agents: int, steps: int, edges: Indices | None) -> tuple[Indices, Indices]:
    """Each step's speaker and listener: any ordered pair, or any edge in either direction, with equal chance."""
    first, second = 2 * np.arange(steps), 2 * np.arange(steps) + 1
    if edges is None:
        speakers = schedule.integers(agents, first)
        return speakers, (speakers + 1 + schedule.integers(agents - 1, second)) % agents
    edge, direction = schedule.integers(len(edges), first), schedule.integers(2, second)
    return edges[edge, direction], edges[edge, 1 - direction]


def pairwise(agents: int, speakers: Indices, listeners: Indices, memory: int, probe_every: int) -> Circuit:
    """One message a step. Everyone is probed at the start, every `probe_every` steps and at the end."""
    steps = np.arange(1, len(speakers) + 1)
    probe_steps = np.append(np.arange(0, len(steps), probe_every), len(steps))
    messages = steps - 1 + agents * np.searchsorted(probe_steps, steps)
    poll_ends = probe_steps + agents * np.arange(1, len(probe_steps) + 1)
    probes = (poll_ends[:, None] - agents + np.arange(agents)).ravel()

    agent, step = np.empty((2, poll_ends[-1]), np.int64)
    agent[messages], step[messages] = speakers, steps
    agent[probes], step[probes] = np.tile(np.arange(agents), len(probe_steps)), np.repeat(probe_steps, agents)
    kind, listener = np.full((2, len(agent)), [[PROBE], [NOBODY]])
    kind[messages], listener[messages] = MESSAGE, listeners

    # The tape holds each listener's messages in turn, so a memory is the last few of its owner's up to now.
    stride = len(steps) + 1
    inbox = np.sort(listeners * stride + steps)
    stop = np.searchsorted(inbox, agent * stride + step, side="right")
    start = np.maximum(np.searchsorted(inbox, np.arange(agents) * stride)[agent], stop - memory)
    return Circuit(
        agent=agent,
        kind=kind,
        step=step,
        listener=listener,
        tape=messages[inbox % stride - 1],
        memory=np.column_stack([start, stop]),
        reports=np.zeros((len(agent), 2), np.int64),
        poll_ends=poll_ends,
        poll_size=agents,
        poll_rounds=probe_steps / agents,
        judges=agents,
    )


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
        agent=agent,
        kind=np.where(decides, DECISION, REPORT),
        step=past + 1,
        listener=np.where(decides, agent, NOBODY),
        tape=np.append(decisions, reports),
        memory=np.column_stack([first_decision + np.maximum(past - memory, 0), first_decision + past]),
        reports=np.column_stack([first_report, first_report + agents]) * decides[:, None],
        poll_ends=by_round[:, -1] + 1,
        poll_size=poll_size,
        poll_rounds=np.arange(1.0, rounds + 1),
        judges=len(deciders),
    )
