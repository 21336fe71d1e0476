"""The compiled engine, and the choice function that it shares with the live one.

The compiled functions stay in one file because Numba's cache notices edits only to a function's own file.
"""

import math

import numpy as np
from numba import njit

from swarmlens.circuits.choice import Floats, Rules
from swarmlens.circuits.circuit import KINDS, Answers, Circuit, Indices
from swarmlens.circuits.stopping import Horizon
from swarmlens.trials.trial import Trial, position


@njit(cache=True, nogil=True)
def weigh(odds: Floats, social: Floats, heard: Indices, full: int, weights: Floats) -> float:
    """Fill `weights` with each label's unnormalised chance under a `Rule`, and return their sum."""
    entries = heard.sum()
    top = -math.inf
    for label in range(len(odds)):
        score = 0.0
        if heard[label]:
            score = social[0] * heard[label] + social[1] + social[2] * (heard[label] == entries >= full)
        weights[label] = score
        if odds[label] > 0:
            top = max(top, score)
    # Scores are taken relative to the top one, since thousands of reports would overflow exp.
    unheard = math.exp(-top)
    total = 0.0
    for label in range(len(odds)):
        if odds[label] > 0:
            weights[label] = odds[label] * (math.exp(weights[label] - top) if heard[label] else unheard)
        else:
            weights[label] = 0.0
        total += weights[label]
    return total


@njit(cache=True, nogil=True)
def choose(odds: Floats, social: Floats, heard: Indices, full: int, luck: float, scratch: Floats) -> int:
    """The label that `luck`, a number in [0, 1), draws."""
    target = luck * weigh(odds, social, heard, full, scratch)
    label, reached = 0, scratch[0]
    while reached <= target and label < len(odds) - 1:
        label += 1
        reached += scratch[label]
    return label


@njit(cache=True, nogil=True)
def _run(
    start: int,
    stop: int,
    wiring: tuple[Indices, Indices, Indices, Indices],
    team: tuple[Floats, Floats, Indices, int],
    luck: Floats,
    answers: Answers,
) -> None:
    agent, tape, memory, reports = wiring
    odds, social, rule_of, full = team
    heard = np.zeros(odds.shape[1], np.int64)
    scratch = np.zeros(odds.shape[1])
    # A round's reports are tallied once for all their readers, each of whom then takes away its own.
    tally = np.zeros(odds.shape[1], np.int64)
    own = np.full(len(rule_of), -1)
    tallied = -1
    for node in range(start, stop):
        heard[:] = 0
        if reports[node, 1] > reports[node, 0]:
            if reports[node, 0] != tallied:
                tallied = reports[node, 0]
                tally[:] = 0
                own[:] = -1
                for report in tape[tallied : reports[node, 1]]:
                    tally[answers[report]] += 1
                    own[agent[report]] = answers[report]
            for label in range(len(heard)):
                heard[label] = tally[label] - (label == own[agent[node]])
        for entry in range(memory[node, 0], memory[node, 1]):
            heard[answers[tape[entry]]] += 1
        rule = rule_of[agent[node]]
        answers[node] = choose(odds[rule], social[rule], heard, full, luck[node], scratch)


def run_compiled(circuit: Circuit, window: int, rules: Rules, trial: Trial) -> Answers:
    """The answers that the live engine would get from the same simulated agents."""
    luck = np.empty(len(circuit.agent))
    positions = position(circuit.agent, circuit.step)
    for kind in np.flatnonzero(np.bincount(circuit.kind)):
        nodes = circuit.kind == kind
        luck[nodes] = trial.noise(KINDS[kind]).uniforms(positions[nodes])
    odds, social = (np.array(column) for column in zip(*rules.distinct, strict=True))
    wiring = (circuit.agent, circuit.tape, circuit.memory, circuit.reports)

    answers = np.empty(len(luck), np.int16)
    horizon = Horizon(circuit, window)
    done = polled = 0
    while done < horizon.nodes:
        stop, last = horizon.nodes, horizon.poll
        _run(done, stop, wiring, (odds, social, rules.of_agent, rules.full), luck, answers)
        for poll in range(polled, last + 1):
            horizon.observe(poll, set(circuit.poll(answers, poll).tolist()))
        done, polled = stop, last + 1
    return answers[:done]
