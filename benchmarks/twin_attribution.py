"""The regret of choosing an agent to patch by twin_score, beside choosing by the score S, in fresh games.

    python benchmarks/twin_attribution.py [FOLDER [STAND-IN...]]

Both scores come from `swarmlens.attribute`. The true effects come from the stand-in itself, as `--verify` defines
them. FOLDER is that of twin_population.py.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from twin_population import twin_of
from twin_standins import QUIET, SETTINGS, Game

import swarmlens
from swarmlens.analysis.attribution import agreement
from swarmlens.circuits.cone import Cone
from swarmlens.core.cones import Target
from swarmlens.games.flag.settings import FlagSettings

GAMES, REDRAWS = 100, 300


def true_effects(name: str, game: Game, informative: int) -> list[float]:
    recorded, uniforms = game.play(name, game.uniform(0)), [game.uniform(1 + draw) for draw in range(REDRAWS)]
    effects = []
    for agent in range(game.settings.agents):
        given, patched = np.full(len(game.circuit.agent), -1), game.world.positions.copy()
        given[: len(recorded)], patched[agent] = recorded, informative
        given[Cone(game.circuit, game.circuit, [Target(agent, redrawn=True)]).nodes] = -1
        arms = [
            [game.accuracy(game.play(name, uniform, arm, given)) for uniform in uniforms] for arm in (patched, None)
        ]
        effects.append(float(np.mean(arms[0]) - np.mean(arms[1])))
    return effects


def main(folder: Path) -> None:
    for name in sys.argv[2:] or ("latest-1", "two-thirds-1", "early-1"):
        fitted, found = json.loads(twin_of(name, folder).read_bytes()), []
        with tempfile.TemporaryDirectory() as out:
            twin = Path(out, "twin.json")
            twin.write_text(json.dumps(fitted | {"refits": []}))  # Refits give only the intervals, and take most time.
            options = {
                "model": f"sim:{name}",
                "settings": SETTINGS,
                "seeds": range(GAMES),
                "report": False,
                "workers": 1,
            }
            for trial, seed in swarmlens.run("flag", out=out, **options, **QUIET).trials.select("trial", "seed").rows():
                rows = swarmlens.attribute(out, trial, twin=twin, **QUIET).frame
                effects = true_effects(name, Game(FlagSettings(**SETTINGS), seed), rows["informative_position"][0])
                found.append([agreement(rows[score].to_list(), effects)["regret"] for score in ("score", "twin_score")])
        regrets = np.array(found)
        resampled = regrets[np.random.default_rng(0).integers(GAMES, size=(2_000, GAMES))].mean(axis=1)
        (plain, ours), (low, high) = (
            regrets.mean(axis=0),
            np.quantile(resampled[:, 1] / resampled[:, 0], [0.025, 0.975]),
        )
        print(
            f"{name}: regret {plain:.4f} by S, {ours:.4f} by twin_score; "
            f"ratio {ours / plain:.2f} [{low:.2f}, {high:.2f}]"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
