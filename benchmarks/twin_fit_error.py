"""How often a twin study's intervals hold the live model's mean, and how wide the fit makes them.

    python benchmarks/twin_fit_error.py [FOLDER]

Each stand-in is fitted many times. The studies are large, so that the fit's uncertainty is most of the whole.
FOLDER keeps the twins, so that a second run need not fit them again.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from twin_standins import KIND_AT, KINDS_OF_CROP, POOL, QUIET, SETTINGS, Game

import swarmlens
from swarmlens import stats
from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import MESSAGE, Circuit
from swarmlens.circuits.compiled import run_compiled
from swarmlens.circuits.twin import Twin, read_twin
from swarmlens.core.group import Group
from swarmlens.core.results.refits import REFITS, Part, refits_of, widened
from swarmlens.games.flag.settings import FlagSettings

MEASURES = ("initial_accuracy", "accuracy", "correct_consensus")
MODELS = [f"{rule}-{tastes}" for tastes in (1, 2) for rule in ("latest", "two-thirds", "early")]
FITS = {100: 16, 300: 16, 1_000: 25, 3_000: 10, 10_000: 3, 30_000: 1}
"""For each number of calls, how many twins are fitted to each stand-in."""
WORLDS = 40_000
FULL_GAMES = FlagSettings(**SETTINGS, early_stop=0)


def measures(first_poll: np.ndarray, last_poll: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Return MEASURES for each game."""
    initial, final = ((poll == truths[:, None]).mean(axis=1) for poll in (first_poll, last_poll))
    return np.column_stack([initial, final, final >= 0.85])


class Worlds:
    """The population of seeds. For speed, the compiled engine plays many of them as one circuit of separate swarms."""

    def __init__(self) -> None:
        self.games = [Game(FULL_GAMES, seed) for seed in range(10**6, 10**6 + WORLDS)]
        self.truths = np.array([game.world.truth for game in self.games])
        self.kinds = np.array([KIND_AT[game.world.truth][game.world.positions] for game in self.games], np.int32)
        circuits, agents = [game.circuit for game in self.games], FULL_GAMES.agents
        # Nobody hears a poll, so only the first and the last are played.
        self.kept = circuits[0].kind == MESSAGE
        self.kept[:agents] = self.kept[-agents:] = True
        self.agent = np.array([circuit.agent[self.kept] for circuit in circuits])
        self.memory = np.array([circuit.memory[self.kept] for circuit in circuits])
        self.tape = (self.kept.cumsum() - 1)[[circuit.tape for circuit in circuits]]

    def live(self, model: str) -> np.ndarray:
        """Return the stand-in's true mean of each measure, from four games in each world."""
        means, agents = [], FULL_GAMES.agents
        for uniform in np.random.default_rng(0).spawn(4):
            answers = np.array([game.play(model, uniform.random(len(self.kept))) for game in self.games])
            means.append(measures(answers[:, :agents], answers[:, -agents:], self.truths).mean(axis=0))
        return np.mean(means, axis=0)

    def play(self, twin: Twin, worlds: np.ndarray, seeds: np.ndarray, draw: int) -> np.ndarray:
        """Return a twin's measures in some worlds. A seed and a draw fix the luck of a game."""
        first, agents, nodes = self.games[0].circuit, FULL_GAMES.agents, int(self.kept.sum())
        place, total = np.arange(len(worlds))[:, None], len(worlds) * nodes
        circuit = Circuit(
            agent=(self.agent[worlds] + agents * seeds[:, None]).astype(np.int32).ravel(),
            kind=np.tile(first.kind[self.kept], len(worlds)),
            kinds=first.kinds,
            step=np.tile(first.step[self.kept], len(worlds)),
            listener=np.empty(0, np.int32),
            tape=(self.tape[worlds] + nodes * place).astype(np.int32).ravel(),
            memory=(self.memory[worlds] + self.tape.shape[1] * place[:, None]).astype(np.int32).reshape(-1, 2),
            reports=np.zeros((total, 2), np.int32),
            poll_ends=np.array([total]),
            poll_size=agents,
            poll_rounds=np.zeros(1),
            judges=agents,
        )
        rules = [twin.rule(0, POOL.countries, kind, POOL.likelihood(kind)) for kind in KINDS_OF_CROP]
        rule_of = np.zeros((seeds.max() + 1, agents), np.int32)
        rule_of[seeds] = self.kinds[worlds]
        answers = run_compiled(circuit, 0, Rules(rules, rule_of.ravel(), FULL_GAMES.memory), Group(draw, 0, {}))
        by_game = answers.reshape(-1, nodes)
        return measures(by_game[:, :agents], by_game[:, -agents:], self.truths[worlds])

    def study(self, twin: Twin, size: int, draw: int) -> np.ndarray:
        """Return the measures by player, seed and measure: each refit's, NaN where it sits out, and last the twin's."""
        worlds, seeds = np.random.default_rng(draw).integers(WORLDS, size=size), np.arange(size)
        plays = np.zeros((REFITS + 1, size), bool)
        plays[-1] = True
        for seed in range(size):
            plays[refits_of(seed, len(self.kept)), seed] = True
        results = np.full((REFITS + 1, size, len(MEASURES)), np.nan)
        for result, own, player in zip(results, plays, [*twin.refits, twin], strict=True):
            result[own] = self.play(player, worlds[own], seeds[own], draw)
        return results


def intervals(results: np.ndarray, calls: int) -> np.ndarray:
    """Return a study's estimates by measure: as reported, with the refits' spread alone, and with no fit's part."""

    def row_of(games: np.ndarray) -> list[dict]:
        estimates = (stats.mean(values, 0, 1).columns(name) for name, values in zip(MEASURES, games.T, strict=True))
        return [{column: value for columns in estimates for column, value in columns.items()}]

    def again(part: Part) -> list[dict]:
        games = results[part.refit, part.parity :: 2]
        return row_of(games[~np.isnan(games[:, 0])])

    plain, spans = row_of(results[-1]), dict.fromkeys(MEASURES, (0, 1))
    rows = [*widened(plain, again, [calls], spans), *widened(plain, again, [], spans), *plain]
    return np.array([stats.from_columns(rows, name) for name in MEASURES])


def twin_of(model: str, calls: int, fit: int, folder: Path) -> Twin:
    if not (file := folder / f"{model}_{calls}_{fit}.json").exists():
        settings = SETTINGS | {"draw": fit}
        with tempfile.TemporaryDirectory() as probes:
            swarmlens.fit_twin(model=f"sim:{model}", settings=settings, calls=calls, out=file, journal=probes, **QUIET)
    return read_twin(file)


def show(calls: int, found: dict[str, list[np.ndarray]], truths: dict[str, np.ndarray]) -> None:
    """Print the coverage and half-width of each kind of interval, for each measure."""
    mean, low, high = np.moveaxis(list(found.values()), 3, 0)  # Each by stand-in, fit, measure and kind.
    truth = np.array([truths[model] for model in found])[:, None, :, None]
    held, half = (low <= truth) & (truth <= high), (high - low).mean(axis=(0, 1)) / 2
    print(f"{calls:,} calls, {held[..., 0, 0].size} fits; as reported, with the refits' spread alone, with neither:")
    for number, name in enumerate(MEASURES):
        own, bias = held[:, :, number], abs((mean - truth)[:, :, number, 0].mean(axis=1)).max()
        print(
            f"  {name:<18} coverage {own.mean(axis=(0, 1)).round(3)}, half-width {half[number].round(3)}; "
            f"worst stand-in {own[..., 0].sum(axis=1).min()} of {own.shape[1]}; largest bias {bias:.3f}"
        )


def main(folder: Path) -> None:
    worlds = Worlds()
    truths = {model: worlds.live(model) for model in MODELS}
    for calls, fits in FITS.items():
        found, size = {model: [] for model in MODELS}, min(1_000 + 2 * calls, 10_000)
        for (number, model), fit in product(enumerate(MODELS), range(fits)):
            results = worlds.study(twin_of(model, calls, fit, folder), size, draw=3 * fit + number % 3)
            found[model].append(intervals(results, calls))
        show(calls, found, truths)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
