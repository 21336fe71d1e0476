"""The rules of the naming game: the pairwise protocol, with nothing to go on but what others have said."""

from collections.abc import Iterator, Sequence

import numpy as np

from swarmlens.circuits import protocols
from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import Circuit
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.edits import rewire
from swarmlens.circuits.evaluate import evaluate
from swarmlens.games.naming.agents import Chooser
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.naming.views import NamingView, fields_of, form_of
from swarmlens.trials.edits import Edit, Reseat
from swarmlens.trials.trial import Trial

ROLE = "a"


async def play(settings: NamingSettings, trial: Trial) -> NamingRecord:
    table = Table(settings, trial)
    circuit = table.circuit
    answers = await evaluate(trial, circuit, settings.early_stop, table.ask, table.rules)
    ends = circuit.poll_ends[circuit.poll_ends <= len(answers)]
    return NamingRecord(
        labels=settings.words,
        answers=answers,
        beliefs=np.array([answers[end - settings.agents : end, 0] for end in ends.tolist()]),
        rounds=circuit.poll_rounds[: len(ends)].tolist(),
    )


class Table:
    """One game in progress."""

    def __init__(self, settings: NamingSettings, trial: Trial) -> None:
        self.settings = settings
        self.trial = trial
        self.circuit = _circuit(settings, trial, settings.edits)
        self.said: dict[int, Sequence[int]] = {}

    def view(self, node: int) -> NamingView:
        agent, kind, step = place = self.circuit.place(node)
        words, planted = self.settings.words, self.circuit.planted
        order = self.trial.at(place).noise(f"order/{kind}/{agent}/{step}").permutation(len(words))
        heard = (planted[read].labels if read in planted else self.said[read] for read in self.circuit.remembered(node))
        return NamingView(
            template="agent.txt",
            pictures=(),
            question=kind,
            labels=tuple(words[label] for label in order) if self.settings.shuffle else words,
            memory=tuple(tuple(words[label] for label in message) for message in heard if message),
            fields=fields_of(self.settings.bandwidth if kind == "message" else 1),
        )

    async def ask(self, node: int) -> Sequence[int]:
        view, words = self.view(node), self.settings.words
        answer = await self.trial.ask(ROLE, self.circuit.place(node), view, form_of(words, view.fields))
        self.said[node] = [] if answer is None else [words.index(getattr(answer, field)) for field in view.fields]
        return self.said[node]

    def rules(self) -> Rules | None:
        team = {role: agent for role, agent in self.trial.team.items() if isinstance(agent, Chooser)}
        if len(team) < len(self.trial.team):
            return None
        roles = list(team)
        seats = np.full(self.settings.agents, roles.index(ROLE), np.int32)
        for agent, role in self.trial.reseated.items():
            seats[agent] = roles.index(role)
        return Rules([agent.rule for agent in team.values()], seats, team[ROLE].full)


def _circuit(settings: NamingSettings, trial: Trial, edits: Sequence[Edit]) -> Circuit:
    agents, memory = settings.agents, settings.memory
    speakers, listeners = protocols.contacts(trial.stream("schedule"), agents, agents * settings.rounds, None)
    plain = protocols.pairwise(agents, speakers, listeners, memory, settings.probe_every or agents, settings.bandwidth)
    return rewire(plain, edits, memory, settings.label)


def cone(settings: NamingSettings, trial: Trial, edits: Sequence[Edit]) -> Cone:
    before, after = (_circuit(settings, trial, [*settings.edits, *more]) for more in ((), edits))
    return Cone(before, after, {edit.agent for edit in edits if isinstance(edit, Reseat)})


def sample_views(settings: NamingSettings) -> Iterator[NamingView]:
    """Every view of a two-agent, two-round game with these settings."""
    small = settings.model_copy(update={"agents": 2, "rounds": 2, "probe_every": None, "patch": None})
    table = Table(small, Trial(seed=0, draw=0, team={}))
    for node in range(len(table.circuit.agent)):
        yield table.view(node)
        table.said[node] = [0] * settings.bandwidth
