"""Tables of one condition that are too long for a summary row."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.games.flag.conflict import of_honest
from swarmlens.games.flag.measures import OUTCOMES, outcome, votes
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.kit import Row, Sample

FlagSample = Sample[FlagSettings, FlagRecord]
CONSENSUS_PERCENTS, CAMP_PERCENTS = range(75, 101, 5), range(15, 36, 5)


def shares(record: FlagRecord, country: int | None) -> tuple[list[float], Floats]:
    """The rounds from 0 to the game's end, and the share that held a country at each."""
    held = (record.beliefs == country).mean(axis=1)
    if record.rounds[0] == 0:
        return list(record.rounds), held
    return [0, *record.rounds], np.append((record.first == country).mean(), held)


def trajectory(sample: FlagSample) -> list[Row]:
    """At each poll, the mean share of the truth and of whichever wrong country then leads in each trial."""
    return sample.once(_tables)[0]


def thresholds(sample: FlagSample) -> list[Row]:
    """How the outcomes change with the two thresholds that define them."""
    return sample.once(_tables)[1]


def _tables(sample: FlagSample) -> tuple[list[Row], list[Row]]:
    """Both come from one reading of the records, and from counts, which do not grow with the number of trials."""
    rounds: list[float] = []
    polls: list[Counter[tuple[float, float]]] = []
    ended: defaultdict[int, Counter[tuple[float, float]]] = defaultdict(Counter)
    finals: Counter[tuple[int, int, int, int]] = Counter()
    for _, whole in sample.records():
        record = of_honest(sample.settings, whole)
        played, held = _counts(record)
        second, first = np.sort(held[-1])[-2:].tolist()
        finals[first, second, int(held[-1, record.truth]), record.beliefs.shape[1]] += 1
        voters = np.full(len(held), record.beliefs.shape[1])
        voters[0] = len(record.first)
        truth = held[:, record.truth] / voters
        held[:, record.truth] = 0
        path = list(zip(truth.tolist(), (held.max(axis=1) / voters).tolist(), strict=True))
        rounds = max(rounds, played, key=len)
        polls += [Counter() for _ in range(len(path) - len(polls))]
        for poll, pair in zip(polls, path, strict=False):
            poll[pair] += 1
        ended[len(path)][path[-1]] += 1
    rows, stopped = [], Counter[tuple[float, float]]()
    for number, (time, poll) in enumerate(zip(rounds, polls, strict=True)):
        # A game that stopped early keeps its last poll; dropping it would leave only the undecided games.
        stopped += ended[number]
        pairs = poll + stopped
        truths, rivals = np.repeat(list(pairs), list(pairs.values()), axis=0).T
        shared = stats.mean(truths, 0, 1).columns("truth_share") | stats.mean(rivals, 0, 1).columns("rival_share")
        rows.append({"round": float(time), **shared})
    return rows, list(_by_threshold(finals))


def _counts(record: FlagRecord) -> tuple[list[float], NDArray[np.intp]]:
    """The rounds from 0 to the game's end, and how many held each country at each."""
    polls, slots = len(record.beliefs), len(record.countries) + 1
    # One count serves every poll: each has its own run of slots, of which the first takes the invalid answers.
    held = np.bincount((record.beliefs + 1 + slots * np.arange(polls)[:, None]).ravel(), minlength=polls * slots)
    held = held.reshape(polls, slots)[:, 1:]
    if record.rounds[0] == 0:
        return list(record.rounds), held
    return [0, *record.rounds], np.vstack([votes(record, record.first), held])


def _by_threshold(finals: Counter[tuple[int, int, int, int]]) -> Iterator[Row]:
    for consensus, camp in product(CONSENSUS_PERCENTS, CAMP_PERCENTS):
        results = Counter[str]()
        for (first, second, truth, voters), trials in finals.items():
            results[outcome((first, second), truth, voters, consensus, camp)] += trials
        row: Row = {"consensus_threshold": consensus / 100, "camp_threshold": camp / 100}
        for name in OUTCOMES:
            row |= stats.proportion(results[name] / finals.total(), finals.total()).columns(name)
        yield row


def trial_trajectory(settings: FlagSettings, record: FlagRecord) -> Iterator[Row]:
    for time, share in zip(*shares(of_honest(settings, record), record.truth), strict=True):
        yield {"round": float(time), "truth_share": float(share)}
