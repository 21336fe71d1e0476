"""The compiled engine, and the choice function that it shares with the live one.

They stay in one file because Numba's cache notices edits only to a compiled function's own file.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.circuits.choice import PRESET_TERMS, TERMS, Floats, Rule, Rules
from swarmlens.circuits.circuit import INVALID, KINDS, MESSAGE, REPORT, Answers, Circuit, Indices
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.memo import Draw, Memo, blank_memo, look_up, memorize
from swarmlens.circuits.stopping import Horizon
from swarmlens.core.group import Group
from swarmlens.core.questions import answer_stream, position
from swarmlens.core.streams import mix, uniform_at
from swarmlens.native import borrowing, native, unsigned

_UNSAID = -2
_signed: Any = np.int64  # Numba would turn a mix of signed and unsigned numbers into floats.
_LARGEST_EXPONENT = 500.0
_MOST_TABULATED = 32
_FEW_LABELS = 8
_TERMS = len(TERMS)
_Flags = NDArray[np.bool_]
_Stacked = tuple[Floats, Floats, _Flags, int]
"""Each rule's odds, its rows of social weights and the labels that take its second row, and a full memory."""
_Team = tuple[Floats, Floats, Floats, Floats, int, int, _Flags]
_Mind = tuple[Indices, NDArray[np.uint32], Floats]
_Shape = tuple[int, int, int, int]
"""How many labels are in memory, how many make a message, and the first and the last report."""
_Order = tuple[Indices, _Shape]
"""The labels in memory, oldest first, and their shape."""


@borrowing
def _score(social: Floats, rule: int, row: Any, times: int, unanimous: bool) -> float:
    """Return what hearing a label adds to its score."""
    return float(social[rule, row, 0] * times + social[rule, row, 1] + social[rule, row, 2] * unanimous)


def _team(odds: Floats, social: Floats, ruled_out: _Flags, full: int) -> _Team:
    """Add each rule's running sums of odds, and a table of exp(score) for all counts below `tabulated`."""
    tabulated = min(full, _MOST_TABULATED) + 1
    below, boosts = np.zeros((len(odds), odds.shape[1] + 1)), np.empty((len(odds), social.shape[1], 2, tabulated))
    for rule in range(len(odds)):
        for label in range(odds.shape[1]):
            below[rule, label + 1] = below[rule, label] + odds[rule, label]
        for row, unanimous, times in np.ndindex(boosts.shape[1:]):
            score = _score(social, rule, row, times, unanimous == 1)
            boosts[rule, row, unanimous, times] = math.exp(min(score, _LARGEST_EXPONENT))
            if score > _LARGEST_EXPONENT:
                tabulated = min(tabulated, times)
    return odds, below, social, boosts, tabulated, full, ruled_out


def _blank_mind(labels: int) -> _Mind:
    """Make room for each label's count, the labels heard, and their weights."""
    heard = np.zeros(labels + 1, np.int64)
    heard[INVALID] = 1  # So that it never counts as a new label.
    return heard, np.zeros(labels + 1, np.uint32), np.zeros(labels)


@borrowing
def _hear(label: int, times: int, mind: _Mind, distinct: int) -> int:
    """Add to a label's count, and to the `distinct` labels heard so far. It has no branch to mispredict."""
    heard, named, _ = mind
    named[unsigned(distinct)] = label
    distinct += int(heard[label] == 0)
    heard[label] += times
    return distinct


@borrowing
def _sort(mind: _Mind, distinct: int) -> int:
    """Put the labels heard in rising order, and return the largest count."""
    heard, named, _ = mind
    most = 0
    for slot in range(unsigned(distinct)):
        most = max(most, heard[named[slot]])
        # A round's reports name many labels, and are heard in order. For a few, a branch would cost more than it saves.
        if distinct > _FEW_LABELS and slot and named[slot - unsigned(1)] < named[slot]:
            continue
        for other in range(slot):
            low, high = named[other], named[slot]
            named[other], named[slot] = min(low, high), max(low, high)
    return most


@borrowing
def _choose(team: _Team, rule: Any, mind: _Mind, distinct: int, uniform: float) -> Draw:
    """Draw with `luck`, a number in [0, 1). The work grows with the labels heard, not with all labels."""
    odds, _, social, boosts, tabulated, full, ruled_out = team
    heard, named, weights = mind
    count, most = unsigned(distinct), _sort(mind, distinct)
    unanimous, unheard = (distinct == 1) & (most >= full), 1.0
    if most < tabulated:
        for slot in range(count):
            row = unsigned(ruled_out[rule, named[slot]])
            weights[slot] = boosts[rule, row, unsigned(unanimous), unsigned(heard[named[slot]])]
    else:
        shift = 0.0
        for slot in range(count):
            allowed, row = odds[rule, named[slot]] > 0, unsigned(ruled_out[rule, named[slot]])
            weights[slot] = _score(social, rule, row, heard[named[slot]], unanimous) if allowed else -math.inf
            shift = max(shift, weights[slot] - _LARGEST_EXPONENT)  # Thousands of reports would overflow exp.
        for slot in range(count):
            weights[slot] = math.exp(weights[slot] - shift)
        unheard = math.exp(-shift)
    return _draw(team, rule, mind, distinct, unheard, uniform)


@borrowing
def _draw(team: _Team, rule: Any, mind: _Mind, distinct: int, unheard: float, uniform: float) -> Draw:
    """Draw a label by its odds times its weight in `mind`, or times `unheard` if it has none."""
    odds, below, count = team[0], team[1], unsigned(distinct)
    heard, named, weights = mind
    total = unheard * below[rule, odds.shape[1]]
    for slot in range(count):
        total += odds[rule, named[slot]] * (weights[slot] - unheard)

    # The labels lie in order along a line of length `total`, and those heard are stretched.
    target, stretch, passed, hit, low, high = uniform * total, 0.0, 0.0, INVALID, 0.0, 0.0
    for slot in range(count):
        label = named[slot]
        start = unheard * below[rule, label] + stretch
        stop = start + odds[rule, label] * weights[slot]
        stretch += odds[rule, label] * (weights[slot] - unheard)
        hit, low, high = (_signed(label), start, stop) if (target >= start) & (target < stop) else (hit, low, high)
        passed = stretch if target >= stop else passed
    if hit == INVALID:
        for other in range(unsigned(odds.shape[1])):
            if odds[rule, other] > 0:  # Rounding can carry the target past every label, and then the last is drawn.
                hit, stop = _signed(other), unheard * below[rule, unsigned(other + unsigned(1))] + passed
                if not heard[other] and target < stop:
                    low, high = unheard * below[rule, other] + passed, stop
                    break
    return hit, low / total, high / total


@borrowing
def _describe(label: int, mind: _Mind, distinct: int, order: _Order, full: int, values: Floats) -> None:
    """Set `values` to TERMS for a label that was heard."""
    heard, named, _ = mind
    memory, (length, width, first_report, last_report) = order
    times, entries, rival = heard[label], 0, 0
    for slot in range(distinct):
        entries += heard[named[slot]]
        rival = max(rival, heard[named[slot]] * (named[slot] != label))
    latest = recency = oldest = remembered = 0.0
    for start in range(0, length, width):
        latest = 0.0
        for entry in range(start, start + width):
            latest += memory[entry] == label
        latest /= width
        oldest, recency, remembered = oldest if start else latest, (recency + latest) / 2, remembered + latest
    values[0], values[1], values[2], values[3] = times, 1, times == entries >= full, times / entries
    values[4], values[5], values[6] = times > rival, 2 * times > entries, 4 * times >= 3 * entries
    values[7], values[8], values[9], values[10] = latest, recency, oldest, remembered * width / max(length, 1)
    values[11], values[12] = label == first_report, label == last_report
    for term in range(_TERMS // 2):
        values[_TERMS // 2 + term] = values[term] * (entries < full)


@borrowing
def _weigh(terms: Floats, mind: _Mind, distinct: int, order: _Order, full: int, values: Floats) -> float:
    """Set the weights in `mind` by a twin's terms, and return the weight of a label that was not heard."""
    _, named, weights = mind
    _sort(mind, distinct)
    shift = 0.0
    for slot in range(distinct):
        _describe(named[slot], mind, distinct, order, full, values)
        weights[slot] = 0
        for term in range(_TERMS):
            weights[slot] += terms[named[slot], term] * values[term]
        shift = max(shift, weights[slot] - _LARGEST_EXPONENT)
    for slot in range(distinct):
        weights[slot] = math.exp(weights[slot] - shift)
    return math.exp(-shift) if shift else 1.0


@borrowing
def falls_silent(unanswered: float, uniform: float) -> bool:
    """Say whether a twin gives no answer. Late digits of `luck` decide it, and early ones draw the label."""
    return uniform * 2**24 % 1 < unanswered


@borrowing
def _listen(labels: Indices, reports: int, width: int, mind: _Mind) -> tuple[int, _Shape]:
    distinct, length = 0, len(labels) - reports
    for label in labels:
        distinct = _hear(label, 1, mind, distinct)
    first, last = (_signed(labels[length]), _signed(labels[-1])) if reports else (INVALID, INVALID)
    return distinct, (length, width, first, last)


_HELPERS = (_score, _team, _blank_mind, _hear, _sort, _choose, _draw, _describe, _weigh, falls_silent, _listen)


def _choose_once(
    rules: _Stacked, terms: Floats | None, labels: Indices, reports: int, width: int, uniform: float
) -> int:
    team, mind = _team(*rules), _blank_mind(rules[0].shape[1])
    distinct, shape = _listen(labels, reports, width, mind)
    if terms is None:
        return _choose(team, unsigned(0), mind, distinct, uniform)[0]
    unheard = _weigh(terms, mind, distinct, (labels, shape), rules[3], np.zeros(_TERMS))
    return _draw(team, unsigned(0), mind, distinct, unheard, uniform)[0]


def choose(rule: Rule, heard: Sequence[int], full: int, uniform: float, reports: int = 0, width: int = 1) -> int:
    """Draw one answer after hearing these labels: a memory, oldest first, and then that many `reports`.

    `full` labels make a full memory, and `width` make a message.
    """
    if not rule.remembers:
        heard = heard[len(heard) - reports :]
    once = native(_choose_once, *_HELPERS)
    return once(_stacked([rule], full), rule.terms, np.array(heard, np.int32), reports, width, uniform)


def _describe_all(labels: Indices, shapes: Indices, size: int, rows: Indices, values: Floats) -> int:
    heard, named, _ = mind = _blank_mind(size)
    start = row = 0
    for number in range(len(shapes)):
        length, reports, width, full = shapes[number]
        own = labels[start : start + length]
        distinct, shape = _listen(own, reports, width, mind)
        for slot in range(distinct):
            rows[row, 0], rows[row, 1] = number, named[slot]
            _describe(named[slot], mind, distinct, (own, shape), full, values[row])
            row += 1
        heard[:size] = 0
        start += length
    return row


def describe(heard: Sequence[Sequence[int]], shapes: Sequence[Sequence[int]], size: int) -> tuple[Indices, Floats]:
    """Compute TERMS as the engines do. Each shape is the `reports`, `width` and `full` of `choose`.

    There is one row for each distinct label that each agent heard: the agent and label, and the terms.
    """
    lengths = np.array([len(labels) for labels in heard], np.int64)
    most = int(np.minimum(lengths, size).sum())
    rows, values = np.zeros((most, 2), np.int64), np.zeros((most, _TERMS))
    flat, table = np.fromiter(chain.from_iterable(heard), np.int32), np.column_stack([lengths, np.array(shapes)])
    filled = native(_describe_all, *_HELPERS)(flat, table, size, rows, values)
    return rows[:filled], values[:filled]


def _stacked(rules: Sequence[Rule], full: int) -> _Stacked:
    odds = np.array([rule.odds for rule in rules], float)
    ruled_out = np.zeros(odds.shape, np.bool_)
    if all(rule.ruled_out is None for rule in rules):
        return odds, np.array([rule.social for rule in rules], float).reshape(len(rules), 1, -1), ruled_out, full
    social = np.empty((len(rules), 2, len(PRESET_TERMS)))
    for number, rule in enumerate(rules):
        social[number] = rule.social
        if rule.ruled_out is not None:
            ruled_out[number] = rule.ruled_out
    return odds, social, ruled_out, full


def _twins(rules: Sequence[Rule], circuit: Circuit) -> tuple[Any, ...] | None:
    """Return each rule's terms, whether it has any, how often it is silent, and room to work in; or None."""
    fitted = [rule.terms is not None for rule in rules]
    if not any(fitted):
        return None
    terms = np.array([np.zeros((len(rule.odds), _TERMS)) if rule.terms is None else rule.terms for rule in rules])
    room = np.empty(len(circuit.tape) * circuit.width, np.int32), np.zeros(_TERMS)
    return terms, np.array(fitted), np.array([rule.unanswered for rule in rules], float), *room


@borrowing
def _recall(node: Any, wiring: tuple[Any, ...], said: Answers, labels: Indices) -> _Shape:
    """Write a node's memory into `labels`."""
    agent, _, _, tape, memory, reports = wiring
    length = 0
    for entry in range(memory[node, 0], memory[node, 1]):
        for number in range(said.shape[1]):
            labels[length] = said[tape[entry], number]
            length += labels[length] != INVALID
    first = last = _signed(INVALID)
    for offset in range(reports[node, 1] - reports[node, 0]):
        early, late = tape[reports[node, 0] + offset], tape[reports[node, 1] - 1 - offset]
        first = _signed(said[early, 0]) if first == INVALID and agent[early] != agent[node] else first
        last = _signed(said[late, 0]) if last == INVALID and agent[late] != agent[node] else last
        if first != INVALID and last != INVALID:
            break
    return length, said.shape[1], first, last


def _run(
    start: int,
    stop: int,
    wiring: tuple[Any, ...],
    rules: _Stacked,
    twins: tuple[Any, ...] | None,
    rule_of: Indices,
    keys: NDArray[np.uint64],
    redrawn: NDArray[np.bool_],
    memo: Memo,
    answers: Answers,
    said: Answers,
) -> None:
    """Fill in `answers`, and `said`, which is what others hear. A patch may have filled in some of either.

    With no twins, Numba compiles their branches away.
    """
    agent, kind, step, tape, memory, reports = wiring
    team, size, width = _team(*rules), rules[0].shape[1], said.shape[1]
    heard, named, _ = mind = _blank_mind(size)
    # A round's reports are tallied once for all their readers, each of whom then takes away its own.
    tally, own, tallied = np.zeros(size, np.int32), np.full(len(rule_of), INVALID, np.int16), -1
    node, situation, flat = unsigned(start), unsigned(0), said.reshape(-1)
    while node < unsigned(stop):
        if len(memo[0]):
            node, situation = look_up(memo, node, unsigned(stop), wiring, rule_of, keys, flat)
            if node == unsigned(stop):
                break
        if answers[node, 0] != _UNSAID:
            node += unsigned(1)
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
                    distinct = _hear(label, others, mind, distinct)
        for number in range(width):
            for entry in range(unsigned(memory[node, 0]), unsigned(memory[node, 1])):
                distinct = _hear(said[unsigned(tape[entry]), number], 1, mind, distinct)
        draw = 1 if len(redrawn) and redrawn[node] else 0
        at = np.uint64(position(np.int64(agent[node]), np.int64(step[node])))
        for number in range(width):
            label = INVALID
            if not number or kind[node] == MESSAGE:
                rule, uniform = unsigned(rule_of[unsigned(agent[node])]), uniform_at(keys[draw, kind[node], number], at)
                if twins is None or not twins[1][rule]:
                    label = memorize(memo, situation, _choose(team, rule, mind, distinct, uniform))
                elif not falls_silent(twins[2][rule], uniform_at(keys[draw, kind[node], 0], at)):
                    order = twins[3], _recall(node, wiring, said, twins[3])
                    unheard = _weigh(twins[0][rule], mind, distinct, order, rules[3], twins[4])
                    label = _draw(team, rule, mind, distinct, unheard, uniform)[0]
            answers[node, number] = label
            if said[node, number] == _UNSAID:
                said[node, number] = label
        for slot in range(distinct):
            heard[named[slot]] = 0
        node += unsigned(1)


def _agreed(answers: Answers, start: int, stop: int) -> int:
    """Return the one label of a poll, or INVALID."""
    for node in range(start, stop):
        if answers[node, 0] != answers[start, 0]:
            return INVALID
    return int(answers[start, 0])


def _memories(circuit: Circuit, rules: Rules) -> Indices:
    """Return the stretch of the tape that each node remembers, which is empty under a rule with no memory."""
    remembers = [rule.remembers for rule in rules.distinct]
    if all(remembers):
        return circuit.memory
    return np.asarray(circuit.memory * np.array(remembers)[rules.of_agent][circuit.agent, None])


def run_compiled(circuit: Circuit, window: int, rules: Rules, group: Group) -> Answers:
    """Return the answers that the live engine would get from the same simulated agents."""
    width, nodes = circuit.width, len(circuit.agent)
    answers = np.full((nodes, width), _UNSAID, np.int16)
    said = np.full((circuit.entries, width), _UNSAID, np.int16) if circuit.planted else answers
    for node, planted in circuit.planted.items():
        said[node] = circuit.padded(planted.labels)
        if planted.fixed:
            answers[node] = circuit.answer(node, planted.fixed)
    if isinstance(group.cone, Cone):
        redrawn = group.cone.nodes
        if group.cone.kept:
            outside, kept = group.cone.kept
            answers[outside], said[outside] = kept, np.where(said[outside] == _UNSAID, kept, said[outside])
    else:
        redrawn = np.array([circuit.place(node) in group.cone for node in range(nodes if group.cone else 0)], np.bool_)
    keys = np.zeros((2, len(KINDS), width), np.uint64)
    for row, draw in enumerate([group.draw, group.redraw] if len(redrawn) else [group.draw]):
        for kind in circuit.kinds:
            keys[row, kind] = [answer_stream(group.seed, draw, KINDS[kind], number).key for number in range(width)]
    wiring = (circuit.agent, circuit.kind, circuit.step, circuit.tape, _memories(circuit, rules), circuit.reports)
    team, ends = _stacked(rules.distinct, rules.full), circuit.poll_ends.tolist()
    run, agreed = native(_run, *_HELPERS, _recall, look_up, memorize, position, uniform_at, mix), native(_agreed)
    twins = _twins(rules.distinct, circuit)
    plain = width == 1 and REPORT not in circuit.kinds and not (twins or circuit.planted or len(redrawn))
    memo = blank_memo(nodes if plain else 0, team[0].shape[1])

    horizon = Horizon(circuit, window)
    done = polled = 0
    while done < horizon.nodes:
        stop, last = horizon.nodes, horizon.poll
        run(done, stop, wiring, team, twins, rules.of_agent, keys, redrawn, memo, answers, said)
        for poll in range(polled, last + 1) if stop < nodes else ():
            horizon.observe(poll, [agreed(answers, ends[poll] - circuit.poll_size, ends[poll])])
        done, polled = stop, last + 1
    return answers[:done]
