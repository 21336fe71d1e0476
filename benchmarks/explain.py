"""How often `explain` names a planted cause, and what that takes. The swarms are those of planted.py.

python benchmarks/explain.py             100 failures of each kind, on the held-out seeds
python benchmarks/explain.py --develop   the same on the seeds that the search was developed on
python benchmarks/explain.py --sizes     replays against the number of messages
python benchmarks/explain.py --api       the public API on the same swarms as a game, which must agree

With `--words none` the search sees no words, as if agents paraphrased everything. With `--words misleading` it sees
those of a rumour that an innocent agent started.

The product's search and confirmation are handed replays that are computed as arrays. Every answer that a replay draws
afresh counts as a call, here and for the method that it is compared with, although the journal would spare some.
"""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from statistics import fmean, median

import numpy as np
from planted import HELD_OUT, KINDS, Swarm, swarm_of

import swarmlens
from swarmlens.analysis.explain.candidates import Candidates, Removal
from swarmlens.analysis.explain.search import USUAL_MAX_REPLAYS, Finding, Outcome, Search
from swarmlens.core.questions import Place
from swarmlens.core.results.failures import paired_gap
from swarmlens.core.results.samples import Measure
from swarmlens.core.trace import Event

SHARE_OF_EFFECT = 0.75
"""A named cause must have this much of the planted effect, to count as rescuing the run."""
FIRST_REPORTED_SEED = HELD_OUT + 100_000
"""Seeds whose results have prompted a change to the search are no longer held out, so each change needs new ones."""


def notes_of(swarm: Swarm, words: str) -> list[list[str]]:
    """Return the words that the search is shown: the swarm's own, none, or those of a rumour that did not matter."""
    if words == "none":
        return [[""] * swarm.agents] * swarm.rounds
    if words == "misleading":
        innocent = sorted(set(range(swarm.agents)) - {agent for _, agent, _ in swarm.plants})
        random = np.random.default_rng(swarm.seed)
        swarm = replace(swarm, plants=((int(random.integers(swarm.rounds - 3)), int(random.choice(innocent)), 0),))
    return swarm.recorded_notes()


def trace_of(swarm: Swarm, words: str) -> Iterator[Event]:
    notes = notes_of(swarm, words)
    for step, agent in np.ndindex(swarm.rounds, swarm.agents):
        shown = range(max(step - swarm.window, 0), step)
        reads = [row * swarm.agents + other for row in shown for other in np.flatnonzero(swarm.hears[agent]).tolist()]
        yield Event(step * swarm.agents + agent, Place(agent, "note", step), {}, {}, notes[step][agent], reads)
    yield Event(swarm.rounds * swarm.agents, Place(0, "verdict", swarm.rounds), {}, {}, "")


class ArrayReplayer:
    """Plays a swarm with the very numbers that the game would draw."""

    def __init__(self, swarm: Swarm, words: str) -> None:
        self.swarm, self.candidates, self.calls = swarm, Candidates.of(trace_of(swarm, words)), 0
        self._recorded = swarm.uniforms(0)

    def places(self, removal: Removal) -> list[tuple[int, int]]:
        return [(self.candidates.events[item].place.step, int(self.candidates.agents[item])) for item in removal.items]

    def masks(self, removal: Removal) -> tuple[np.ndarray, np.ndarray]:
        """Return what a removal drops, and what it redraws."""
        marked, nothing = self.swarm.mask(self.places(removal)), self.swarm.mask(())
        return (marked, nothing) if removal.way == "drop" else (nothing, marked)

    async def play(self, replays):
        return [{"failed": self._fails(*replay[:3])} for replay in replays]

    def _fails(self, removal: Removal, replicate: int, applied: bool) -> bool:
        swarm, first, draw = self.swarm, self.places(removal)[0][0], 10**7 * replicate
        dropped, redrawn = self.masks(removal) if applied else (swarm.mask(()), swarm.mask(()))
        uniforms = np.vstack([self._recorded[: first + 1], swarm.uniforms(draw)[first + 1 :]])
        if redrawn.any():
            uniforms = np.where(redrawn, swarm.uniforms(draw + 10**12), uniforms)
        self.calls += calls_after(swarm, first) + int(redrawn[first].sum())
        return bool(swarm.fails(uniforms[None], dropped[:-1])[0][0])

    def effect(self, pairs):
        plain, patched = (dict(enumerate(arm)) for arm in zip(*pairs, strict=True))
        return paired_gap(Measure("failed"), patched, (0, 1), plain, (0, 1))


def calls_after(swarm: Swarm, step: int) -> int:
    return (swarm.rounds - 1 - step) * swarm.agents + 1 if step < swarm.rounds else 0


def explained(swarm: Swarm, words: str) -> tuple[Finding, int, ArrayReplayer]:
    replayer = ArrayReplayer(swarm, words)
    search = Search(replayer.candidates, Outcome("failed", {"failed": True}, (0, 1)), replayer, USUAL_MAX_REPLAYS)
    return asyncio.run(search.run()), search.replays, replayer


def judged(swarm: Swarm, words: str) -> dict:
    """Explain a swarm, and compare the answer with what was planted."""
    finding, replays, replayer = explained(swarm, words)
    row = {"replays": replays, "calls": replayer.calls, "verdict": finding.cause, "covers": None}
    # That method is spared the notes of the last round, which nobody reads, and any arm without a drop.
    row["each"] = 10 * swarm.agents * sum(calls_after(swarm, step) for step in range(swarm.rounds - 1))
    if finding.cause == "unresolved":
        return row
    truth = swarm.true_effect(*replayer.masks(finding.removal))
    if finding.cause == "luck":
        truth = 1 - swarm.otherwise if swarm.kind == "none" else None
    row["covers"] = None if truth is None else finding.effect.low <= -truth <= finding.effect.high
    if finding.cause in ("none", "luck"):
        return row | {"verdict": "right" if swarm.kind == "none" else finding.cause}
    planted = {plant[:2] for plant in swarm.plants if swarm.kind != "none"}
    if finding.cause == "agent":
        is_planted = swarm.kind == "saboteur" and finding.removal.agents == (swarm.plants[0][1],)
    else:
        is_planted = set(replayer.places(finding.removal)) <= planted
    whole = swarm.effect_of_dropping(swarm.plants[:1] if swarm.kind == "both" else swarm.plants)
    return row | {"verdict": "right" if is_planted and truth >= SHARE_OF_EFFECT * whole else "wrong"}


def swarms(kind: str, first_seed: int, cases: int, **size: int) -> Iterator[Swarm]:
    return islice(filter(None, (swarm_of(kind, seed, **size) for seed in count(first_seed))), cases)


def accuracy(first_seed: int, cases: int, words: str) -> None:
    print("kind      right  replays  calls  drop each x10  times fewer  covered  other answers")
    everything = []
    for kind in KINDS:
        rows = [judged(swarm, words) | {"kind": kind} for swarm in swarms(kind, first_seed, cases)]
        everything += rows
        replays, calls, each = (fmean(row[name] for row in rows) for name in ("replays", "calls", "each"))
        verdicts = Counter(row["verdict"] for row in rows)
        print(
            f"{kind:9} {verdicts.pop('right', 0) / cases:5.2f} {replays:8.0f} {calls:6.0f} {each:14.0f}"
            f" {each / calls:12.1f} {covered(rows):8.2f}  {dict(verdicts)}",
            flush=True,
        )
    strong = [row for row in everything if row["kind"] != "weak"]
    saving = sum(row["each"] for row in strong) / sum(row["calls"] for row in strong)
    print(f"Without the weak kind, {saving:.1f} times fewer calls. Of all intervals, {covered(everything):.3f} cover.")


def covered(rows: list[dict]) -> float:
    return fmean(row["covers"] for row in rows if row["covers"] is not None)


def sizes(first_seed: int, cases: int, words: str) -> None:
    print("messages  right  median replays  mean replays")
    for agents, rounds in ((6, 9), (10, 11), (17, 16), (25, 21), (40, 26)):
        rows = [judged(swarm, words) for swarm in swarms("one", first_seed, cases, agents=agents, rounds=rounds)]
        right, replays = fmean(row["verdict"] == "right" for row in rows), [row["replays"] for row in rows]
        print(f"{agents * (rounds - 1):8} {right:6.2f} {median(replays):15.0f} {fmean(replays):13.0f}", flush=True)


def through_api(first_seed: int, cases: int, words: str) -> None:
    game, same = Path(__file__).with_name("planted.py"), 0
    for kind in KINDS:
        for swarm in swarms(kind, first_seed, cases):
            with tempfile.TemporaryDirectory() as folder:
                swarmlens.run(game, settings={"cause": kind}, seeds=[swarm.seed], out=folder, progress=False)
                options = {"game": game, "replicates": 8, "max_replays": USUAL_MAX_REPLAYS, "progress": False}
                (row,) = swarmlens.explain(folder, str(swarm.seed), **options).rows
            finding, replays, _ = explained(swarm, words)
            ours = (finding.cause, replays, *(finding.effect or [None] * 3))
            theirs = tuple(row[name] for name in ("cause", "replays", "effect", "effect_low", "effect_high"))
            same += ours == theirs
            print(
                kind, swarm.seed, row["entries"], theirs, "" if ours == theirs else f"DIFFERS from {ours}", flush=True
            )
    print(f"{same} of {cases * len(KINDS)} agree exactly.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--develop", "--sizes", "--api"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--cases", type=int)
    parser.add_argument("--words", choices=("own", "none", "misleading"), default="own")
    given = parser.parse_args()
    run, usual = (sizes, 20) if given.sizes else (through_api, 2) if given.api else (accuracy, 100)
    run(0 if given.develop else FIRST_REPORTED_SEED, given.cases or usual, given.words)
    print(f"{time.process_time():.0f} CPU-seconds.")
