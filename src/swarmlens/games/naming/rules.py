"""The rules of the naming game: the pairwise protocol, with nothing to go on but what others have said."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from swarmlens.circuits import protocols
from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import INVALID, Circuit, Planted
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.edits import cone_of, rewire
from swarmlens.circuits.evaluate import evaluate
from swarmlens.circuits.trace import circuit_trace
from swarmlens.games.naming.agents import Chooser
from swarmlens.games.naming.conflict import ADVERSARY, commitments, of_honest, pushed_label
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.naming.views import Message, NamingView, fields_of, response_model_of
from swarmlens.kit import Edit, Event, Fields, Group, Narration, Row, chosen_adversaries, is_defended, overhear

ROLE = "a"


async def play(settings: NamingSettings, group: Group) -> NamingRecord:
    table = NamingMatch(settings, group)
    circuit = table.circuit
    announce = table.announce if is_defended(settings) else None
    answers = await evaluate(group, circuit, settings.early_stop, table.ask, table.rules, announce)
    ends = circuit.poll_ends[circuit.poll_ends <= len(answers)]
    return NamingRecord(
        labels=settings.words,
        answers=answers,
        beliefs=np.array([answers[end - settings.agents : end, 0] for end in ends.tolist()]),
        rounds=circuit.poll_rounds[: len(ends)].tolist(),
        pushed=pushed_label(settings, group) if settings.adversaries else None,
    )


class NamingMatch:
    """One game, in progress or recorded."""

    def __init__(self, settings: NamingSettings, group: Group) -> None:
        self.settings = settings
        self.group = group
        self.labels: Sequence[str] = settings.words
        self.circuit = _circuit(settings, group, settings.edits)
        self.adversaries: Sequence[int] = chosen_adversaries(ADVERSARY, settings, group)
        self.said: dict[int, Sequence[int]] = {}

    def view(self, node: int) -> NamingView:
        agent, kind, step = place = self.circuit.place(node)
        words = self.settings.words
        if self.settings.shuffle:
            order = self.group.noise(f"order/{kind}/{agent}/{step}", place).permutation(len(words))
            words = tuple(words[label] for label in order)
        return NamingView(
            template="agent.txt",
            pictures=(),
            question=kind,
            labels=words,
            memory=tuple(filter(None, map(self._message, self.circuit.remembered(node)))),
            fields=fields_of(self.settings.bandwidth if kind == "message" else 1),
        )

    def _message(self, node: int) -> Message:
        planted = self.circuit.planted.get(node)
        labels = self.said.get(node, ()) if planted is None else planted.labels
        return Message.of((self.labels[label] for label in labels), self.circuit.place(node))

    async def ask(self, node: int) -> Sequence[int]:
        view, words = self.view(node), self.settings.words
        answer = await self.group.ask_with_view(
            ROLE, self.circuit.place(node), view, response_model_of(words, view.fields)
        )
        self.said[node] = [] if answer is None else [words.index(getattr(answer, field)) for field in view.fields]
        return self.said[node]

    async def announce(self, node: int) -> None:
        """Tell the defence what is heard of a node whose words are planted."""
        words = self._message(node)
        fields = dict(zip(fields_of(len(words)), words, strict=True))
        await overhear(self.group, self.circuit.place(node), self.view(node), fields)

    def recall(self, node: int, labels: Sequence[int]) -> tuple[Fields, str]:
        self.said[node] = [label for label in labels if label != INVALID]
        return self.heard_as(Planted(tuple(self.said[node])))

    def heard_as(self, planted: Planted) -> tuple[Fields, str]:
        words = [self.labels[label] for label in planted.labels]
        # The first label is the agent's belief, however many the message holds.
        return dict(zip(("label", *fields_of(len(words))[1:]), words, strict=True)), "/".join(words)

    def speaker(self, agent: int) -> str:
        return f"agent {agent}"

    def rules(self) -> Rules | None:
        team = {role: agent for role, agent in self.group.team.items() if isinstance(agent, Chooser)}
        if len(team) < len(self.group.team):
            return None
        roles = list(team)
        seats = np.full(self.settings.agents, roles.index(ROLE), np.int32)
        for agent, role in self.group.reseated.items():
            seats[agent] = roles.index(role)
        return Rules([agent.rule for agent in team.values()], seats, team[ROLE].full)


def _circuit(settings: NamingSettings, group: Group, edits: Sequence[Edit]) -> Circuit:
    agents, memory = settings.agents, settings.memory
    speakers, listeners = protocols.contacts(group.seed, agents, agents * settings.rounds, None)
    plain = protocols.pairwise(agents, speakers, listeners, memory, settings.probe_every or agents, settings.bandwidth)
    return rewire(plain, [*commitments(settings, group), *edits], memory, settings.label)


def cone(settings: NamingSettings, group: Group, edits: Sequence[Edit]) -> Cone:
    return cone_of(partial(_circuit, settings, group), settings.edits, edits)


def trace(settings: NamingSettings, group: Group, record: NamingRecord) -> Iterator[Event | Narration]:
    yield f"The labels are {', '.join(record.labels)}."
    yield from circuit_trace(NamingMatch(settings, group), record.answers, settings.memory, settings.edits)


def trajectory(settings: NamingSettings, record: NamingRecord) -> Iterator[Row]:
    for time, beliefs in zip(record.rounds, of_honest(settings, record).beliefs, strict=True):
        yield {"round": time, **{f"share_{word}": float((beliefs == n).mean()) for n, word in enumerate(record.labels)}}


def sample_views(settings: NamingSettings) -> Iterator[NamingView]:
    """Yield every view of a two-agent, two-round game with these settings."""
    small = settings.model_copy(update={"agents": 2, "rounds": 2, "probe_every": None, "patch": None, "adversaries": 0})
    table = NamingMatch(small, Group(seed=0, draw=0, team={}))
    for node in range(len(table.circuit.agent)):
        yield table.view(node)
        table.said[node] = [0] * settings.bandwidth
