"""How far failed replies may have moved a result, and intervals that allow for it.

A question fails when its reply is refused, cut off, rejected or stays unreadable. It moves a measure in two ways.

- The measure may read the missing answer itself, as accuracy reads the last poll. The answer could have been anything,
  and `Measure.leeway` states the bounds that follow. Where one failure leaves a trial's whole value open, only a
  *tied share* of such trials is given those bounds. The rest are imputed from the answers that came.
- The rest of the game went on without it. This *drift* has no useful worst case, since one lost message could change
  everything, so it is assumed to be limited. If a share f of a trial's questions failed, its measures drifted by at
  most f times the leverage, as a share of their range.

The tied share and the leverage both grow with the square of a condition's failure rate, because common failures have a
cause that may be tied to the answers.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.core.model_agent import ATTEMPTS, FAILURES
from swarmlens.core.results.damage import Damage, damage_by_place, imputed_leeway
from swarmlens.core.results.samples import Measure, Row

COMMON = 0.05
"""The failure rate from which every failure may be tied to the answer that it hides."""
LEAST_LEVERAGE, COMMON_LEVERAGE = 1, 5
ALLOWED_FOR = (
    "Where replies failed, an interval is widened for the missing answers and for their effect on the rest of the "
    "game. That effect is assumed to be at most 2% of a measure's range when 2% of questions fail, and 25% when 5% "
    "fail. From 8% on, it may be anything."
)
Span = tuple[float, float]


class Observed(NamedTuple):
    """A trial's value, and how much lower or higher it could have been had no reply failed.

    Where the value is imputed to have been higher, `down` is negative, and the other way round.
    """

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


def failure_rate(trials: Iterable[Row]) -> float:
    """Return the share of some trials' questions that failed."""
    failed = answered = 0
    for trial in trials:
        failed += failed_questions(trial)
        answered += trial.get("answered_replies", 0)
    return failed / (failed + answered) if failed else 0


def tied_share(damage: Damage, overall_rate: float) -> float:
    """Return the share of the damage that may be tied to the answers: more if failures are common or gather there."""
    return min(max((overall_rate / COMMON) ** 2, damage.excess(overall_rate)), 1)


def drifts(trials: Mapping[int, Row]) -> dict[int, float]:
    """Return the share of a measure's range by which each trial with a failed question may have drifted."""
    shares = {seed: share for seed, trial in trials.items() if (share := failure_rate([trial]))}
    if not shares:
        return {}
    leverage = max(LEAST_LEVERAGE, COMMON_LEVERAGE * (failure_rate(trials.values()) / COMMON) ** 2)
    return {seed: min(leverage * share, 1) for seed, share in shares.items()}


def observe(measure: Measure, span: Span, trials: Mapping[int, Row]) -> BySeed:
    """Return a measure's value in each of a condition's trials, with the leeway that failed replies leave it."""
    found, has_failures = dict[int, Observed](), False
    for seed, trial in trials.items():  # Each pass over a large study unpacks it again, so most studies take only one.
        found[seed] = Observed(trial[measure.name])
        has_failures = has_failures or any(map(trial.get, FAILURES))
    # An invalid rate counts the failures themselves.
    if measure.name.endswith("invalid_rate") or not has_failures or not (drifted := drifts(trials)):
        return found
    values = {seed: observed.value for seed, observed in found.items()}
    lowest, highest = span
    width, rate = highest - lowest, failure_rate(trials.values())
    if measure.leeway:
        damage, suspect = measure.damage(trials) if measure.damage else Damage(), set[int]()
    else:
        damage, suspect = damage_by_place(trials, rate)
    tied, imputed = tied_share(damage, rate), imputed_leeway(values, damage) if damage.seeds else {}
    for seed, share in drifted.items():
        value, trial = values[seed], trials[seed]
        if measure.leeway:
            down, up = measure.leeway(trial, share * width)
        elif seed in suspect or seed in damage.seeds:
            down, up = (width, width) if value is None else (value - lowest, highest - value)
        else:  # The measure is taken to give every answer the same weight.
            share = min(share + failure_rate([trial]), 1)
            down = up = share * width
        if seed in imputed and seed not in suspect:
            # Only a value that was imputed from the trial's own answers has drifted with it.
            drift = share * width if damage.likely else 0
            down = tied * down + (1 - tied) * (imputed[seed][0] + drift)
            up = tied * up + (1 - tied) * (imputed[seed][1] + drift)
        # A small drift is a bound on the mean: it may all fall on a few trials, so one trial's value does not cap it.
        if value is not None and share == 1:
            down, up = min(down, value - lowest), min(up, highest - value)
        found[seed] = Observed(value, down, up)
    return found


def drift_alone(trial: Row, drift: float) -> Span:
    """Give the leeway of a measure that reads no missing answer, or that allows for those in another way."""
    return drift, drift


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
    """Add the mean leeway to a margin of error, with the sampling error of that mean. A margin never shrinks."""
    count = len(leeways)
    error = stats.student(count) * float(leeways.std(ddof=1)) / math.sqrt(count) if count > 1 else 0
    return max(float(leeways.mean()) + math.hypot(margin, error), margin)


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
