"""A played circuit, viewed as a trace. Its arrays hold everything, so each event is made only when it is read."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

from swarmlens.circuits.circuit import INVALID, KINDS, NOBODY, Answers, Circuit, Planted
from swarmlens.core.edits import Edit
from swarmlens.core.generic_edits import Drop, is_hidden
from swarmlens.core.prompts import View
from swarmlens.core.provenance import without
from swarmlens.core.questions import Place
from swarmlens.core.trace import NO_ANSWER, Event, Fields, Narration

_AT_ONCE = 10_000


class Wording(Protocol):
    """What a game adds to a circuit's numbers."""

    circuit: Circuit
    labels: Sequence[str]
    adversaries: Sequence[int]

    def recall(self, node: int, labels: Sequence[int]) -> tuple[Fields, str]:
        """Return a node's valid answer as JSON and in words, and keep it for the views of later nodes."""

    def heard_as(self, planted: Planted) -> tuple[Fields, str]:
        """Return what a patch has others hear, as JSON and in words."""

    def speaker(self, agent: int) -> str: ...

    def view(self, node: int) -> View: ...


def planted_events(game: Wording) -> Iterator[Event]:
    """Yield the entries that a patch has put into memories. They are numbered after the circuit's last node."""
    for node, planted in game.circuit.planted.items():
        if node >= len(game.circuit.agent):
            fields, text = game.heard_as(planted)
            yield Event(node, game.circuit.place(node), fields, fields, text, speaker="a patch", origin="script")


def circuit_trace(game: Wording, answers: Answers, memory: int, edits: Sequence[Edit]) -> Iterator[Event | Narration]:
    """Yield an event for each row of `answers`, and after each poll a line that counts the beliefs."""
    circuit = game.circuit
    yield from planted_events(game)
    polls = {end - 1: poll for poll, end in enumerate(circuit.poll_ends.tolist())}
    drops = [edit for edit in edits if isinstance(edit, Drop)]
    unheard = {node for node, planted in circuit.planted.items() if not planted.labels}
    memories: defaultdict[int, deque[int]] = defaultdict(deque)

    def view(node: int) -> View:
        shown = game.view(node)
        return without(shown, partial(is_hidden, drops, reader=circuit.agent.item(node))) if drops else shown

    for node, place, listener, row in _nodes(circuit, answers):
        output, text = (None, NO_ANSWER) if row[0] == INVALID else game.recall(node, row)
        delivered, remarks, planted = output, "", circuit.planted.get(node)
        is_adversary = planted is not None and bool(planted.fixed) and place.agent in game.adversaries
        if planted is not None and is_adversary and planted.labels == planted.fixed:
            output, text = game.heard_as(planted._replace(labels=planted.labels[: sum(n != INVALID for n in row)]))
            delivered = output
        elif planted is not None and place.kind != "probe":
            delivered, heard = game.heard_as(planted) if planted.labels else (None, "nothing")
            remarks = f"[patched: heard as {heard}] "
        elif output is None:
            unheard.add(node)
        reads = circuit.remembered(node) + circuit.reported(node)
        if unheard:
            reads = [read for read in reads if read not in unheard]
        if drops:
            reads = [read for read in reads if not is_hidden(drops, circuit.place(read), place.agent)]
        speaker = game.speaker(place.agent)
        if listener != NOBODY:
            if place.kind == "message":
                speaker += f" to {game.speaker(listener)}"
            memories[listener].append(node)
            if len(memories[listener]) > memory:
                remarks += f"[#{memories[listener].popleft()} leaves the memory of {game.speaker(listener)}]"
        event = Event(node, place, output, delivered, text, reads, partial(view, node), speaker, remarks.rstrip())
        yield event._replace(origin="script", view=None) if is_adversary else event
        if node in polls:
            yield _poll_line(game, circuit.poll_rounds[polls[node]], answers[node + 1 - circuit.judges : node + 1, 0])


def _nodes(circuit: Circuit, answers: Answers) -> Iterator[tuple[int, Place, int, list[int]]]:
    """Yield each played node with its place, listener and labels. Reading arrays in slices is far quicker."""
    for first in range(0, len(answers), _AT_ONCE):
        some = slice(first, min(first + _AT_ONCE, len(answers)))
        kinds = map(KINDS.__getitem__, circuit.kind[some].tolist())
        places = map(Place, circuit.agent[some].tolist(), kinds, circuit.step[some].tolist())
        numbers = range(some.start, some.stop)
        yield from zip(numbers, places, circuit.listener[some].tolist(), answers[some].tolist(), strict=True)


def _poll_line(game: Wording, time: float, beliefs: Answers) -> Narration:
    names = [*game.labels, NO_ANSWER]
    held = ", ".join(f"{names[label]} {count}" for label, count in Counter(beliefs.tolist()).most_common())
    return f"== round {time:g}: {held}"
