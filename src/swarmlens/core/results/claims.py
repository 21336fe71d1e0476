"""A source's claims, and the rule by which a run supports them, contradicts them or leaves them unresolved."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from swarmlens import stats
from swarmlens.core.results.failures import BySeed, Span, allow_for_failures, known, less, observe
from swarmlens.core.results.refits import with_fit
from swarmlens.core.results.samples import Measure, Row, Sample, families

AnySample = Sample[Any, Any]
Verdict = Literal["supported", "contradicted", "unresolved"]


class Check(NamedTuple):
    """A quantity that was estimated over seeds, and the range in which a claim puts it."""

    what: str
    estimate: stats.Estimate | None
    seeds: int
    above: float | None = 0
    below: float | None = None
    face_verdict: Verdict = "unresolved"
    """The verdict before any allowance for failed replies."""

    def allowing(self, trials: BySeed, span: Span) -> "Check":
        """Return the check with an interval that allows for these trials' failed replies."""
        estimate = self.estimate and allow_for_failures(self.estimate, trials.values(), span)
        return self._replace(estimate=estimate, face_verdict=self.verdict)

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
    failed_grades: int = 0
    """How many of a grader's replies failed on what the checks count."""

    @property
    def counted(self) -> Sequence[Check]:
        if not self.stepwise or self.checks[0].verdict == "supported":
            return self.checks
        return [self.checks[0], self.checks[1]._replace(above=None, below=None, face_verdict="supported")]

    @property
    def verdict(self) -> Verdict:
        return _together({check.verdict for check in self.counted})

    @property
    def face_verdict(self) -> Verdict:
        """Return the verdict before any allowance for failed replies."""
        return _together({check.face_verdict for check in self.counted})


def _together(verdicts: set[Verdict]) -> Verdict:
    if "contradicted" in verdicts:
        return "contradicted"
    return "supported" if verdicts == {"supported"} else "unresolved"


@dataclass(frozen=True)
class Claim:
    says: str
    test: str
    """How it is tested, in words."""
    evidence: Callable[[Sequence[AnySample]], Iterable[Evidence]]
    """One for each model, or each value of any other setting that the run sweeps and the claim does not mention."""
    source: str = ""
    studies: Sequence[str] = ()
    """The studies that were designed to test it, or none for all. Any other shows it too, if it has evidence."""

    def is_for(self, study: str) -> bool:
        return not self.studies or study in self.studies

    def tested(self, samples: Sequence[AnySample]) -> list[Evidence]:
        """Return the evidence, with the uncertainty of any twin's fit. If that is unknown, intervals have no ends."""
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
    """Yield each set of conditions that have these values of a setting, in this order, and are alike in all else."""
    having = [[sample for sample in samples if sample.summary[setting] == value] for value in values]
    sets = [[sample] for sample in having[0]]
    for candidates in having[1:]:
        sets = [[*found, other] for found in sets for other in candidates if alike(found, other, [setting])]
    return iter(sets)


def ends(samples: Sequence[AnySample], setting: str) -> Iterator[list[AnySample]]:
    """Yield the conditions with the least and greatest value of a setting, among those alike in all else."""
    for _, family in families(samples, setting):
        if len(family) > 1:
            yield [extreme(family, key=lambda sample: sample.summary[setting]) for extreme in (min, max)]


def alike(found: Sequence[AnySample], other: AnySample, but: Sequence[str]) -> bool:
    # A role with no seat has no model, and is like any.
    return all(other.swept.get(k, v) == v for sample in found for k, v in sample.swept.items() if k not in but)


def by_seed(sample: AnySample, measure: Measure) -> BySeed:
    """Return a measure in each of a condition's trials, with the leeway that failed replies leave it."""
    return observe(measure, (measure.lowest, _highest(sample, measure)), sample.trials)


def _highest(sample: AnySample, measure: Measure) -> float:
    return getattr(sample.settings, measure.highest) if isinstance(measure.highest, str) else measure.highest


def check(
    what: str, values: BySeed, span: Span = (-1, 1), above: float | None = 0, below: float | None = None
) -> Check:
    """Check whether the mean of values that can range over `span` lies between `above` and `below`."""
    seen = known(values)
    return Check(what, stats.mean(seen, *span) if seen else None, len(seen), above, below).allowing(values, span)


def exceeds(
    measure: Measure,
    setting: str,
    one: AnySample,
    other: AnySample,
    above: float | None = 0,
    below: float | None = None,
) -> Check:
    """Check whether a measure is greater at one value of a setting than at another, paired by seed.

    If a stopping rule has watched that difference, its interval is the always-valid one.
    """
    values = [f"{v:g}" if isinstance(v, float) else v for v in (one.summary[setting], other.summary[setting])]
    what = f"{measure.name.replace('_', ' ')} at {setting} = {values[0]}, less that at {values[1]}"
    width = _highest(one, measure) - measure.lowest
    gaps, span = less(by_seed(one, measure), by_seed(other, measure)), (-width, width)
    if measure.name in one.watched(other.summary["condition"]) and (seen := known(gaps)):
        return Check(what, stats.confidence_sequence(seen, *span), len(seen), above, below).allowing(gaps, span)
    return check(what, gaps, span, above, below)
