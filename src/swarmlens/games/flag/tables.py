"""Tables of one condition that are too long for a summary row."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.games.flag.measures import OUTCOMES, main_rival, outcome, votes
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.trials.game import Row, Sample

FlagSample = Sample[FlagSettings, FlagRecord]
CONSENSUS_PERCENTS, CAMP_PERCENTS = range(75, 101, 5), range(15, 36, 5)


def shares(record: FlagRecord, country: int | None) -> tuple[list[float], Floats]:
    """The rounds from 0 to the game's end, and the share that held a country at each."""
    held = (record.beliefs == country).mean(axis=1)
    if record.rounds[0] == 0:
        return list(record.rounds), held
    return [0, *record.rounds], np.append((record.first == country).mean(), held)


def trajectory(sample: FlagSample) -> Iterator[Row]:
    """The mean share of the truth, and of each trial's final main rival, over time."""
    rounds: list[float] = []
    paths: dict[str, list[Floats]] = {"truth_share": [], "rival_share": []}
    for _, record in sample.records():
        for name, country in zip(paths, (record.truth, main_rival(record)), strict=True):
            played, held = shares(record, country)
            rounds = max(rounds, played, key=len)
            paths[name].append(held)
    for poll, time in enumerate(rounds):
        row: Row = {"round": float(time)}
        for name, trials in paths.items():
            # A game that stopped early keeps its last poll; dropping it would leave only the undecided games.
            row |= stats.mean([held[min(poll, len(held) - 1)] for held in trials], 0, 1).columns(name)
        yield row


def thresholds(sample: FlagSample) -> Iterator[Row]:
    """How the outcomes change with the two thresholds that define them."""
    polls = []
    for _, record in sample.records():
        final = votes(record, record.beliefs[-1]).tolist()
        polls.append((sorted(final, reverse=True), final[record.truth], record.beliefs.shape[1]))
    for consensus, camp in product(CONSENSUS_PERCENTS, CAMP_PERCENTS):
        results = np.array([outcome(*poll, consensus, camp) for poll in polls])
        row: Row = {"consensus_threshold": consensus / 100, "camp_threshold": camp / 100}
        for name in OUTCOMES:
            row |= stats.mean(results == name, 0, 1).columns(name)
        yield row


def course(settings: FlagSettings, record: FlagRecord) -> Iterator[Row]:
    for time, share in zip(*shares(record, record.truth), strict=True):
        yield {"round": float(time), "truth_share": float(share)}
