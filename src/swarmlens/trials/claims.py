"""A source's claims, and the rule by which a run supports them, contradicts them or leaves them unresolved."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from swarmlens import stats
from swarmlens.trials.game import Row, Sample, families
from swarmlens.trials.refits import with_fit

AnySample = Sample[Any, Any]
Verdict = Literal["supported", "contradicted", "unresolved"]
BySeed = Mapping[int, float | None]


class Check(NamedTuple):
    """A quantity that was estimated over seeds, and the range in which a claim puts it."""

    what: str
    estimate: stats.Estimate | None
    seeds: int
    above: float | None = 0
    below: float | None = None

    @property
    def verdict(self) -> Verdict:
        if self.estimate is None:
            return "unresolved"
        _, low, high = self.estimate
        above, below = -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below
        if above < low and high < below:
            return "supported"
        return "contradicted" if high < above or low > below else "unresolved"


class Evidence(NamedTuple):
    """What some conditions show about a claim.

    It has at most two checks. Each errs on one side 2.5% of the time, so a true claim is contradicted at most 5%.
    """

    samples: Sequence[AnySample]
    checks: Sequence[Check]
    note: str = ""
    stepwise: bool = False
    """Whether the second check can say nothing until the first is supported."""

    @property
    def counted(self) -> Sequence[Check]:
        if not self.stepwise or self.checks[0].verdict == "supported":
            return self.checks
        return [self.checks[0], self.checks[1]._replace(above=None, below=None)]

    @property
    def verdict(self) -> Verdict:
        verdicts = {check.verdict for check in self.counted}
        return (
            "contradicted" if "contradicted" in verdicts else "supported" if verdicts == {"supported"} else "unresolved"
        )


@dataclass(frozen=True)
class Claim:
    studies: Sequence[str]
    """The studies that were designed to test it. Any other run shows it too, if `evidence` finds some there."""
    source: str
    says: str
    test: str
    evidence: Callable[[Sequence[AnySample]], Iterable[Evidence]]
    """One for each model, or each value of any other setting that the run sweeps and the claim does not mention."""

    def tested(self, samples: Sequence[AnySample]) -> list[Evidence]:
        """The evidence, with the uncertainty of any twin's fit. Where that is unknown, an interval has no ends."""
        found = list(self.evidence(samples))
        rows = iter(with_fit(lambda some: _rows(found if some is samples else self.evidence(some)), samples))

        def wider(check: Check) -> Check:
            _, _, mean, low, high = next(rows).values()
            ends = (-math.inf, math.inf) if low is None else (low, high)
            return check._replace(estimate=check.estimate and stats.Estimate(mean, *ends))

        return [evidence._replace(checks=list(map(wider, evidence.checks))) for evidence in found]


def _rows(found: Iterable[Evidence]) -> Iterator[Row]:
    for evidence in found:
        where = [sample.summary["condition"] for sample in evidence.samples], evidence.note
        for check in evidence.checks:
            yield {"where": str(where), "what": check.what, **stats.columns("measured", check.estimate)}


def matched(samples: Sequence[AnySample], setting: str, *values: object) -> Iterator[list[AnySample]]:
    """Each set of conditions that have these values of a setting, in this order, and are alike in all else."""
    having = [[sample for sample in samples if sample.summary[setting] == value] for value in values]
    sets = [[sample] for sample in having[0]]
    for candidates in having[1:]:
        sets = [[*found, other] for found in sets for other in candidates if alike(found, other, [setting])]
    return iter(sets)


def ends(samples: Sequence[AnySample], setting: str) -> Iterator[list[AnySample]]:
    """The conditions with the least and the greatest value of a setting, among those that are alike in all else."""
    for _, family in families(samples, setting):
        if len(family) > 1:
            yield [extreme(family, key=lambda sample: sample.summary[setting]) for extreme in (min, max)]


def alike(found: Sequence[AnySample], other: AnySample, but: Sequence[str]) -> bool:
    # A role with no seat has no model, and is like any.
    return all(other.swept.get(k, v) == v for sample in found for k, v in sample.swept.items() if k not in but)


def by_seed(sample: AnySample, measure: str) -> BySeed:
    return {seed: measures[measure] for seed, measures in sample.trials.items()}


def less(one: BySeed, other: BySeed) -> BySeed:
    """Seed by seed, wherever both have a value."""
    return {seed: x - y for seed, x in one.items() if x is not None and (y := other.get(seed)) is not None}


def averaged(several: Iterable[BySeed]) -> BySeed:
    """The mean over conditions at each seed that all have. They share a world, so they are one observation."""
    totals, count = dict[int, float](), 0
    for values in several:
        so_far = totals.items() if count else ((seed, 0.0) for seed in values)
        totals = {seed: total + value for seed, total in so_far if (value := values.get(seed)) is not None}
        count += 1
    return {seed: total / count for seed, total in totals.items()}


def check(
    what: str, values: BySeed, span: tuple[float, float] = (-1, 1), above: float | None = 0, below: float | None = None
) -> Check:
    """Whether the mean of values that can range over `span` lies between `above` and `below`."""
    known = [value for value in values.values() if value is not None]
    return Check(what, stats.mean(known, *span) if known else None, len(known), above, below)


def between(
    what: str,
    least: BySeed,
    most: BySeed,
    span: tuple[float, float] = (-1, 1),
    above: float | None = 0,
    below: float | None = None,
) -> Check:
    """An interval from the least that missing answers allow to the most, around the middle of the two."""
    low, high = (check(what, values, span, above, below) for values in (least, most))
    if not (low.estimate and high.estimate):
        return low
    middle = (low.estimate.mean + high.estimate.mean) / 2
    return low._replace(estimate=low.estimate._replace(mean=middle, high=high.estimate.high))


def at_most(sample: AnySample, measure: str, missing: str) -> BySeed:
    """A share, had all of the share `missing` counted towards it."""
    return {seed: measures[measure] + measures[missing] for seed, measures in sample.trials.items()}


def exceeds(
    measure: str, setting: str, one: AnySample, other: AnySample, highest: float = 1, missing: str | None = None
) -> Check:
    """Whether a measure from 0 to `highest` is greater at one value of a setting than at another, paired by seed.

    `missing` names the share of answers that could have gone either way.
    """
    values = [f"{v:g}" if isinstance(v, float) else v for v in (one.summary[setting], other.summary[setting])]
    what = f"{measure.replace('_', ' ')} at {setting} = {values[0]}, less that at {values[1]}"
    if missing:
        least = less(by_seed(one, measure), at_most(other, measure, missing))
        return between(what, least, less(at_most(one, measure, missing), by_seed(other, measure)))
    return check(what, less(by_seed(one, measure), by_seed(other, measure)), (-highest, highest))
