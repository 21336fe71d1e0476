"""The compiled engine, and the choice function that it shares with the live one.

They stay in one file because Numba's cache notices edits only to a compiled function's own file.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import Floats, Rule, Rules
from swarmlens.circuits.circuit import INVALID, KINDS, MESSAGE, Answers, Circuit, Indices
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.stopping import Horizon
from swarmlens.native import native
from swarmlens.trials.streams import mix, uniform_at
from swarmlens.trials.trial import Trial, position

_UNSAID = -2
_LARGEST_EXPONENT = 500.0
_Team = tuple[Floats, Floats, Floats, int]
"""For each rule its odds, their running sums and its social weights; and the size of a full memory."""


def _hear(label: int, times: int, heard: Indices, named: Indices, distinct: int) -> int:
    """Add to the count of a label, and keep `named`, the `distinct` labels heard so far, in rising order."""
    if not heard[label]:
        slot = distinct
        while slot and named[slot - 1] > label:
            named[slot] = named[slot - 1]
            slot -= 1
        named[slot] = label
        distinct += 1
    heard[label] += times
    return distinct


def _choose(
    team: _Team,
    rule: int,
    mind: tuple[Indices, Indices, Floats],
    distinct: int,
    luck: float,
) -> int:
    """The label that `luck`, a number in [0, 1), draws. The work grows with the labels heard, not with all labels."""
    odds, below, social, full = team
    heard, named, weights = mind
    entries, shift = 0, 0.0
    for slot in range(distinct):
        entries += heard[named[slot]]
    for slot in range(distinct):
        times = heard[named[slot]]
        weights[slot] = social[rule, 0] * times + social[rule, 1] + social[rule, 2] * (times == entries >= full)
        if odds[rule, named[slot]] > 0:
            shift = max(shift, weights[slot] - _LARGEST_EXPONENT)  # Thousands of reports would overflow exp.
    unheard = math.exp(-shift) if shift else 1.0
    total = unheard * below[rule, -1]
    for slot in range(distinct):
        own = odds[rule, named[slot]]
        weights[slot] = own * math.exp(weights[slot] - shift) if own > 0 else 0.0
        total += weights[slot] - unheard * own

    # The labels lie in order along a line of length `total`, and those heard are stretched.
    target, stretch, label = luck * total, 0.0, 0
    for slot in range(distinct):
        start = unheard * below[rule, named[slot]] + stretch
        if target < start:
            break
        if target < start + weights[slot]:
            return int(named[slot])
        stretch += weights[slot] - unheard * odds[rule, named[slot]]
        label = named[slot] + 1
    while label < odds.shape[1] and unheard * below[rule, label + 1] + stretch <= target:
        label += 1
    while label == odds.shape[1] or not odds[rule, label]:  # Rounding can carry the target past the last label.
        label -= 1
    return label


def _choose_once(team: _Team, labels: Indices, luck: float) -> int:
    size, distinct = team[0].shape[1], 0
    heard, named = np.zeros(size, np.int32), np.zeros(size, np.int32)
    for label in labels:
        distinct = _hear(label, 1, heard, named, distinct)
    return _choose(team, 0, (heard, named, np.zeros(size)), distinct, luck)


def choose(rule: Rule, heard: Sequence[int], full: int, luck: float) -> int:
    """One answer under a rule, after hearing these labels, oldest first. `full` of them make a full memory."""
    return native(_choose_once, _hear, _choose)(_team([rule], full), np.array(heard, np.int32), luck)


def _team(rules: Sequence[Rule], full: int) -> _Team:
    odds, social = (np.array(column, float) for column in zip(*rules, strict=True))
    below = np.zeros((len(odds), odds.shape[1] + 1))
    np.add.accumulate(odds, axis=1, out=below[:, 1:])
    return odds, below, social, full


def _run(
    start: int,
    stop: int,
    wiring: tuple[Any, ...],
    team: _Team,
    rule_of: Indices,
    keys: NDArray[np.uint64],
    redrawn: NDArray[np.bool_],
    answers: Answers,
    said: Answers,
) -> None:
    """Fill in `answers`, and `said`, which is what others hear. A patch may have filled in some of either."""
    agent, kind, step, tape, memory, reports = wiring
    size, width = team[0].shape[1], said.shape[1]
    heard, named = np.zeros(size, np.int32), np.zeros(size, np.int32)
    mind = (heard, named, np.zeros(size))
    # A round's reports are tallied once for all their readers, each of whom then takes away its own.
    tally, own, tallied = np.zeros(size, np.int32), np.full(len(rule_of), INVALID, np.int16), -1
    for node in range(start, stop):
        if answers[node, 0] != _UNSAID:
            continue
        distinct = 0
        if reports[node, 1] > reports[node, 0]:
            if reports[node, 0] != tallied:
                tallied = reports[node, 0]
                tally[:] = 0
                for entry in range(tallied, reports[node, 1]):
                    label = own[agent[tape[entry]]] = said[tape[entry], 0]
                    tally[label] += label != INVALID
            for label in range(size):
                others = tally[label] - int(label == own[agent[node]])
                if others:
                    distinct = _hear(label, others, heard, named, distinct)
        for number in range(width):
            # Runs of one label are the rule in a swarm that has settled, and are counted at once.
            last, times = INVALID, 0
            for entry in range(memory[node, 0], memory[node, 1]):
                label = said[tape[entry], number]
                if label != last:
                    if last != INVALID:
                        distinct = _hear(last, times, heard, named, distinct)
                    last, times = label, 0
                times += 1
            if last != INVALID:
                distinct = _hear(last, times, heard, named, distinct)
        draw = 1 if len(redrawn) and redrawn[node] else 0
        at = np.uint64(position(np.int64(agent[node]), np.int64(step[node])))
        for number in range(width):
            label = INVALID
            if not number or kind[node] == MESSAGE:
                label = _choose(
                    team, rule_of[agent[node]], mind, distinct, uniform_at(keys[draw, kind[node], number], at)
                )
            answers[node, number] = label
            if said[node, number] == _UNSAID:
                said[node, number] = label
        for slot in range(distinct):
            heard[named[slot]] = 0


def _agreed(answers: Answers, start: int, stop: int) -> int:
    """The one label of a poll, or INVALID."""
    for node in range(start, stop):
        if answers[node, 0] != answers[start, 0]:
            return INVALID
    return int(answers[start, 0])


def run_compiled(circuit: Circuit, window: int, rules: Rules, trial: Trial) -> Answers:
    """The answers that the live engine would get from the same simulated agents."""
    width, nodes = circuit.width, len(circuit.agent)
    answers = np.full((nodes, width), _UNSAID, np.int16)
    said = np.full((max([nodes - 1, *circuit.planted]) + 1, width), _UNSAID, np.int16) if circuit.planted else answers
    for node, planted in circuit.planted.items():
        said[node] = circuit.padded(planted.labels)
        if planted.fixed:
            answers[node] = circuit.answer(node, planted.fixed)
    redrawn = trial.cone.nodes if isinstance(trial.cone, Cone) else np.zeros(0, np.bool_)
    keys = np.zeros((2, len(KINDS), width), np.uint64)
    for draw, drawn in enumerate([trial, trial.redrawn()] if len(redrawn) else [trial]):
        for kind in circuit.kinds:
            keys[draw, kind] = [drawn.luck_of(KINDS[kind], number).key for number in range(width)]
    wiring = (circuit.agent, circuit.kind, circuit.step, circuit.tape, circuit.memory, circuit.reports)
    team, ends = _team(rules.distinct, rules.full), circuit.poll_ends.tolist()
    run, agreed = native(_run, _hear, _choose, position, uniform_at, mix), native(_agreed)

    horizon = Horizon(circuit, window)
    done = polled = 0
    while done < horizon.nodes:
        stop, last = horizon.nodes, horizon.poll
        run(done, stop, wiring, team, rules.of_agent, keys, redrawn, answers, said)
        for poll in range(polled, last + 1):
            horizon.observe(poll, [agreed(answers, ends[poll] - circuit.poll_size, ends[poll])])
        done, polled = stop, last + 1
    return answers[:done]
