"""The trace of a recorded Flag Game: the crops, any lone probes, and then the circuit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from swarmlens.circuits.circuit import INVALID, Planted
from swarmlens.circuits.trace import circuit_trace
from swarmlens.games.flag.agents import scripted_note
from swarmlens.games.flag.lone import Prober, lone_place
from swarmlens.games.flag.pool import corner
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import NOTE_FIELDS, Message
from swarmlens.games.flag.world import role_of
from swarmlens.kit import NO_ANSWER, Event, Fields, Group, Narration, Place, View


class _RecordedMatch(FlagMatch):
    def __init__(self, settings: FlagSettings, group: Group, record: FlagRecord) -> None:
        super().__init__(settings, group, record)
        self.labels: Sequence[str] = record.countries
        self._notes = record.notes
        self._scripts: dict[tuple[int, str | None], str] = {}
        self._worded = cache(self._word)
        # Only a patch or a defence needs to know where a message is from. Otherwise equal messages can be one object.
        self._needs_sources = bool(settings.patch or record.defence_log)

    def _word(self, label: int, note: str) -> tuple[Message, Fields, str]:
        message, field = Message(self.labels[label], note), NOTE_FIELDS[self.settings.bandwidth] or "note"
        return message, {"country": message.country, **({field: note} if note else {})}, str(message)

    def _note(self, node: int) -> str:
        """Return what an agent wrote. A simulated agent's note depends only on its crop, and is not stored."""
        if self.settings.bandwidth == 1:
            return ""
        agent, field = asked = self.circuit.agent.item(node), self.note_field(node)
        if asked not in self._scripts:
            self._scripts[asked] = scripted_note(self.crop(agent), field) if field and self.scripted(node) else ""
        return self._scripts[asked] or self._notes.get(node, "")

    def recall(self, node: int, labels: Sequence[int]) -> tuple[Fields, str]:
        message, fields, text = self._worded(labels[0], self._note(node))
        self.said[node] = replace(message, source_place=self.circuit.place(node)) if self._needs_sources else message
        return fields, text

    def heard_as(self, planted: Planted) -> tuple[Fields, str]:
        return self._worded(planted.labels[0], planted.note)[1:]

    def speaker(self, agent: int) -> str:
        return "the manager" if self.roles[agent] == "manager" else f"agent {agent}"


def trace(settings: FlagSettings, group: Group, record: FlagRecord) -> Iterator[Event | Narration]:
    table = _RecordedMatch(settings, group, record)
    yield f"The flag is {record.countries[record.truth]}."
    for agent, position in enumerate(record.positions.tolist()):
        crop, role = table.pool.crop(record.truth, position), role_of(record, group, agent)
        yield f"agent {agent} (role {role}) sees {crop.text}, at position {position}, pixel {corner(position)}"
    for agent, position in record.late_positions.items():
        crop = table.pool.crop(record.truth, position)
        yield f"after round {settings.informed_after}, agent {agent} sees {crop.text}, at position {position}"
    first = table.circuit.entries
    for role, answers in record.lone.items():
        yield from lone_events(Prober(settings, group, role, record.truth), answers, record.countries, first)
        first += sum(map(len, answers.values()))
    yield from circuit_trace(table, record.answers[:, None], settings.memory, settings.edits)


def lone_events(prober: Prober, answers: Mapping[int, list[int]], pool: Sequence[str], first: int) -> Iterator[Event]:
    """Yield a prober's questions, numbered from `first`."""
    asked = ((position, *answer) for position, labels in answers.items() for answer in enumerate(labels))
    for entry, (position, number, label) in enumerate(asked, first):
        event = probe_event(entry, lone_place(position, number), label, pool, partial(prober.view, position, number))
        yield event._replace(speaker=f"lone probe of the crop at position {position}")


def probe_event(entry: int, place: Place, label: int, pool: Sequence[str], view: Callable[[], View]) -> Event:
    """Return the event of a question that reads nothing, and that nobody reads."""
    output = None if label == INVALID else {"answer": pool[label]}
    return Event(entry, place, output, output, NO_ANSWER if output is None else pool[label], view=view)
