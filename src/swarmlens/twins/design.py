"""Which questions to ask a model: situations cut from a twin's own games, with the rare ones made commoner."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import Indices, Planted
from swarmlens.circuits.twin import Twin
from swarmlens.core.streams import Stream
from swarmlens.runner.condition import Condition
from swarmlens.runner.twinned import TWIN, TwinName
from swarmlens.twins.answers import Post, Seen, Sitting, Subject, labels_of
from swarmlens.twins.playing import PROBE_SEEDS, record_of

_CANDIDATES_A_PROBE = 4
_FEWEST_FROM_A_GAME = 12
_MOST_NODES_PLAYED = 100_000_000
_LURES, _UNANIMOUS = 0.1, 0.05
"""The shares of probes in which one label that was heard, or every one, becomes a random label. Patches do that."""

Notes = Callable[[Post, str | None, int, float], str]
"""The note for a label, from a speaker with some evidence, given a number in [0, 1)."""


class Probe(NamedTuple):
    settings: int
    """Its place among the subject's."""
    seed: int
    node: int
    heard: list[Planted]
    """The words of each node that this one reads."""


def own_notes(seen: Sequence[Seen]) -> Notes:
    """Look up what the model itself wrote for a label: with the same evidence if it ever did, or else with any."""
    bank = defaultdict(list)
    for s in (s for s in seen if s.said.note):
        for key in ((s.post.scope, s.said.labels[0], s.evidence), (s.post.scope, s.said.labels[0])):
            bank[key].append(s.said.note)

    def note(post: Post, evidence: str | None, label: int, uniform: float) -> str:
        notes = bank.get((post.scope, label, evidence)) or bank.get((post.scope, label)) or [""]
        return notes[int(uniform * len(notes))]

    return note


async def design(subject: Subject, twin: Twin | None, notes: Notes, stage: int, size: int) -> list[Probe]:
    """Choose `size` probes. With no twin, they are of agents who have heard nothing."""
    candidates: list[tuple[int, int, int, Seen, list[tuple[tuple[int, ...], str | None]]]] = []
    wanted = _CANDIDATES_A_PROBE * size
    longest = max(settings.most_questions() for settings in subject.settings)
    each = max(_FEWEST_FROM_A_GAME, math.ceil(wanted * longest / _MOST_NODES_PLAYED))
    for game in count():
        if len(candidates) >= wanted and not game % len(subject.settings):
            break
        number, seed = game % len(subject.settings), PROBE_SEEDS + stage * 10**7 + game
        settings, uniform = subject.settings[number], Stream(seed, "twin/nodes").uniforms(np.arange(3 * each))
        sitting, picks = Sitting(subject, settings, seed), uniform[:each]
        if twin is None:
            answers = np.zeros((0, 1), np.int16)
            nodes: Indices = (picks * sitting.circuit.poll_size).astype(int)  # The first nodes are first guesses.
        else:
            team = dict.fromkeys(subject.game.roles(settings), TwinName.of(TWIN, twin))
            answers, _ = subject.twinning.said(await record_of(Condition(subject.game, settings, team), seed))
            nodes = _picked(subject, sitting, len(answers), picks**2)  # A game is decided early.
        for node, lure, label in zip(
            dict.fromkeys(nodes.tolist()), uniform[each::2], uniform[each + 1 :: 2], strict=False
        ):
            reads = sitting.reads(node)
            if twin is None and reads:
                continue
            heard = labels_of(answers, reads)
            if lure < _LURES + _UNANIMOUS and (said := [one for labels in heard for one in labels]):
                changed = [said[int(lure / _LURES * len(said))]] if lure < _LURES else said
                swap = dict.fromkeys(changed, int(label * len(subject.labels)))
                heard = [tuple(swap.get(one, one) for one in labels) for labels in heard]
            spoken = list(zip(heard, map(sitting.evidence, reads), strict=True))
            candidates.append((number, seed, node, sitting.situation(node, heard), spoken))

    probes = []
    for chosen in _spread_out([candidate[3] for candidate in candidates], Stream(stage, "twin/chosen"), size):
        number, seed, node, seen, spoken = candidates[chosen]
        uniforms = Stream(seed, f"twin/notes/{node}").uniforms(np.arange(len(spoken))).tolist()
        words = [
            Planted(labels, notes(seen.post, evidence, labels[0], uniform) if labels else "")
            for (labels, evidence), uniform in zip(spoken, uniforms, strict=True)
        ]
        probes.append(Probe(number, seed, node, words))
    return probes


def _picked(subject: Subject, sitting: Sitting, played: int, picks: Floats) -> Indices:
    """Pick a node for each number in [0, 1). A manager is one among many agents, but needs as many probes."""
    agent = sitting.circuit.agent[:played]
    sees = np.array([subject.twinning.has_evidence(sitting.board.role(n)) for n in range(agent.max() + 1)])[agent]
    groups = [nodes for nodes in (np.flatnonzero(sees), np.flatnonzero(~sees)) if len(nodes)]
    return np.concatenate([nodes[(picks[n :: len(groups)] * len(nodes)).astype(int)] for n, nodes in enumerate(groups)])


def _spread_out(situations: Sequence[Seen], stream: Stream, size: int) -> list[int]:
    """Sample evenly across seats, and halfway between evenly and naturally across evidence and shapes of memory.

    It looks only at what the model would be shown, so it biases no weight.
    """
    shapes = [(s.post, tuple(sorted(Counter(s.heard).values())[-2:])) for s in situations]
    of_shape, of_kind = Counter(shapes), Counter(s.evidence for s in situations)
    weights = (
        np.array([of_shape[shape] * of_kind[s.evidence] for s, shape in zip(situations, shapes, strict=True)]) ** -0.5
    )
    numbers: dict[Post, int] = {}
    post = np.array([numbers.setdefault(s.post, len(numbers)) for s in situations])
    waits = -np.log1p(-stream.uniforms(np.arange(len(post)))) / weights
    turn = np.empty(len(post), int)
    for members in (np.flatnonzero(post == number) for number in numbers.values()):
        turn[members[np.argsort(waits[members], kind="stable")]] = np.arange(len(members))
    return sorted(np.argsort(turn, kind="stable")[:size].tolist())
