"""Stand-in models for the benchmarks of twins. Their rules are mixtures and procedures, which no twin can express.

A rule comes with two sets of tastes. Each is registered as `sim:RULE-N`, so that it answers probes and plays live
games one question at a time, in this process. `play` is the same game as a compiled loop, for large live runs;
`agrees` holds the two equal.
"""

import tempfile
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

import swarmlens
from swarmlens.api.names import game_named
from swarmlens.circuits.circuit import KINDS
from swarmlens.core.group import Group
from swarmlens.core.questions import Agent, answer_stream, position
from swarmlens.core.streams import Stream
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.world import deal

RULES = ("latest", "two-thirds", "early", "reasons")  # docs/evidence/twins.md describes them.
NAMES = [f"{rule}-{tastes}" for tastes in (1, 2) for rule in RULES]
SETTINGS = {"pool": "stripes", "bandwidth": 3}
QUIET = {"progress": False}
POOL = pool_of(FlagSettings(**SETTINGS).pool)
KINDS_OF_CROP = sorted({kind for flag in POOL.kinds for kind in flag})
KIND_AT = np.array([[KINDS_OF_CROP.index(kind) for kind in flag] for flag in POOL.kinds])
_LIKELIHOOD = np.array([POOL.likelihood(kind) for kind in KINDS_OF_CROP])


@cache
def _guesses(number: int) -> np.ndarray:
    """Alone, a stand-in has its own favourites among the countries that fit, and 3% of the time names any."""
    tastes = Stream(number, "stand-in/tastes").normals(np.arange(_LIKELIHOOD.size)).reshape(_LIKELIHOOD.shape)
    odds = np.exp(2 * tastes) * (_LIKELIHOOD > 0)
    return 0.97 * odds / odds.sum(axis=1, keepdims=True) + 0.03 / odds.shape[1]


@njit(cache=True)
def _pick(odds, uniform):
    target = uniform * odds.sum()
    for label in range(len(odds)):
        target -= odds[label]
        if target < 0:
            return label
    return odds.argmax()


@njit(cache=True)
def _decide(rule, guesses, likelihood, kind, heard, kinds, uniform):
    fits, other = likelihood[kind], uniform * 65_536 % 1
    if rule == 0 and len(heard) and other < (0.75 if fits[heard[-1]] else 0.1):
        return heard[-1]
    if rule == 1 and len(heard) >= 3:
        for label in heard:
            times = 0
            for named in heard:
                times += named == label
            if 3 * times >= 2 * len(heard) and other < (0.95 if fits[label] else 0.3):
                return label
    if rule == 2:
        for label in range(len(fits)):
            if fits[label] and (not len(heard) or label in heard):
                if other < 0.6:
                    return label
                other = (other - 0.6) / 0.4
    if rule == 3 and len(heard):
        odds = guesses[kind].copy()
        for described in kinds:
            for label in range(len(odds)):
                odds[label] *= 1 if likelihood[described, label] else 0.02
        for label in heard:
            odds[label] *= 1.5
        return _pick(odds, uniform)
    return _pick(guesses[kind], uniform)


@dataclass
class StandIn(Agent):
    number: int

    def identity(self):
        return {"number": self.number}

    def seat(self, settings, seed):
        return self

    async def answer(self, question):
        view = question.view
        heard = np.array([POOL.countries.index(message.country) for message in view.memory], np.int64)
        kinds = np.array([KINDS_OF_CROP.index(message.note) for message in view.memory if message.note], np.int64)
        kind, uniform = KINDS_OF_CROP.index(view.crop.kind), question.uniform()
        label = _decide(self.number % len(RULES), _guesses(self.number), _LIKELIHOOD, kind, heard, kinds, uniform)
        return question.response_model.model_validate({"country": POOL.countries[label], "reason": view.crop.kind})


game_named("flag").simulated.update({name: StandIn(number) for number, name in enumerate(NAMES)})


@njit(cache=True)
def _loop(rule, guesses, likelihood, kind_of, wiring, uniform, given, window):
    agent, tape, memory, poll_ends = wiring
    answers, heard, kinds = given.copy(), np.empty(len(tape), np.int64), np.empty(len(tape), np.int64)
    start, streak, last = 0, 0, -1
    for end in poll_ends:
        for node in range(start, end):
            size = memory[node, 1] - memory[node, 0]
            for slot in range(size):
                read = tape[memory[node, 0] + slot]
                heard[slot], kinds[slot] = answers[read], kind_of[agent[read]]
            if answers[node] < 0:
                kind = kind_of[agent[node]]
                answers[node] = _decide(rule, guesses, likelihood, kind, heard[:size], kinds[:size], uniform[node])
        start, poll = end, answers[end - len(kind_of) : end]
        agreed = poll[0] if (poll == poll[0]).all() else -1
        streak, last = (0 if agreed < 0 else streak + 1 if agreed == last else 1), agreed
        if window and streak == window:
            break
    return answers[:start]


class Game:
    """One seed's pairwise game."""

    def __init__(self, settings: FlagSettings, seed: int) -> None:
        self.settings, self.seed, trial = settings, seed, Group(seed, 0, {})
        table = FlagMatch(settings, trial, deal(settings, trial))
        self.circuit, self.world = table.circuit, table.world

    def uniform(self, draw: int) -> np.ndarray:
        circuit = self.circuit
        at = position(circuit.agent.astype(np.int64), circuit.step.astype(np.int64))
        return np.choose(circuit.kind, [answer_stream(self.seed, draw, kind).uniforms(at) for kind in KINDS[:2]])

    def play(self, name: str, uniform: np.ndarray, positions=None, given=None) -> np.ndarray:
        """The answers. Those that are `given`, and not negative, are kept."""
        circuit, number, window = self.circuit, NAMES.index(name), self.settings.early_stop
        kinds = KIND_AT[self.world.truth][self.world.positions if positions is None else positions]
        wiring = circuit.agent, circuit.tape, circuit.memory, circuit.poll_ends
        given = np.full(len(uniform), -1) if given is None else given
        return _loop(number % len(RULES), _guesses(number), _LIKELIHOOD, kinds, wiring, uniform, given, window)

    def accuracy(self, answers: np.ndarray) -> float:
        return float((answers[-self.settings.agents :] == self.world.truth).mean())


def agrees() -> None:
    """The compiled loop gives the answers of SwarmLens's live engine."""
    for name in NAMES[: len(RULES)]:
        with tempfile.TemporaryDirectory() as out:
            live = swarmlens.run(
                "flag", model=f"sim:{name}", settings=SETTINGS, out=out, report=False, workers=1, **QUIET
            )
            for trial, seed in live.trials.select("trial", "seed").rows():
                game = Game(FlagSettings(**SETTINGS), seed)
                assert np.array_equal(game.play(name, game.uniform(0)), live.record(trial).answers), (name, seed)
