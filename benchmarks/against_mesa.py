"""Simulated Flag Game decisions per CPU-second through `swarmlens.run`, against a Mesa model of the same rule.

    python benchmarks/against_mesa.py

A decision is one message or one probe. SwarmLens also deals each world, measures each trial and stores every answer.
The Mesa model is handed its world, stores only its polls, and does work only for the countries that it has heard.
"""

import math
import tempfile
from bisect import bisect
from collections import deque
from itertools import accumulate

import mesa
from timing import cpu_seconds

import swarmlens
from swarmlens.core.group import Group
from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.world import deal

ROUNDS, MEMORY = 32, 8
SIZES = {8: 4_000, 128: 1_500, 1_024: 200, 10_000: 20}
"""Agents, and SwarmLens's seeds."""


class Player(mesa.Agent):
    def __init__(self, model: mesa.Model, odds: list[float], social: list[float]) -> None:
        super().__init__(model)
        self.odds, self.memory, self.sums = odds, deque(maxlen=MEMORY), None
        count, presence, unanimity = social
        self.boosts = [math.exp(count * n + presence + unanimity * (n == MEMORY)) for n in range(MEMORY + 1)]

    def hear(self, country: int) -> None:
        self.memory.append(country)
        self.sums = None

    def decide(self) -> int:
        if self.sums is None:
            weights = self.odds.copy()
            for country in set(self.memory):
                weights[country] *= self.boosts[self.memory.count(country)]
            self.sums = list(accumulate(weights))
        return bisect(self.sums, self.random.random() * self.sums[-1])


class FlagGame(mesa.Model):
    def __init__(self, rules: list[tuple[list[float], list[float]]], seed: int) -> None:
        super().__init__(rng=seed)
        self.players = [Player(self, *rule) for rule in rules]
        self.polls = [[player.decide() for player in self.players]]

    def step(self) -> None:
        players, size, random = self.players, len(self.players), self.random.random
        for _ in range(size):
            speaker = int(random() * size)
            players[(speaker + 1 + int(random() * (size - 1))) % size].hear(players[speaker].decide())
        self.polls.append([player.decide() for player in players])


def world(agents: int, seed: int) -> tuple[int, list]:
    settings = FlagSettings(agents=agents)
    dealt, chooser = deal(settings, Group(seed, 0, {})), PRESETS["bounded"].seat(settings, seed)
    rules = [chooser.rule(pool_of(settings.pool).patterns[dealt.truth][at], None) for at in dealt.positions]
    return dealt.truth, [(rule.odds.tolist(), rule.social[:3].tolist()) for rule in rules]


def with_mesa(worlds: list) -> float:
    right = 0.0
    for seed, (truth, rules) in enumerate(worlds):
        model = FlagGame(rules, seed)
        for _ in range(ROUNDS):
            model.step()
        right += model.polls[-1].count(truth) / len(rules)
    return right / len(worlds)


def with_swarmlens(agents: int, seeds: int) -> "swarmlens.Results":
    settings = {"agents": agents, "rounds": ROUNDS, "early_stop": 0}
    with tempfile.TemporaryDirectory() as out:
        return swarmlens.run(
            "flag", settings=settings, seeds=range(seeds), out=out, workers=1, report=False, progress=False
        )


def main() -> None:
    with_swarmlens(10_000, 1)  # Loads the compiled code.
    for agents, seeds in SIZES.items():
        each, fewer = agents * (2 * ROUNDS + 1), max(2, seeds // 10)
        worlds = [world(agents, seed) for seed in range(fewer)]
        theirs, accuracy = cpu_seconds(lambda: with_mesa(worlds), best_of=2)  # noqa: B023
        ours, results = cpu_seconds(lambda: with_swarmlens(agents, seeds), best_of=2)  # noqa: B023
        theirs, ours = each * fewer / theirs / 1e6, each * seeds / ours / 1e6
        ratio, our_accuracy = ours / theirs, results.trials["accuracy"][:fewer].mean()
        print(
            f"{agents:,} agents: {ours:.1f} million decisions a CPU-second; Mesa {theirs:.2f}; ratio {ratio:.1f}"
            f" (accuracy on the same worlds {our_accuracy:.2f} and {accuracy:.2f})"
        )


if __name__ == "__main__":
    main()
