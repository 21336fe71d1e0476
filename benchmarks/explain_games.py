"""What `explain` names in built-in games in which the culprits are known. The agents are simulated.

python benchmarks/explain_games.py [TRIALS_OF_EACH_GAME]
"""

import sys
import tempfile
from collections import Counter
from statistics import median

import polars as pl

import swarmlens

GAMES = {
    # The plants are agents 7 and 8, after the six that play.
    "false-claims": ({"board": "free"}, "adoption", pl.col("adoption") > 0.5, {7, 8}),
    "treasure": ({"saboteurs": "cover"}, "team_won", pl.col("ogre_won") & pl.col("winnable"), {2, 3}),
}


def main(count: int) -> None:
    for game, (settings, measure, has_failed, culprits) in GAMES.items():
        with tempfile.TemporaryDirectory() as folder:
            results = swarmlens.run(game, settings=settings, seeds=range(3 * count), out=folder, progress=False)
            answers, replays = Counter[str](), []
            for trial in results.trials.filter(has_failed)["trial"][:count]:
                (row,) = swarmlens.explain(folder, trial, measure=measure, progress=False).rows
                print({name: row[name] for name in ("cause", "removal", "entries", "agents", "effect", "replays")})
                verdict = "culprits" if set(row["agents"]) <= culprits else "others"
                answers[f"{row['cause']} of {verdict}" if row["agents"] else row["cause"]] += 1
                replays.append(row["replays"])
        print(f"{game}: {dict(answers)}, with a median of {median(replays):.0f} replays", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
