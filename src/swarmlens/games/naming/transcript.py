"""A recorded trial, line by line."""

from collections.abc import Iterator
from functools import partial

from swarmlens.circuits.circuit import INVALID
from swarmlens.circuits.lines import nodes, poll_line
from swarmlens.circuits.switches import switches as switches_in
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.rules import Table
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.trials.game import Line, Row, Switch
from swarmlens.trials.trial import NO_ANSWER, Trial


def transcript(settings: NamingSettings, trial: Trial, record: NamingRecord) -> Iterator[Line]:
    table = Table(settings, trial)
    circuit, words = table.circuit, [*record.labels, NO_ANSWER]
    polls = {end: number for number, end in enumerate(circuit.poll_ends.tolist())}
    yield Line(f"The labels are {', '.join(record.labels)}.")
    rows = record.answers.tolist()
    for node, (row, (place, listener, remembers)) in enumerate(zip(rows, nodes(circuit, len(rows)), strict=True)):
        table.said[node] = [label for label in row if label != INVALID]
        to = f" to agent {listener}" if place.kind == "message" else ""
        said = "/".join(words[label] for label in table.said[node] or [INVALID])
        text = f"step {place.step}, {place.kind}, agent {place.agent}{to}: {said}"
        if node in circuit.planted and to:
            text += f" [heard as {'/'.join(words[label] for label in circuit.planted[node].labels) or 'nothing'}]"
        yield Line(text + remembers, node, place, partial(table.view, node), said)
        if (poll := polls.get(node + 1)) is not None:
            yield poll_line(record.rounds[poll], record.beliefs[poll], words)


def switches(settings: NamingSettings, trial: Trial, record: NamingRecord) -> Iterator[Switch]:
    return switches_in(Table(settings, trial).circuit, record.answers, record.labels)


def course(settings: NamingSettings, record: NamingRecord) -> Iterator[Row]:
    for time, beliefs in zip(record.rounds, record.beliefs, strict=True):
        yield {"round": time, **{f"share_{word}": float((beliefs == n).mean()) for n, word in enumerate(record.labels)}}
