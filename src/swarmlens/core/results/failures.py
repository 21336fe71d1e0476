"""How far failed replies may have moved a result, and intervals that allow for it.

A question fails when its reply is refused, cut off, rejected or stays unreadable. It moves a measure in two ways.

- The measure may read the missing answer itself, as accuracy reads the last poll. Nothing is assumed here: the answer
  could have been anything. A measure states these bounds in `Measure.leeway`.
- The rest of the game went on without it. This *drift* has no useful worst case, since one lost message could change
  everything, so it is assumed to be limited. If a share f of a trial's questions failed, its measures drifted by at
  most f times the leverage, as a share of their range.

The leverage is 2 while at most 2% of a condition's questions fail. Above that it equals the percentage that fail,
because common failures have a cause that may be tied to the answers. From 10% on, nothing is assumed at all.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.core.model_agent import ATTEMPTS, FAILURES
from swarmlens.core.results.samples import Measure, Row

LEAST_LEVERAGE = 2
ALLOWED_FOR = (
    "Where replies failed, an interval is widened to hold whatever the missing answers could have been, and their "
    "effect on the rest of the game. That effect is assumed to be at most 4% of a measure's range when 2% of "
    "questions fail, and 25% when 5% fail. From 10% on, it may be anything."
)
Span = tuple[float, float]


class Observed(NamedTuple):
    """A trial's value, and how much lower or higher it could have been had no reply failed."""

    value: float | None
    down: float = 0
    up: float = 0


BySeed = Mapping[int, Observed]


def failed_replies(tallies: Iterable[Row]) -> int:
    """Count the failed replies of some trials, or of some conditions' summaries."""
    return sum(tally.get(name, 0) for tally in tallies for name in FAILURES)


def failed_questions(trial: Row) -> int:
    """Count a trial's questions that can have gone unanswered. An unreadable reply is asked for again."""
    unreadable: int = trial.get("invalid_replies", 0)
    return failed_replies([trial]) - unreadable + unreadable // ATTEMPTS


def drifts(trials: Mapping[int, Row]) -> dict[int, float]:
    """Return the share of a measure's range by which each trial with a failed question may have drifted."""
    shares, all_failed, all_asked = {}, 0, 0
    for seed, trial in trials.items():
        failed = failed_questions(trial)
        asked = failed + trial.get("answered_replies", 0)
        all_failed += failed
        all_asked += asked
        if failed:
            shares[seed] = failed / asked
    if not shares:
        return {}
    leverage = max(LEAST_LEVERAGE, 100 * all_failed / all_asked)
    return {seed: min(leverage * share, 1) for seed, share in shares.items()}


def observe(measure: Measure, span: Span, trials: Mapping[int, Row]) -> BySeed:
    """Return a measure's value in each of a condition's trials, with the leeway that failed replies leave it."""
    lowest, highest = span
    found = {seed: Observed(trial[measure.name]) for seed, trial in trials.items()}
    if measure.name.endswith("invalid_rate"):  # It counts the failures themselves.
        return found
    for seed, share in drifts(trials).items():
        value, drift = found[seed].value, share * (highest - lowest)
        down, up = measure.leeway(trials[seed], drift) if measure.leeway else (drift, drift)
        # A small drift is a bound on the mean: it may all fall on a few trials, so one trial's value does not cap it.
        if value is not None and share == 1:
            down, up = min(down, value - lowest), min(up, highest - value)
        found[seed] = Observed(value, down, up)
    return found


def no_leeway(trial: Row, drift: float) -> Span:
    """Give the leeway of a measure that counts failures, and so is exact."""
    return 0, 0


def less(one: BySeed, other: BySeed) -> BySeed:
    """Subtract seed by seed. A seed that lacks a value keeps its leeway, since a failure may be why it has none."""
    gaps = {}
    for seed, ours in one.items():
        if (theirs := other.get(seed)) is not None:
            down, up = ours.down + theirs.up, ours.up + theirs.down
            if ours.value is None or theirs.value is None:  # The other side's value is lost with it.
                gaps[seed] = Observed(None, 2 * down, 2 * up)
            else:
                gaps[seed] = Observed(ours.value - theirs.value, down, up)
    return gaps


def averaged(several: Iterable[BySeed]) -> BySeed:
    """Average conditions at each seed that all have. They share a world, so they are one observation."""
    first, *others = conditions = list(several)
    means = {}
    for seed in first:
        if all(seed in other for other in others):
            values, downs, ups = zip(*(condition[seed] for condition in conditions), strict=True)
            value = None if None in values else sum(values) / len(values)
            means[seed] = Observed(value, sum(downs) / len(downs), sum(ups) / len(ups))
    return means


def known(values: BySeed) -> list[float]:
    """Return the values of the seeds that have one."""
    return [observed.value for observed in values.values() if observed.value is not None]


def allow_for_failures(estimate: stats.Estimate, trials: Collection[Observed], span: Span) -> stats.Estimate:
    """Move each end of a mean's interval out by the trials' mean leeway on that side."""
    downs, ups = np.array([trial.down for trial in trials]), np.array([trial.up for trial in trials])
    mean, low, high = estimate
    if downs.any():
        low = max(mean - _reach(mean - low, downs), span[0])
    if ups.any():
        high = min(mean + _reach(high - mean, ups), span[1])
    return stats.Estimate(mean, float(low), float(high))


def _reach(margin: float, leeways: NDArray[np.float64]) -> float:
    """Add the mean leeway to a margin of error, with the sampling error of that mean."""
    count = len(leeways)
    error = stats.student(count) * float(leeways.std(ddof=1)) / math.sqrt(count) if count > 1 else 0
    return float(leeways.mean()) + math.hypot(margin, error)


def gap_span(span: Span, base: Span) -> Span:
    """Return the least and greatest difference between values of two ranges."""
    return span[0] - base[1], span[1] - base[0]


def paired_gap(
    measure: Measure, trials: Mapping[int, Row], span: Span, base_trials: Mapping[int, Row], base_span: Span
) -> stats.Estimate | None:
    """Estimate a measure's mean difference from a baseline, over the seeds that both have."""
    gaps, ends = (
        less(observe(measure, span, trials), observe(measure, base_span, base_trials)),
        gap_span(span, base_span),
    )
    if not (values := known(gaps)):
        return None
    return allow_for_failures(measure.gap_interval(values, *ends), gaps.values(), ends)
