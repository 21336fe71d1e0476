"""A recorded trial, line by line."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from swarmlens.circuits.circuit import INVALID, NOBODY
from swarmlens.circuits.lines import poll_line, remembers
from swarmlens.circuits.switches import switches as switches_in
from swarmlens.games.flag.agents import scripted_note
from swarmlens.games.flag.lone import Prober, lone_place
from swarmlens.games.flag.pool import corner
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.rules import Table
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import Message
from swarmlens.games.flag.world import role_of
from swarmlens.trials.game import Line, Switch
from swarmlens.trials.trial import NO_ANSWER, Trial


def transcript(settings: FlagSettings, trial: Trial, record: FlagRecord) -> Iterator[Line]:
    table = Table(settings, trial, record)
    circuit, countries = table.circuit, [*record.countries, NO_ANSWER]

    def who(agent: int) -> str:
        return "the manager" if table.roles[agent] == "manager" else f"agent {agent}"

    yield Line(f"The flag is {countries[record.truth]}.")
    for agent, position in enumerate(record.positions.tolist()):
        crop = table.pool.crop(record.truth, position)
        role, where = role_of(record, trial, agent), f"at position {position}, pixel {corner(position)}"
        yield Line(f"{who(agent)} (role {role}) sees {crop.text}, {where}")
    first = len(circuit.agent) + sum(node >= len(circuit.agent) for node in circuit.planted)
    for node in range(len(circuit.agent), first):
        yield Line(f"A patch puts {table.planted[node]} into a memory, as #{node}.")
    for role, answers in record.lone.items():
        yield from lone_lines(Prober(settings, trial, role, record.truth), answers, record.countries, first)
        first += sum(map(len, answers.values()))

    polls = dict(zip(circuit.poll_ends.tolist(), zip(record.rounds, record.beliefs, strict=True), strict=False))
    memories: defaultdict[int, deque[int]] = defaultdict(deque)
    for node, label in enumerate(record.answers.tolist()):
        place, listener = circuit.place(node), int(circuit.listener[node])
        to = f" to {who(listener)}" if place.kind == "message" else ""
        text = f"step {place.step}, {place.kind}, {who(place.agent)}{to}: {countries[label]}"
        if label != INVALID:
            field, note = table.note_field(node), record.notes.get(node, "")
            if field and table.scripted(node):
                note = scripted_note(table.crop(place.agent), field)
            table.said[node] = Message(countries[label], note)
            text += f' "{note}"' if note else ""
        if node in table.planted and place.kind != "probe":
            text += f" [patched: heard as {table.planted[node] or 'nothing'}]"
        text += remembers(circuit, node)
        if listener != NOBODY:
            memories[listener].append(node)
            if len(memories[listener]) > settings.memory:
                text += f" [#{memories[listener].popleft()} leaves the memory of {who(listener)}]"
        yield Line(text, node, place, partial(table.view, node), countries[label])
        if node + 1 in polls:
            time, beliefs = polls[node + 1]
            yield poll_line(time, beliefs, countries)


def lone_lines(prober: Prober, answers: Mapping[int, list[int]], pool: Sequence[str], first: int) -> Iterator[Line]:
    """A prober's questions, numbered from `first`."""
    asked = ((position, *answer) for position, labels in answers.items() for answer in enumerate(labels))
    for entry, (position, number, label) in enumerate(asked, first):
        text = f"lone probe {number + 1} of the crop at position {position}: {[*pool, NO_ANSWER][label]}"
        yield Line(text, entry, lone_place(position, number), partial(prober.view, position, number))


def switches(settings: FlagSettings, trial: Trial, record: FlagRecord) -> Iterator[Switch]:
    return switches_in(Table(settings, trial, record).circuit, record.answers[:, None], record.countries)
