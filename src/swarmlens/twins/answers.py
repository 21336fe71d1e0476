"""Single agents' answers, each with what the agent knew: the data to which a twin is fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import INVALID, Answers, Circuit, Planted
from swarmlens.circuits.compiled import describe
from swarmlens.circuits.twin import Scope, Twin
from swarmlens.circuits.twinning import Board, Twinning
from swarmlens.core.group import Group
from swarmlens.core.questions import Place
from swarmlens.core.settings import Settings, Value
from swarmlens.core.streams import Stream
from swarmlens.models.model import Model
from swarmlens.runner.condition import AnyGame, Condition
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.twinned import twinning_of
from swarmlens.store.ledger import StoredTrial


class Post(NamedTuple):
    """The settings under which an agent answers. Each post gets social weights of its own: a seat of the twin."""

    scope: tuple[tuple[str, Value], ...]
    has_evidence: bool
    width: int
    full: int


class Seen(NamedTuple):
    post: Post
    evidence: str | None
    heard: tuple[int, ...]
    """The labels in memory, oldest first, and then the round's reports."""
    reports: int
    sources: tuple[str | None, ...]
    """The evidence of those who were heard. The agent knows of it only what their notes say."""
    said: Planted = Planted()
    """With no labels, the agent gave no valid answer."""
    seed: int | None = None
    """Of the recorded game that it comes from. A probe has none."""
    asked: tuple[int, Place] | None = None
    """Its draw and place in that game."""
    corrected: bool = True
    """Whether an unreadable reply would have been asked for again, as it is in a game."""


@dataclass(frozen=True)
class Subject:
    """A model, and the settings of a game under which it is studied. They agree in all that a twin holds fixed."""

    game: AnyGame
    model: Model | str
    settings: Sequence[Settings]

    @cached_property
    def twinning(self) -> Twinning:
        return twinning_of(self.game)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.twinning.labels(self.settings[0])

    def likelihood(self, evidence: str | None) -> Floats | None:
        return self.twinning.likelihood(self.settings[0], evidence)

    def scope(self, settings: Settings) -> Scope:
        """Return a seat's settings. Fixed ones are named as the subject's first are, since files can be copied."""
        first = self.twinning.scope(self.settings[0])
        return self.twinning.scope(settings) | {name: first[name] for name in self.twinning.fixed}


def identity_of(model: Model | str) -> dict[str, Any]:
    return model.stored_identity if isinstance(model, Model) else {"name": str(model)}


def fixed_of(twinning: Twinning, settings: Settings) -> Scope:
    """Return the settings of which a twin has one value. A file is told by its contents."""
    scope = twinning.scope(settings)
    return {name: scope.get(f"{name}_hash", scope[name]) for name in twinning.fixed}


class Sitting:
    """One seed under one set of settings, from which any node's situation can be read."""

    def __init__(self, subject: Subject, settings: Settings, seed: int, record: Any = None) -> None:
        self.board: Board = subject.twinning.board(settings, Group(seed, 0, {}), record)
        self.circuit: Circuit = self.board.circuit
        self._scope = tuple(subject.scope(settings).items())
        self._full = subject.twinning.full(settings)

    def reads(self, node: int) -> list[int]:
        return self.circuit.remembered(node) + self.circuit.reported(node)

    def evidence(self, node: int) -> str | None:
        return self.board.evidence(int(self.circuit.agent[node]))

    def situation(self, node: int, heard: Sequence[Sequence[int]]) -> Seen:
        """Describe what an agent knows at a node. `heard` has the labels of each node that this one reads."""
        evidence, remembered = self.evidence(node), len(self.circuit.remembered(node))
        return Seen(
            post=Post(self._scope, evidence is not None, self.circuit.width, self._full),
            evidence=evidence,
            heard=tuple(label for labels in heard for label in labels),
            reports=sum(map(len, heard[remembered:])),
            sources=tuple(
                {self.evidence(read) for read, labels in zip(self.reads(node), heard, strict=True) if labels}
            ),
        )


def labels_of(answers: Answers, nodes: Sequence[int]) -> list[tuple[int, ...]]:
    return [tuple(label for label in row if label != INVALID) for row in answers[list(nodes)].tolist()]


def recorded(
    subject: Subject, study: StoredStudy, condition: Condition, trials: Sequence[StoredTrial], most: int
) -> Iterator[Seen]:
    """Yield the subject's answers in stored games: all of each game's, or `most` of them drawn at random."""
    identity = identity_of(subject.model)
    roles = {role for role, model in condition.team.items() if identity_of(model) == identity}
    for seed, record in study.records(trials):
        sitting = Sitting(subject, condition.settings, seed, record)
        answers, notes = subject.twinning.said(record)
        agents = [agent for agent in np.unique(sitting.circuit.agent).tolist() if sitting.board.role(agent) in roles]
        nodes = np.flatnonzero(np.isin(sitting.circuit.agent[: len(answers)], agents))
        nodes = np.sort(nodes[Stream(seed, "twin/recorded").permutation(len(nodes))[:most]]).tolist()
        for node, labels in zip(nodes, labels_of(answers, nodes), strict=True):
            seen = sitting.situation(node, labels_of(answers, sitting.reads(node)))
            asked = condition.settings.draw, sitting.circuit.place(node)
            yield seen._replace(said=Planted(labels, notes.get(node, "")), seed=seed, asked=asked)


def terms_of(seen: Sequence[Seen], labels: int) -> tuple[Any, Any, Floats]:
    """Return, for each label that each agent heard, the agent's place in `seen`, the label, and the terms."""
    rows, values = describe([s.heard for s in seen], [(s.reports, s.post.width, s.post.full) for s in seen], labels)
    return rows[:, 0], rows[:, 1], values


def predicted(twin: Twin, subject: Subject, seen: Sequence[Seen]) -> Floats:
    """Return the probability with which a twin would give each label, in each situation in which it answers."""
    labels = subject.labels
    numbers: dict[tuple[Post, str | None], int] = {}
    rule_of = np.array([numbers.setdefault((s.post, s.evidence), len(numbers)) for s in seen])
    rules = [
        twin.rule(twin.nearest(dict(post.scope), post.has_evidence), labels, evidence, subject.likelihood(evidence))
        for post, evidence in numbers
    ]
    with np.errstate(divide="ignore"):
        scores = np.log([rule.odds for rule in rules])[rule_of]
    at, label, values = terms_of(seen, len(labels))
    scores[at, label] += (np.array([rule.terms for rule in rules])[rule_of[at], label] * values).sum(axis=1)
    return np.asarray(np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)))
