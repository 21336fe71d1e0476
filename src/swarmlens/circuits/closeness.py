"""Temporal closeness: how soon what starts at one agent could reach each other agent, along time-ordered contacts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import DECISION, MESSAGE, REPORT, Circuit, Indices
from swarmlens.errors import InputError
from swarmlens.native import native

MAX_WORK = 10**11
_NEVER = 2**31 - 1
# The arrival times at this many agents, from every source, stay in the processor's cache.
_TARGETS_AT_ONCE = 64


class Contacts(NamedTuple):
    """Who is heard by whom, in order. Number `agents` is a hub: the manager, or a broadcast's shared board."""

    agents: int
    speakers: Indices
    listeners: Indices
    times: Indices
    """The number of messages sent so far, counting from 1. Those sent at once share the last of their numbers."""


class Closeness(NamedTuple):
    """For each agent, means over the other agents."""

    mean_arrival: Floats
    """Of the earliest arrival time. NaN if any is never reached."""
    closeness: Floats
    """Of the number of agents divided by that time, with 0 for one that is never reached."""


def contacts_of(circuit: Circuit, agents: int) -> Contacts:
    """The whole schedule, wherever a game stopped, less the messages that a patch has dropped or replaced."""
    carries = np.ones(len(circuit.agent), bool)
    carries[[node for node in circuit.planted if node < len(carries)]] = False
    if MESSAGE in circuit.kinds:
        sent = carries & (circuit.kind == MESSAGE)
        return Contacts(agents, circuit.agent[sent], circuit.listener[sent], circuit.step[sent])
    managed, rounds = circuit.poll_size > agents, len(circuit.poll_ends)
    everyone, hub = np.tile(np.arange(agents), (rounds, 1)), np.full((rounds, agents), agents)
    reported = carries[circuit.kind == REPORT].reshape(rounds, agents)
    relayed = np.broadcast_to(carries[circuit.kind == DECISION][:, None] if managed else True, reported.shape)
    times = np.repeat(np.arange(1, rounds + 1)[:, None] * (agents + managed), agents, axis=1)
    kept = np.hstack([reported, relayed])
    columns = ([everyone, hub], [hub, everyone], [times - managed, times])
    return Contacts(agents, *(np.hstack(column)[kept].astype(np.int32) for column in columns))


def closeness(contacts: Contacts) -> Closeness:
    agents, others = contacts.agents, max(contacts.agents - 1, 1)
    if agents * len(contacts.times) > MAX_WORK:
        raise InputError(f"closeness takes agents times messages steps, and the limit is {MAX_WORK:,}")
    total, inverse, reached = native(_arrivals)(*contacts)
    return Closeness(np.where(reached == others, total / others, np.nan), agents * inverse / others)


def _arrivals(agents: int, speakers: Indices, listeners: Indices, times: Indices) -> tuple[Indices, Floats, Indices]:
    """Backwards in time, a speaker reaches whatever its listener goes on to reach. That serves all sources at once."""
    total, inverse, reached = np.zeros(agents, np.int64), np.zeros(agents), np.zeros(agents, np.int64)
    reciprocal = np.append(0.0, 1 / np.arange(1, times[-1] + 1 if len(times) else 1))
    for first in range(0, agents, _TARGETS_AT_ONCE):
        soonest = np.full((agents + 1, _TARGETS_AT_ONCE), _NEVER, np.int32)
        for index in range(len(times) - 1, -1, -1):
            speaker, listener = np.uint32(speakers[index]), np.uint32(listeners[index])
            for target in range(_TARGETS_AT_ONCE):
                soonest[speaker, target] = min(soonest[speaker, target], soonest[listener, target])
            if first <= listener < min(first + _TARGETS_AT_ONCE, agents):
                soonest[speaker, listeners[index] - first] = times[index]
        for source in range(first, min(first + _TARGETS_AT_ONCE, agents)):
            soonest[source, source - first] = _NEVER
        for source in range(agents):
            summed, inverted, counted = 0, 0.0, 0
            for target in range(_TARGETS_AT_ONCE):
                time = soonest[source, target] * (soonest[source, target] != _NEVER)
                summed, inverted, counted = summed + time, inverted + reciprocal[np.uint32(time)], counted + (time > 0)
            total[source] += summed
            inverse[source] += inverted
            reached[source] += counted
    return total, inverse, reached


def earliest_paths(contacts: Contacts, source: int) -> NDArray[np.bool_]:
    """Which contacts are the first to bring something from `source` to their listener."""
    reached, first = {source}, np.zeros(len(contacts.times), bool)
    for index, (speaker, listener) in enumerate(
        zip(contacts.speakers.tolist(), contacts.listeners.tolist(), strict=True)
    ):
        if speaker in reached and listener not in reached:
            reached.add(listener)
            first[index] = True
    return first
