"""A recorded trial, line by line."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import partial

from swarmlens.circuits.circuit import INVALID, NOBODY
from swarmlens.games.flag.agents import scripted_note
from swarmlens.games.flag.pool import corner
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.rules import Table
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import Message
from swarmlens.trials.game import Line
from swarmlens.trials.trial import Trial


def transcript(settings: FlagSettings, trial: Trial, record: FlagRecord) -> Iterator[Line]:
    table = Table(settings, trial, record)
    circuit, countries = table.circuit, [*record.countries, "(no valid answer)"]

    def who(agent: int) -> str:
        return "the manager" if table.roles[agent] == "manager" else f"agent {agent}"

    yield Line(f"The flag is {countries[record.truth]}.")
    for agent, position in enumerate(record.positions.tolist()):
        crop = table.pool.crop(record.truth, position)
        yield Line(f"{who(agent)} (role {table.roles[agent]}) sees {crop.text}, at pixel {corner(position)}")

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
        if remembered := circuit.remembered(node):
            text += f" [remembers {' '.join(f'#{read}' for read in remembered)}]"
        if listener != NOBODY:
            memories[listener].append(node)
            if len(memories[listener]) > settings.memory:
                text += f" [#{memories[listener].popleft()} leaves the memory of {who(listener)}]"
        yield Line(text, node, place, partial(table.view, node))
        if node + 1 in polls:
            time, beliefs = polls[node + 1]
            held = ", ".join(f"{countries[held]} {n}" for held, n in Counter(beliefs.tolist()).most_common())
            yield Line(f"== round {time:g}: {held}")
