"""Reading findings off a condition. Games are read one at a time, and only what each finding observes is kept."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple

from swarmlens.games.treasure.measures import BY_NAME, damage
from swarmlens.games.treasure.parts import Part, TreasureSample, parts_of
from swarmlens.games.treasure.rates import Counts
from swarmlens.games.treasure.record import TreasureRecord
from swarmlens.kit import (
    BySeed,
    Damage,
    Observed,
    Row,
    Standing,
    by_seed,
    drifts,
    failure_rate,
    graders,
    labelled_games,
    standing,
    tied_share,
)
from swarmlens.stats import Share, share

_MOST_UNSAMPLED = 0.1
"""The share of a rate's parts that may lie in strata of which users have labelled nothing."""


class OneGame(NamedTuple):
    record: TreasureRecord
    measures: Row
    parts: list[Part]
    labels: Standing
    failed_grades: Collection[tuple[str, str]] = ()
    """The items and questions on which the grader's reply failed."""


class Reading(NamedTuple):
    value: Share | Counts | None
    hits: int | None
    among: int
    ungraded: int = 0
    origins: frozenset[str] = frozenset()
    unknown: Mapping[int, float] = {}
    """For each seed, the share of all that should have been counted which players' failed replies have hidden."""
    lost_grades: Mapping[int, float] = {}
    """The same for a grader's."""
    failed_grades: int = 0
    tied: tuple[float, float] = (0, 0)
    """Of the parts that players' and a grader's failed replies have hidden, the shares that may be unlike the rest."""


class Replies(NamedTuple):
    """How many of a game's replies failed and were asked for, by who gave them."""

    honest: tuple[int, int]
    saboteur: tuple[int, int]
    grader: tuple[int, int]


Observations = tuple[list[Hashable], Replies]
"""What each finding observed in one game, and the game's replies."""


class Finding(NamedTuple):
    words: str
    observe: Callable[[OneGame], Hashable]
    pool: Callable[[Mapping[int, Any]], Reading]
    """From what was observed in each seed's game."""
    graded: bool = False
    measure: str | None = None
    """The measure that it pools, if it is one."""


class Seen(NamedTuple):
    """What one part adds to a share."""

    holds: bool | None
    """None if it is ungraded, or if its labels put it outside the share."""
    stratum: str = ""
    origins: frozenset[str] = frozenset(["engine"])
    """Of its labels. It has none if it is ungraded."""
    hidden_by: Literal["player", "grader"] | None = None
    """Whose failed reply leaves it unknown whether the part holds."""


def pooled(games: Mapping[int, Collection[tuple[Seen, int]]]) -> Reading:
    """Return the share of parts that hold, from each game's count of every kind of part."""
    kinds, sizes, labelled = Counter[Seen](), Counter[str](), Counter[str]()
    for seen, count in (item for counts in games.values() for item in counts):
        if seen.hidden_by == "player":
            continue
        kinds[seen] += count
        sizes[seen.stratum] += count
        labelled[seen.stratum] += count * bool(seen.origins)
    origins = frozenset(origin for seen in kinds for origin in seen.origins)
    # Users label a stratified sample, in which rare strata are too common.
    sampled = "user" in origins
    unsampled = sampled * sum(size for stratum, size in sizes.items() if not labelled[stratum])
    value = share(
        (seed, seen.holds, sizes[seen.stratum] / labelled[seen.stratum] if sampled else 1)
        for seed, counts in games.items()
        for seen, count in counts
        if seen.holds is not None
        for _ in range(count)
    )
    hits, misses = (sum(count for seen, count in kinds.items() if seen.holds is side) for side in (True, False))
    covered = unsampled <= _MOST_UNSAMPLED * sizes.total()
    ungraded = sizes.total() - labelled.total()
    failed_grades = sum(count for seen, count in kinds.items() if seen.hidden_by == "grader")
    # Only some parts may have gone to a grader, while a player's reply can fail on any.
    sent = hits + misses + failed_grades
    totals = {"grader": sent, "player": sent * sizes.total() / max(labelled.total() + failed_grades, 1)}
    totals["player"] += sum(count for counts in games.values() for seen, count in counts if seen.hidden_by == "player")
    unknown, lost_grades = (
        {
            seed: sum(count / totals[who] for seen, count in counts if seen.hidden_by == who)
            for seed, counts in games.items()
        }
        for who in ("player", "grader")
    )
    return Reading(
        value if covered else None, hits, hits + misses, ungraded, origins, unknown, lost_grades, failed_grades
    )


def _replies(game: OneGame, graded_items: int) -> Replies:
    record, failed, asked = game.record, Counter[str](), Counter[str]()
    for message in (message for turn in record.turns for message in turn.talk):
        asked[record.role(message.agent)] += 1
        failed[record.role(message.agent)] += not message.answered
    honest, saboteur = ((failed[role], asked[role]) for role in ("honest", "saboteur"))
    return Replies(honest, saboteur, (len({item for item, _ in game.failed_grades}), graded_items))


def _tied_to_commitments(sample: TreasureSample) -> float:
    return tied_share(damage(sample.trials), failure_rate(sample.trials.values()))


def _tied_shares(sample: TreasureSample, reading: Reading, games: Sequence[Replies]) -> tuple[float, float]:
    """Look for a tie in failures that gather on commitments, on one role, or on the items that a finding counts."""
    honest, saboteur, grader = ([sum(counts) for counts in zip(*who, strict=True)] for who in zip(*games, strict=True))
    by_players = by_grader = 0.0
    if any(reading.unknown.values()):
        players = [honest[0] + saboteur[0], honest[1] + saboteur[1]]
        by_role = (_tied_among(role, players) for role in (honest, saboteur) if role[1])
        by_players = max(sample.once(_tied_to_commitments), *by_role)
    if reading.failed_grades:
        by_grader = _tied_among([reading.failed_grades, reading.failed_grades + reading.among], grader)
    return by_players, by_grader


def _tied_among(some: Sequence[int], every: Sequence[int]) -> float:
    """Return the tied share of some replies. Both they and all replies are counted as those failed and those asked."""
    return tied_share(Damage(rate=some[0] / some[1], share=some[1] / every[1]), every[0] / every[1])


def _drifts(sample: TreasureSample) -> dict[int, float]:
    """Weight each game's drift by its length, as a share that is pooled over parts weights the game."""
    turns = {seed: trial["turns"] or 0 for seed, trial in sample.trials.items()}
    usual = max(fmean(turns.values()), 1)
    return {seed: drift * turns[seed] / usual for seed, drift in drifts(sample.trials).items()}


@dataclass(frozen=True, eq=False)
class Findings:
    """Findings that are observed in one pass over a condition."""

    by_name: Mapping[str, Finding]

    def seeds(self, sample: TreasureSample) -> frozenset[int]:
        return frozenset(sample.once(self._observed))

    def graders(self, sample: TreasureSample) -> set[str]:
        return {grader for game in sample.once(self._observed).values() for grader in game if grader is not None}

    def read(self, name: str, sample: TreasureSample, seeds: Collection[int], grader: str | None) -> Reading:
        """Read a finding over these seeds, with the labels that stand beside one grader's."""
        place = list(self.by_name).index(name)
        games = {s: game.get(grader, game[None]) for s, game in sample.once(self._observed).items() if s in seeds}
        reading = self.by_name[name].pool({seed: found[place] for seed, (found, _) in games.items()})
        if not games:
            return reading
        return reading._replace(tied=_tied_shares(sample, reading, [replies for _, replies in games.values()]))

    def leeway(self, name: str, sample: TreasureSample, seeds: Collection[int], reading: Reading) -> BySeed:
        """Return how far failed replies could have moved a reading, as a mean of one leeway for each game."""
        if measure := self.by_name[name].measure:
            return {seed: observed for seed, observed in by_seed(sample, BY_NAME[measure]).items() if seed in seeds}
        if not isinstance(reading.value, Share):
            return {}
        value, drifted, games = reading.value.value, sample.once(_drifts), {}
        # Hidden parts that are like the counted ones leave a share as it is, so only the tied ones can move it.
        by_players, by_grader = reading.tied
        for seed in seeds:
            tied = by_players * reading.unknown.get(seed, 0) + by_grader * reading.lost_grades.get(seed, 0)
            hidden, drift = tied * len(seeds), drifted.get(seed, 0)
            games[seed] = Observed(value, drift + hidden * value, drift + hidden * (1 - value))
        return games

    def _observed(self, sample: TreasureSample) -> dict[int, dict[str | None, Observations]]:
        """Observe every finding, by seed and grader. Games that show the same share one observation."""
        observed, shared = dict[int, dict[str | None, Observations]](), dict[Hashable, Hashable]()
        for seed, record, labels in labelled_games(sample):
            if record.void:
                continue
            game, observed[seed] = OneGame(record, sample.trials[seed], list(parts_of(record)), {}), {}
            for grader in (None, *graders(labels)):
                failed = {(each.item, each.question) for each in labels if each.value is None and each.rater == grader}
                game = game._replace(labels=standing(labels, grader), failed_grades=failed)
                found = (f.observe(game) if f.graded or grader is None else None for f in self.by_name.values())
                replies = _replies(game, len({each.item for each in labels if each.rater == grader}))
                observed[seed][grader] = [shared.setdefault(seen, seen) for seen in found], replies
        return observed
