"""How many seeds a comparison needs, found by simulating its interval on studies drawn from a pilot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.analysis.compare import paired, pairings
from swarmlens.core.results.failures import Observed, Span, allow_for_failures, failed_replies, gap_span, less, observe
from swarmlens.core.results.samples import Measure, Row
from swarmlens.errors import InputError
from swarmlens.runner.condition import Design
from swarmlens.runner.stored import MIXED, StoredStudy, has_fit, span
from swarmlens.runner.trial_costs import cost_columns, trial_costs
from swarmlens.runner.trial_list import MeasuresBySeed
from swarmlens.text import pick

STUDIES = 2_000
MOST_SEEDS = 20_000
_ROUGH_STUDIES = 300
_FEWEST_PAIRS = 3
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Pilot:
    """A pilot's paired differences, one for each seed, with NaN where a seed has none."""

    gaps: Floats
    span: Span = (-1, 1)
    interval: Callable[[Sequence[float], float, float], stats.Estimate] = stats.mean
    leeways: Sequence[Observed] = ()
    """If any reply failed: for each seed, how much lower and higher its difference could have been."""
    fit_margin: float = 0
    """The part of the margin of error that comes from a twin's fit, and that more seeds do not shrink."""
    spread: float = 1
    """What the pilot's variance is multiplied by."""

    @property
    def known(self) -> Floats:
        return self.gaps[~np.isnan(self.gaps)]

    def spread_range(self) -> tuple[float, float]:
        """Return a 95% interval for the true variance as a multiple of the pilot's, allowing for long tails."""
        squares, count = (self.known - self.known.mean()) ** 2, len(self.known)
        kurtosis = max(float((squares**2).mean() / squares.mean() ** 2), 3) if squares.any() else 3
        reach = math.exp(stats.student(count) * math.sqrt((kurtosis - 1) / (count - 1)))
        return 1 / reach, reach


def power_of(pilot: Pilot, effect: float, seeds: int, studies: int = STUDIES) -> float:
    """Return the share of simulated studies whose interval lies on the effect's side of 0."""
    random, resolved, draw = np.random.default_rng(0), 0, _drawing(pilot, effect)
    for _ in range(studies):
        chosen = random.integers(len(pilot.gaps), size=seeds)
        values = draw(chosen, random)
        if not len(values):
            continue
        estimate = pilot.interval(values, *pilot.span)  # type: ignore[arg-type]
        if pilot.leeways:
            estimate = allow_for_failures(estimate, [pilot.leeways[seed] for seed in chosen.tolist()], pilot.span)
        margin = estimate.mean - estimate.low if effect > 0 else estimate.high - estimate.mean
        resolved += math.copysign(1, effect) * estimate.mean > math.hypot(margin, pilot.fit_margin)
    return resolved / studies


def _drawing(pilot: Pilot, effect: float) -> Callable[[NDArray[np.int64], np.random.Generator], Floats]:
    """Return a way to draw differences that vary as the pilot's do, and whose true mean is the effect."""
    known, has_value = pilot.known, ~np.isnan(pilot.gaps)
    if pilot.span == (-1, 1) and np.isin(known, (-1, 0, 1)).all():
        # Outcomes of yes or no cannot be shifted. The two sides differ as often as in the pilot, or as they must.
        differing = np.clip(pilot.spread * np.abs(known).mean(), abs(effect), 1)
        cuts = (differing - effect) / 2, 1 - (differing + effect) / 2
        return lambda chosen, random: np.searchsorted(cuts, random.random(has_value[chosen].sum())) - 1.0
    # Drawing from a sample understates the variance by one part in its size.
    shifted = effect + (pilot.gaps - known.mean()) * math.sqrt(pilot.spread * len(known) / (len(known) - 1))
    return lambda chosen, _: shifted[chosen[has_value[chosen]]]


def seeds_needed(pilot: Pilot, effect: float, power: float, studies: int = STUDIES) -> int | None:
    """Return about the fewest seeds that have this power, or None if `MOST_SEEDS` do not."""
    too_few, enough = 1, 4
    # Most sizes are so far off that a few studies tell.
    while power_of(pilot, effect, enough, 50) < power - 0.3 or power_of(pilot, effect, enough, studies) < power:
        if enough == MOST_SEEDS:
            return None
        too_few, enough = enough, min(2 * enough, MOST_SEEDS)
    while enough - too_few > max(1, enough // 50):
        middle = (too_few + enough) // 2
        if power_of(pilot, effect, middle, studies) < power:
            too_few = middle
        else:
            enough = middle
    return enough


def power_rows(study: StoredStudy, by: str, baseline: object, measure: str, effect: float, power: float) -> list[Row]:
    """Return, for each condition against its baseline, the seeds that resolve an effect and what they cost."""
    measures = {each.name: each for each in study.game.measures}
    chosen = measures[pick("measure", measure, measures)]
    if not 0.5 <= power <= 0.99:
        raise InputError(f"--power takes a chance from 0.5 to 0.99, not {power}")
    rows = []
    for design, base, columns in pairings(study.designs, by, baseline):
        lowest, highest = gap_span(span(chosen, design), span(chosen, base))
        if not (lowest <= effect <= highest and effect):
            raise InputError(
                f"--effect takes a difference in {chosen.name} from {lowest:g} to {highest:g}, other than 0"
            )
        row = columns | {"measure": chosen.name, "effect": effect, "power": power}
        rows.append(row | _needs(study, design, base, chosen, effect, power))
    return rows


def _needs(study: StoredStudy, design: Design, base: Design, measure: Measure, effect: float, power: float) -> Row:
    sides = [MeasuresBySeed(study.counted(side)) for side in (design, base)]
    spans = span(measure, design), span(measure, base)
    observed = less(observe(measure, spans[0], sides[0]), observe(measure, spans[1], sides[1]))
    gaps = np.array([each.value for each in observed.values()], float)
    failed = failed_replies(side[seed] for side in sides for seed in observed)
    pilot = Pilot(gaps, gap_span(*spans), measure.gap_interval, list(observed.values()) if failed else ())
    if len(pilot.known) < _FEWEST_PAIRS:
        raise InputError(
            f"conditions {design.id} and {base.id} both have {measure.name} in {len(pilot.known)} seeds, and a pilot "
            f"needs at least {_FEWEST_PAIRS}; run more seeds"
        )
    if any(has_fit(side, study.counted(side)) for side in (design, base)):
        pilot = replace(pilot, fit_margin=_fit_margin(study, design, base, measure, pilot))
    seeds = seeds_needed(pilot, effect, power)
    fewest = most = None
    if seeds:
        ends = (replace(pilot, spread=spread) for spread in pilot.spread_range())
        fewest, most = (seeds_needed(end, effect, power, _ROUGH_STUDIES) for end in ends)
        fewest, most = min(fewest or seeds, seeds), most and max(most, seeds)
    row: Row = {"pilot_seeds": len(observed), "failed_replies": failed}
    row |= {"seeds": seeds, "seeds_low": fewest, "seeds_high": most}
    row["more_seeds"] = seeds and max(seeds - len(observed), 0)
    costs = [cost_columns(trial_costs(study.folder, side.id), np.array(list(observed))) for side in (design, base)]
    for name in ("calls", "dollars"):
        each = float(sum(side[name].mean() for side in costs))
        for column, count in ((name, seeds), (f"more_{name}", row["more_seeds"])):
            total = None if count is None or math.isnan(each) else each * count
            row[column] = round(total) if name == "calls" and total is not None else total
    return row


def _fit_margin(study: StoredStudy, design: Design, base: Design, measure: Measure, pilot: Pilot) -> float:
    """Return what the uncertainty of a twin's fit adds to the pilot's own margin, as the root of a sum of squares."""
    row = paired(design, base, study.trials[design.id], study.trials[base.id])
    mean, low, high = (row[column] for column in stats.columns(measure.name, None))
    if low is None:
        raise InputError(f"the pilot has no interval to simulate; a twin needs more seeds for one. {MIXED}")
    plain = pilot.interval(pilot.known.tolist(), *pilot.span)
    return math.sqrt(max((mean - low) ** 2 - (mean - plain.low) ** 2, (high - mean) ** 2 - (plain.high - mean) ** 2, 0))
