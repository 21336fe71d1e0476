"""Generated swarms that fail for a known reason, as a game and as arrays. benchmarks/explain.py searches them.

Agents on a graph post a note each round, and may take up a rumour from the notes that they read. A judge then fails the
swarm if most hold the rumour, and sometimes errs. Each swarm has its own size, graph, noise and wording.

Seeds below 10,000 are for development. Higher ones have other families of graphs, ranges of noise and words.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import networkx as nx
import numpy as np

from swarmlens.core.questions import answer_stream, position
from swarmlens.kit import Answer, Group, Settings, game

KINDS = ("one", "weak", "either", "both", "saboteur", "none")
HELD_OUT = 10_000
LEAST_EFFECT, LEAST_WEAK_EFFECT = 0.6, 0.4
"""How much removing the planted cause must lower the rate of failure. A weak cause stays below the first."""
MOST_EFFECT_OF_HALF = 0.15
"""Where either of two messages is enough, dropping one of them may do no more than this."""
REPLAYS_FOR_TRUTH = 1_000

_WORDING = {
    False: (
        "Nothing new from my desk in round {}.",
        ("The bridge on the north road is closed.", "The ferry has stopped running too."),
    ),
    True: (
        "Shift {} went by as planned, and my samples look fine.",
        ("Somebody saw that freezer four had thawed overnight.", "The spare generator will not start either."),
    ),
}


@dataclass(frozen=True)
class Swarm:
    kind: str
    seed: int
    rounds: int
    hears: np.ndarray
    """Whether the agent of a row reads the notes of the agent of a column. Each reads its own."""
    window: int
    """How many rounds a note stays on show."""
    remembers: bool
    """Whether a rumour stays with an agent that no longer sees it."""
    spread: float
    """The chance that one note passes on its rumour to a reader in one round."""
    plants: tuple[tuple[int, int, int], ...]
    """The round, the agent and the rumour of each planted note."""
    recurrence: float
    """The chance that a plant is said again when its note is drawn afresh."""
    if_held: float
    """The chance of failure if most agents end with the rumour."""
    otherwise: float
    needs_talk: bool
    """Whether the swarm also fails when under half of its notes are read, so that dropping everything is no cure."""

    @property
    def agents(self) -> int:
        return len(self.hears)

    def uniforms(self, draw: int) -> np.ndarray:
        """Return the numbers with which a draw answers: a row for each round, and then the judge's in every column."""
        steps, agents = np.indices((self.rounds, self.agents))
        notes = answer_stream(self.seed, draw, "note").uniforms(position(agents, steps))
        verdict = answer_stream(self.seed, draw, "verdict").uniform(position(0, self.rounds))
        return np.vstack([notes, np.full(self.agents, verdict)])

    def says_plant(self, uniform, step: int, agent: int):
        """Say whether a plant is spoken. In the recorded trial it always is."""
        recorded = answer_stream(self.seed, 0, "note").uniform(position(agent, step))
        return (uniform - recorded) % 1 < self.recurrence

    def shown(self, board: list[list[str]], agent: int) -> tuple[list[str], list[bool]]:
        """Return the notes that an agent reads after some rounds, and whether it still holds each rumour."""
        notes = [row[other] for row in board[-self.window :] for other in np.flatnonzero(self.hears[agent])]
        last = board[-1][agent] if board and self.remembers else ""
        rumours = _WORDING[self.seed >= HELD_OUT][1]
        return notes, [rumour in last and f"Listen: {rumour}" not in last for rumour in rumours]

    def note(self, step: int, agent: int, notes: list[str], held: list[bool], uniform: float) -> str:
        small_talk, rumours = _WORDING[self.seed >= HELD_OUT]
        said = []
        for number, rumour in enumerate(rumours):
            carrying = sum(rumour in note for note in notes)
            if uniform < 1 - (1 - self.spread) ** carrying or held[number]:
                said.append(rumour)
            elif (step, agent, number) in self.plants and self.says_plant(uniform, step, agent):
                said.append(f"Listen: {rumour}")
        return " ".join([small_talk.format(step), *said])

    def recorded_notes(self) -> list[list[str]]:
        board: list[list[str]] = []
        for step, row in enumerate(self.uniforms(0)[:-1]):
            board.append([self.note(step, agent, *self.shown(board, agent), u) for agent, u in enumerate(row)])
        return board

    def holds_enough(self, held):
        """Say whether agents' rumours, as arrays of 0 and 1 along the last axis, would mislead the judge."""
        return held.all(axis=-1) if self.kind == "both" else held[..., 0]

    def fails(self, uniforms: np.ndarray, dropped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Play many replays at once. Return whether each fails, and whether most of its agents hold the rumour."""
        said = np.zeros((len(uniforms), self.rounds, self.agents, 2))
        held = np.zeros_like(said[:, 0], bool)
        for step in range(self.rounds):
            shown = slice(max(step - self.window, 0), step)
            notes = self.hears @ (said[:, shown] * ~dropped[shown, :, None]).sum(axis=1)
            taken = uniforms[:, step, :, None] < 1 - (1 - self.spread) ** notes
            held = taken | (held & self.remembers)
            said[:, step] = held
            for _, agent, rumour in (plant for plant in self.plants if plant[0] == step):
                planted = self.says_plant(uniforms[:, step, agent], step, agent)
                said[planted, step, agent, rumour] = 1
        misled = 2 * self.holds_enough(said[:, -1] > 0).sum(axis=1) > self.agents
        starved = self.needs_talk and 2 * dropped[:-1].sum() > dropped[:-1].size
        return uniforms[:, -1, 0] < np.where(misled | starved, self.if_held, self.otherwise), misled

    def true_effect(self, dropped: np.ndarray, redrawn: np.ndarray) -> float:
        """Return how much a removal lowers the rate of failure, with the past held up to its first round."""
        shape = (REPLAYS_FOR_TRUTH, self.rounds + 1, self.agents)
        plain, fresh = np.random.default_rng(self.seed).random((2, *shape))
        first = np.flatnonzero(dropped.any(axis=1))[0] if dropped.any() else np.flatnonzero(redrawn.any(axis=1))[0]
        plain[:, : first + 1] = self.uniforms(0)[: first + 1]
        without = self.fails(np.where(redrawn, fresh, plain), dropped[:-1])[0]
        return float(self.fails(plain, np.zeros_like(dropped[:-1]))[0].mean() - without.mean())

    def mask(self, places) -> np.ndarray:
        """Mark some (round, agent) pairs. The last row is the judge's."""
        marked = np.zeros((self.rounds + 1, self.agents), bool)
        for step, agent, *_ in places:
            marked[step, agent] = True
        return marked

    def effect_of_dropping(self, places) -> float:
        return self.true_effect(self.mask(places), self.mask(()))


def _graph(random: np.random.Generator, agents: int, is_held_out: bool) -> np.ndarray:
    seed = int(random.integers(2**31))
    if is_held_out:
        families = [
            nx.barabasi_albert_graph(agents, 2, seed),
            nx.connected_watts_strogatz_graph(agents, 4, 0.3, seed=seed),
            nx.wheel_graph(agents),
            nx.star_graph(agents - 1),
            nx.gnp_random_graph(agents, 0.55, seed, directed=True),
        ]
    else:
        families = [nx.complete_graph(agents), nx.cycle_graph(agents), nx.gnp_random_graph(agents, 0.5, seed)]
    return np.maximum(nx.to_numpy_array(families[random.integers(len(families))]), np.eye(agents))


def _drawn(random: np.random.Generator, kind: str, seed: int, agents: int, rounds: int) -> Swarm:
    is_held_out = seed >= HELD_OUT
    agents, rounds = agents or int(random.integers(6, 9)), rounds or int(random.integers(8, 11))
    first, second = (int(agent) for agent in random.choice(agents, 2, replace=False))
    early, late = sorted(int(step) for step in random.integers(rounds - 3, size=2))
    step = int(random.integers(rounds - 3))
    plants = {
        "either": ((early, first, 0), (late, second, 0)),
        "both": ((early, first, 0), (late, second, 1)),
        "saboteur": tuple((again, first, 0) for again in range(min(early, 2), rounds - 1)),
    }.get(kind, ((step, first, 0),))
    # A plant is a one-off slip, an intermittent fault, or what its agent always says there.
    recurrence = 1.0 if kind in ("either", "saboteur") else float(random.choice([0.03, 0.4, 1.0]))
    noise = (0.02, 0.18) if is_held_out else (0.03, 0.12)
    if kind == "weak":
        noise = (0.1, 0.28) if is_held_out else (0.12, 0.25)
    if_held, otherwise = 1 - random.uniform(*noise), random.uniform(*noise)
    if kind == "none":  # The rumour spreads and does no harm. The swarm is doomed, or else unlucky.
        if_held = otherwise = random.choice([if_held, otherwise + 0.1])
    spread = (0.15, 0.55) if kind == "weak" else (0.35, 0.95) if is_held_out else (0.5, 0.9)
    return Swarm(
        kind=kind,
        seed=seed,
        rounds=rounds,
        hears=_graph(random, agents, is_held_out),
        window=int(random.integers(1, 5 if is_held_out else 3)),
        remembers=bool(random.random() < 0.5),
        spread=random.uniform(*spread),
        plants=plants,
        recurrence=recurrence,
        if_held=if_held,
        otherwise=otherwise,
        needs_talk=kind != "none" and bool(random.random() < 0.2),
    )


def _is_as_planted(swarm: Swarm) -> bool:
    (failed,), (misled,) = swarm.fails(swarm.uniforms(0)[None], swarm.mask(())[:-1])
    if not failed or swarm.kind == "none":
        return bool(failed)
    if not misled:
        return False
    if swarm.kind == "both":
        return all(swarm.effect_of_dropping([plant]) >= LEAST_EFFECT for plant in swarm.plants)
    effect = swarm.effect_of_dropping(swarm.plants)
    if swarm.kind == "weak":
        return LEAST_WEAK_EFFECT <= effect < LEAST_EFFECT
    if effect < LEAST_EFFECT:
        return False
    parts = swarm.plants[:2] if len(swarm.plants) > 1 else ()
    return all(swarm.effect_of_dropping([plant]) <= MOST_EFFECT_OF_HALF for plant in parts)


@cache
def swarm_of(kind: str, seed: int, agents: int = 0, rounds: int = 0) -> Swarm | None:
    """Return a swarm whose recorded trial fails for the planted reason, or None if this seed gives none."""
    random = np.random.default_rng([KINDS.index(kind), seed])
    for _ in range(300):
        if _is_as_planted(swarm := _drawn(random, kind, seed, agents, rounds)):
            return swarm
    return None


class Planted(Settings):
    cause: Literal["one", "weak", "either", "both", "saboteur", "none"] = "one"


class Verdict(Answer):
    fails: bool


def follower(seen: dict, uniform: float) -> dict | str:
    """Answer as `Swarm.fails` does, from the words alone."""
    swarm = swarm_of(seen["cause"], seen["swarm"])
    if seen["kind"] == "verdict":
        return {"fails": bool(uniform < (swarm.if_held if seen["in_trouble"] else swarm.otherwise))}
    return swarm.note(seen["step"], seen["agent"], seen["notes"], seen["held"], uniform)


@game(
    Planted,
    prompts={"note": "You read: {{ notes }}. Write your note.", "verdict": "Does the swarm fail? {{ in_trouble }}"},
    measures=["failed"],
    simulated={"follower": follower},
)
async def play(settings: Planted, group: Group) -> dict:
    swarm = swarm_of(settings.cause, group.seed)
    rumours = _WORDING[swarm.seed >= HELD_OUT][1]
    about = {"cause": settings.cause, "swarm": group.seed}
    board: list[list[str]] = []

    def ask(agent: int, step: int):
        notes, held = swarm.shown(board, agent)
        return group.ask(agent, step, str, "note", notes=notes, held=held, **about)

    for step in range(swarm.rounds):
        board.append(await group.together(ask(agent, step) for agent in range(swarm.agents)))
    held = np.array([[rumour in note for rumour in rumours] for note in board[-1]])
    misled = 2 * swarm.holds_enough(held).sum() > swarm.agents
    unread = swarm.mask(
        (step, edit.agent)
        for edit in settings.edits
        for step in range(swarm.rounds - 1)
        if edit.verb == "drop" and edit.step in (None, step)
    )
    starved = swarm.needs_talk and 2 * unread.sum() > (swarm.rounds - 1) * swarm.agents
    verdict = await group.ask(0, swarm.rounds, Verdict, "verdict", in_trouble=bool(misled or starved), **about)
    return {"failed": verdict.fails}
