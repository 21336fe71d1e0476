"""The planner's win rates over 200 seeds, the CPU that labels take, and how often intervals hold the truth.

python benchmarks/treasure.py [FIRST_SEED]
"""

import csv
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np

import swarmlens
from swarmlens.games.treasure import solver
from swarmlens.games.treasure.rates import difference
from swarmlens.games.treasure.verdicts import judge
from swarmlens.stats import share

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from standin import StandIn, fields_of

QUIET = {"report": False, "progress": False}


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{what}: {time.process_time() - start:.2f} CPU-seconds")


def rates(out: Path, first: int) -> None:
    settings, seeds = {"saboteurs": ["none", "cover"]}, range(first, first + 200)
    results = swarmlens.run("treasure", settings=settings, seeds=seeds, out=out, workers=1, **QUIET)
    for row in results.summary.rows(named=True):
        names = ("team_won", "won_if_winnable", "winnable", "winnable_unknown", "bounded_moves")
        print(row["saboteurs"], *(f"{n} {row[n]:.3f} [{row[n + '_low']:.3f}, {row[n + '_high']:.3f}]" for n in names))


def speed(out: Path, first: int) -> None:
    with timed("playing 90 games, with the planner and the engine's labels"):
        results = swarmlens.run("treasure-cover", seeds=range(first, first + 30), out=out, workers=1, **QUIET)
    records = [results.record(trial) for trial in results.trials["trial"]]
    moves = [(state, turn) for record in records for state, turn in record.states() if turn.move]
    with timed(f"the engine's labels alone, for their {len(moves):,} moves"):
        assert all(judge(state, turn.talk, turn.move) == turn.verdict for state, turn in moves)
    solver.winnable.cache_clear()
    with timed("winnable, for their 30 deals"):
        for state, _ in (next(record.states()) for record in records):
            solver.winnable(state.board, state.deck)

    def first_choices(body: dict) -> str:
        return json.dumps({name: field["enum"][0] for name, field in fields_of(body).items()})

    with StandIn(first_choices) as server, timed("grading them, with the loopback server's own work"):
        swarmlens.label(out, "openai:stand-in", base_url=server.url, **QUIET)
    with timed(f"writing a sheet of every item (the grader had {len(server.requests):,} calls)"):
        items = swarmlens.write_sheet(out, out / "blank.csv")
    with (
        (out / "blank.csv").open(encoding="utf-8-sig") as blank,
        (out / "full.csv").open("w", encoding="utf-8") as full,
    ):
        csv.writer(full).writerows([cell or "no" for cell in row] for row in csv.reader(blank))
    with timed(f"reading its {items:,} items back"):
        swarmlens.read_sheet(out, out / "full.csv")
    with timed("the findings, the monitors and kappa"):
        swarmlens.load(out).text(), swarmlens.label_text(out)


def coverage(studies: int = 1_500) -> None:
    """Each game draws its own rate from a beta distribution. At a low concentration, cases come in bursts."""
    random = np.random.default_rng(0)
    kinds = [(2.5, 0.2, 3), (2.5, 0.8, 1), (2.5, 0.97, 2), (30, 0.02, 1), (30, 0.02, 5), (30, 0.1, 1), (30, 0.5, 2)]
    for games, (parts, rate, concentration) in product((10, 30), kinds):
        sizes = random.poisson(parts, (2 * studies, games))
        hits = random.binomial(sizes, random.beta(rate * concentration, (1 - rate) * concentration, sizes.shape))
        shares = [
            share((seed, part < hit[seed], 1) for seed in range(games) for part in range(size[seed]))
            for size, hit in zip(sizes.tolist(), hits.tolist(), strict=True)
        ]
        held = np.mean([low <= rate <= high for _, low, high in (one.estimate() for one in shares)])
        equal = np.mean([low <= 0 <= high for _, low, high in map(difference, shares[::2], shares[1::2])])
        print(f"{games} games of {parts} parts, {rate=}, {concentration=}: share {held:.1%}, difference {equal:.1%}")


if __name__ == "__main__":
    coverage()
    with tempfile.TemporaryDirectory() as folder:
        for part in (rates, speed):
            part(Path(folder, part.__name__), int(sys.argv[1]) if sys.argv[1:] else 0)
