"""The rules of the Flag Game: deal the crops, build the protocol's circuit, and let the agents talk."""

from collections.abc import Iterable, Iterator

import numpy as np

from swarmlens.circuits import protocols
from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import INVALID, Circuit
from swarmlens.circuits.evaluate import evaluate
from swarmlens.circuits.graphs import edges_of
from swarmlens.games.flag.agents import Chooser
from swarmlens.games.flag.pool import POSITIONS, Crop, pool_of
from swarmlens.games.flag.record import FlagRecord, World
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import NOTE_FIELDS, FlagView, Message, form_of
from swarmlens.trials.settings import Source
from swarmlens.trials.trial import Trial


async def play(settings: FlagSettings, trial: Trial) -> FlagRecord:
    table = Table(settings, trial, deal(settings, trial))
    circuit = table.circuit
    answers = await evaluate(trial, circuit, settings.early_stop, table.ask, table.rules)
    ends = circuit.poll_ends[circuit.poll_ends <= len(answers)]
    return FlagRecord(
        **dict(table.world),
        answers=answers,
        notes={node: said.note for node, said in sorted(table.said.items()) if said.note and not table.scripted(node)},
        first=answers[: settings.agents],
        final=circuit.poll(answers, len(ends) - 1)[: settings.agents],
        beliefs=answers[ends[:, None] + np.arange(-circuit.judges, 0)],
        rounds=circuit.poll_rounds[: len(ends)].tolist(),
    )


def deal(settings: FlagSettings, trial: Trial) -> World:
    """A seed gives the same country at every size, and a smaller swarm's crops are the first of a larger one's."""
    countries, agents = pool_of(settings.pool).countries, settings.agents
    drawn = trial.stream("world/country").integer(len(countries), 0)
    crops = trial.stream("world/crops")
    positions = np.append(
        crops.permutation(POSITIONS)[:agents], crops.integers(POSITIONS, np.arange(POSITIONS, agents))
    )
    return World(
        countries=countries,
        truth=countries.index(settings.country) if settings.country else drawn,
        positions=positions.astype(np.int16),
        b_seats=np.sort(trial.stream("world/seats").permutation(agents)[: settings.b_agents]),
        edges=edges_of(settings.graph, agents, settings.degree, settings.rewire, trial.stream("world/graph")),
    )


class Table:
    """One game in progress: who sits where, and what has been said."""

    def __init__(self, settings: FlagSettings, trial: Trial, world: World) -> None:
        self.settings = settings
        self.trial = trial
        self.world = world
        self.pool = pool_of(settings.pool)
        self.circuit = _circuit(settings, trial, world)
        self.roles = ["a"] * settings.agents + ["manager"] * (settings.protocol == "manager")
        for agent in world.b_seats:
            self.roles[agent] = "b"
        self.said: dict[int, Message] = {}

    def crop(self, agent: int) -> Crop | None:
        manages = self.roles[agent] == "manager"
        return None if manages else self.pool.crop(self.world.truth, int(self.world.positions[agent]))

    def uptake(self, role: str) -> float | None:
        """Uptake weighs peers against a crop, and the manager has none."""
        return None if role == "manager" else self.settings.uptake

    def note_field(self, node: int) -> str | None:
        place = self.circuit.place(node)
        return None if place.kind == "probe" and place.step else NOTE_FIELDS[self.settings.bandwidth]

    def scripted(self, node: int) -> bool:
        return isinstance(self.trial.team[self.roles[self.circuit.agent[node]]], Chooser)

    def view(self, node: int) -> FlagView:
        agent, kind, step = self.circuit.place(node)
        crop, countries = self.crop(agent), self.pool.countries
        if self.settings.shuffle:
            order = self.trial.noise(f"order/{kind}/{agent}/{step}").permutation(len(countries))
            countries = tuple(countries[index] for index in order)
        return FlagView(
            template="agent.txt" if crop else "manager.txt",
            pictures=(crop.picture,) if crop and self.settings.crops == "image" else (),
            protocol=self.settings.protocol,
            question=kind,
            countries=countries,
            crop=crop,
            memory=self._read(self.circuit.remembered(node)),
            reports=self._read(self.circuit.reported(node)),
            uptake=self.uptake(self.roles[agent]),
            note_field=self.note_field(node),
        )

    def _read(self, nodes: Iterable[int]) -> tuple[Message, ...]:
        return tuple(self.said[node] for node in nodes if node in self.said)

    async def ask(self, node: int) -> int:
        place, view = self.circuit.place(node), self.view(node)
        guess = await self.trial.ask(self.roles[place.agent], place, view, form_of(self.pool, view.note_field))
        if guess is None:
            return INVALID
        self.said[node] = Message(guess.country, getattr(guess, view.note_field) if view.note_field else "")
        return self.pool.countries.index(guess.country)

    def rules(self) -> Rules | None:
        team = {role: agent for role, agent in self.trial.team.items() if isinstance(agent, Chooser)}
        if len(team) < len(self.trial.team):
            return None
        on_the_flag = self.pool.kinds[self.world.truth]
        kinds = [*(on_the_flag[position] for position in self.world.positions.tolist()), None]
        numbers: dict[tuple[str, str | None], int] = {}
        of_agent = [numbers.setdefault(seat, len(numbers)) for seat in zip(self.roles, kinds, strict=False)]
        distinct = [team[role].rule(kind, self.uptake(role)) for role, kind in numbers]
        return Rules(distinct, np.array(of_agent), self.settings.memory)


def _circuit(settings: FlagSettings, trial: Trial, world: World) -> Circuit:
    agents, rounds, memory = settings.agents, settings.rounds, settings.memory
    if settings.protocol == "pairwise":
        speakers, listeners = protocols.contacts(trial.stream("schedule"), agents, agents * rounds, world.edges)
        return protocols.pairwise(agents, speakers, listeners, memory, settings.probe_every or agents)
    return (protocols.broadcast if settings.protocol == "broadcast" else protocols.manager)(agents, rounds, memory)


def sample_views(settings: FlagSettings) -> Iterator[FlagView]:
    """Every view of a two-agent, two-round game with these settings."""
    small = {"agents": 2, "b_agents": 0, "rounds": 2, "probe_every": None, "graph": Source("complete")}
    settings, trial = settings.model_copy(update=small), Trial(seed=0, draw=0, team={})
    table = Table(settings, trial, deal(settings, trial))
    for node in range(len(table.circuit.agent)):
        yield table.view(node)
        table.said[node] = Message(table.pool.countries[0], "a note" if table.note_field(node) else "")
