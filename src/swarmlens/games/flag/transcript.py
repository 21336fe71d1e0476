"""A recorded trial, line by line."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from swarmlens.circuits.circuit import INVALID, NOBODY
from swarmlens.circuits.lines import nodes, poll_line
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

    who = ["the manager" if role == "manager" else f"agent {agent}" for agent, role in enumerate(table.roles)]

    yield Line(f"The flag is {countries[record.truth]}.")
    for agent, position in enumerate(record.positions.tolist()):
        crop = table.pool.crop(record.truth, position)
        role, where = role_of(record, trial, agent), f"at position {position}, pixel {corner(position)}"
        yield Line(f"{who[agent]} (role {role}) sees {crop.text}, {where}")
    first = len(circuit.agent) + sum(node >= len(circuit.agent) for node in circuit.planted)
    for node in range(len(circuit.agent), first):
        yield Line(f"A patch puts {table.planted[node]} into a memory, as #{node}.")
    for role, answers in record.lone.items():
        yield from lone_lines(Prober(settings, trial, role, record.truth), answers, record.countries, first)
        first += sum(map(len, answers.values()))

    polls = dict(zip(circuit.poll_ends.tolist(), zip(record.rounds, record.beliefs, strict=True), strict=False))
    memories: defaultdict[int, deque[int]] = defaultdict(deque)
    # A simulated agent's note depends only on its crop, and on whether the question asks for one.
    scripts: dict[tuple[int, bool], str] = {}
    message, view, labels = cache(Message), table.view, record.answers.tolist()
    for node, (label, (place, listener, remembers)) in enumerate(zip(labels, nodes(circuit, len(labels)), strict=True)):
        (agent, kind, step), country, more = place, countries[label], ""
        if label != INVALID:
            if (asked := (agent, kind == "probe" and step > 0)) not in scripts:
                field = table.note_field(node)
                scripts[asked] = scripted_note(table.crop(agent), field) if field and table.scripted(node) else ""
            note = scripts[asked] or record.notes.get(node, "")
            table.said[node], more = message(country, note), note and f' "{note}"'
        if node in table.planted and kind != "probe":
            more += f" [patched: heard as {table.planted[node] or 'nothing'}]"
        more += remembers
        if listener != NOBODY:
            (memory := memories[listener]).append(node)
            if len(memory) > settings.memory:
                more += f" [#{memory.popleft()} leaves the memory of {who[listener]}]"
        to = f" to {who[listener]}" if kind == "message" else ""
        yield Line(f"step {step}, {kind}, {who[agent]}{to}: {country}{more}", node, place, partial(view, node), country)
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
