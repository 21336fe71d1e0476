"""The rules of the Flag Game: deal the crops, build the protocol's circuit, and let the agents talk."""

from collections.abc import Iterator, Sequence

import numpy as np

from swarmlens.circuits import protocols
from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import PROBE, Circuit
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.edits import cone_of, rewire
from swarmlens.circuits.evaluate import evaluate
from swarmlens.games.flag.agents import Chooser
from swarmlens.games.flag.conflict import ADVERSARY, commitments
from swarmlens.games.flag.lone import ask_about, lone_view
from swarmlens.games.flag.pool import Crop, pool_of
from swarmlens.games.flag.record import FlagRecord, World
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import NOTE_FIELDS, FlagView, Message
from swarmlens.games.flag.world import deal, replace_crops
from swarmlens.kit import Edit, Group, Source, chosen_adversaries, is_defended, overhear


async def play(settings: FlagSettings, group: Group) -> FlagRecord:
    table = FlagMatch(settings, group, deal(settings, group))
    circuit, lone = table.circuit, await replace_crops(settings, group, table.world)
    announce = table.announce if is_defended(settings) else None
    answers = (await evaluate(group, circuit, settings.early_stop, table.ask, table.rules, announce))[:, 0]
    ends = circuit.poll_ends[circuit.poll_ends <= len(answers)].tolist()
    return FlagRecord(
        **dict(table.world),
        answers=answers,
        notes={node: said.note for node, said in sorted(table.said.items()) if said.note and not table.scripted(node)},
        first=answers[: settings.agents],
        final=circuit.poll(answers, len(ends) - 1)[: settings.agents],
        beliefs=np.array([answers[end - circuit.judges : end] for end in ends]),
        rounds=circuit.poll_rounds[: len(ends)].tolist(),
        lone=lone,
    )


class FlagMatch:
    """One game in progress: who sits where, and what has been said."""

    def __init__(self, settings: FlagSettings, group: Group, world: World) -> None:
        self.settings = settings
        self.group = group
        self.world = world
        self.pool = pool_of(settings.pool)
        self.adversaries: Sequence[int] = chosen_adversaries(ADVERSARY, settings, group)
        edits = [*commitments(settings, group), *settings.edits]
        self.circuit = rewire(_circuit(settings, group, world), edits, settings.memory, self.pool.label)
        self.roles = ["a"] * settings.agents + ["manager"] * (settings.protocol == "manager")
        for agent in world.b_seats:
            self.roles[agent] = "b"
        for agent in self.adversaries if settings.attack != "committed" else ():
            self.roles[agent] = "adversary"
        self.said: dict[int, Message] = {}
        self.planted = {
            node: Message(self.pool.countries[planted.labels[0]], planted.note, self.circuit.place(node))
            if planted.labels
            else None
            for node, planted in self.circuit.planted.items()
        }

    def crop(self, agent: int, step: int = 0) -> Crop | None:
        if agent in self.world.late_positions and step > self.settings.step_of(self.settings.informed_after or 0):
            return self.pool.crop(self.world.truth, self.world.late_positions[agent])
        manages = self.roles[agent] == "manager"
        return None if manages else self.pool.crop(self.world.truth, int(self.world.positions[agent]))

    def note_field(self, node: int) -> str | None:
        field = NOTE_FIELDS[self.settings.bandwidth]
        return None if field and self.circuit.kind.item(node) == PROBE and self.circuit.step.item(node) else field

    def scripted(self, node: int) -> bool:
        """Say whether a node's note follows from its agent's one crop, so that a record need not hold it."""
        agent = int(self.circuit.agent[node])
        return isinstance(self.group.seat(self.roles[agent], agent), Chooser) and agent not in self.world.late_positions

    def view(self, node: int) -> FlagView:
        place = self.circuit.place(node)
        memory, reports = self._read(self.circuit.remembered(node)), self._read(self.circuit.reported(node))
        crop = self.crop(place.agent, place.step)
        asked = {"protocol": self.settings.protocol, "question": place.kind, "note_field": self.note_field(node)}
        return lone_view(self.settings, self.group, place, crop, memory, reports=reports, **asked)

    def _read(self, nodes: Sequence[int]) -> tuple[Message, ...]:
        return tuple(filter(None, map(self.planted.get, nodes, map(self.said.get, nodes))))

    async def ask(self, node: int) -> list[int]:
        place = self.circuit.place(node)
        said = await ask_about(self.pool, self.group, self.roles[place.agent], place, self.view(node))
        if said is None:
            return []
        self.said[node] = said
        return [self.pool.countries.index(said.country)]

    async def announce(self, node: int) -> None:
        """Tell the defence what is heard of a node whose words are planted."""
        heard, field = self.planted[node], NOTE_FIELDS[self.settings.bandwidth] or "reason"
        fields = {"country": heard.country, field: heard.note} if heard else None
        await overhear(self.group, self.circuit.place(node), self.view(node), fields)

    def rules(self) -> Rules | None:
        team = {role: agent for role, agent in self.group.team.items() if isinstance(agent, Chooser)}
        if len(team) < len(self.group.team) or self.world.late_positions:  # An agent has one rule for a whole game.
            return None
        patterns, pattern_at = self.pool.distinct_on(self.world.truth, any(a.sees_patterns for a in team.values()))
        # Each agent's role and pattern, as one number. The manager has the pattern that comes after the last.
        roles, names = list(team), [*patterns, None]
        seats = pattern_at[self.world.positions] + len(names) * (roles.index("a") if "a" in team else 0)
        if len(self.world.b_seats):
            seats[self.world.b_seats] = seats[self.world.b_seats] % len(names) + len(names) * roles.index("b")
        if "manager" in team:
            seats = np.append(seats, len(patterns) + len(names) * roles.index("manager"))
        for agent, role in self.group.reseated.items():
            seats[agent] = seats[agent] % len(names) + len(names) * roles.index(role)
        taken = np.bincount(seats) > 0
        choosers, uptake, distinct = list(team.values()), self.settings.uptake, []
        for seat in taken.nonzero()[0].tolist():
            pattern = names[seat % len(names)]
            distinct.append(choosers[seat // len(names)].rule(pattern, None if pattern is None else uptake))
        return Rules(distinct, (taken.cumsum(dtype=np.int32) - 1)[seats], self.settings.memory)


def _circuit(settings: FlagSettings, group: Group, world: World) -> Circuit:
    agents, rounds, memory = settings.agents, settings.rounds, settings.memory
    if settings.protocol == "pairwise":
        speakers, listeners = protocols.contacts(group.seed, agents, agents * rounds, world.edges)
        return protocols.pairwise(agents, speakers, listeners, memory, settings.probe_every or agents)
    return (protocols.broadcast if settings.protocol == "broadcast" else protocols.manager)(agents, rounds, memory)


def cone(settings: FlagSettings, group: Group, edits: Sequence[Edit]) -> Cone:
    plain, label = _circuit(settings, group, deal(settings, group)), pool_of(settings.pool).label
    earlier = [*commitments(settings, group), *settings.edits]
    return cone_of(lambda patch: rewire(plain, patch, settings.memory, label), earlier, edits)


def sample_views(settings: FlagSettings) -> Iterator[FlagView]:
    """Every view of a two-agent, two-round game with these settings."""
    small = {"agents": 2, "b_agents": 0, "rounds": 2, "probe_every": None, "graph": Source("complete"), "patch": None}
    settings, group = settings.model_copy(update=small | {"adversaries": 0}), Group(seed=0, draw=0, team={})
    table = FlagMatch(settings, group, deal(settings, group))
    for node in range(len(table.circuit.agent)):
        yield table.view(node)
        table.said[node] = Message(table.pool.countries[0], "a note" if table.note_field(node) else "")
