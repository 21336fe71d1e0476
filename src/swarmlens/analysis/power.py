"""How many seeds a comparison needs, found by simulating its interval on studies drawn from a pilot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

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
Draw = Callable[[Floats, np.random.Generator], Floats]
"""Turns differences that were drawn from the pilot into those of one simulated study."""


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
    level: float | None = None
    """The chance that the true variance is below the one to suppose. With None, each study supposes another."""

    @property
    def known(self) -> Floats:
        return self.gaps[~np.isnan(self.gaps)]


def power_of(pilot: Pilot, effect: float, seeds: int, studies: int = STUDIES) -> float:
    """Return the share of simulated studies whose interval lies on the effect's side of 0.

    A pilot only estimates the variance. So the studies' true variances range over all that the pilot leaves plausible.
    """
    levels = (np.arange(studies) + 0.5) / studies if pilot.level is None else np.full(studies, pilot.level)
    is_yes_or_no = pilot.span == (-1, 1) and np.isin(pilot.known, (-1, 0, 1)).all()
    populations = (_yes_or_no if is_yes_or_no else _shifted)(pilot, effect, levels)
    random, resolved, has_value = np.random.default_rng(0), 0, ~np.isnan(pilot.gaps)
    for draw in populations:
        chosen = random.integers(len(pilot.gaps), size=seeds)
        values = draw(pilot.gaps[chosen[has_value[chosen]]], random)
        if not len(values):
            continue
        estimate = pilot.interval(values, *pilot.span)  # type: ignore[arg-type]
        if pilot.leeways:
            estimate = allow_for_failures(estimate, [pilot.leeways[seed] for seed in chosen.tolist()], pilot.span)
        margin = estimate.mean - estimate.low if effect > 0 else estimate.high - estimate.mean
        resolved += math.copysign(1, effect) * estimate.mean > math.hypot(margin, pilot.fit_margin)
    return resolved / studies


def _yes_or_no(pilot: Pilot, effect: float, levels: Floats) -> list[Draw]:
    """Return a population for each level, for outcomes of yes or no, which cannot be shifted.

    The two sides differ about as often as in the pilot, or as often as they must for the effect.
    """

    def draw(differing: float, gaps: Floats, random: np.random.Generator) -> Floats:
        cuts = (differing - effect) / 2, 1 - (differing + effect) / 2
        return np.asarray(np.searchsorted(cuts, random.random(len(gaps))) - 1, float)

    count = len(pilot.known)
    # Even if no seed of the pilot went against the effect, a few may. Each takes one more in its favour to make up.
    least = np.minimum(abs(effect) + 2 * _plausible_shares(0, count, levels), 1)
    shares = np.maximum(_plausible_shares(int(np.count_nonzero(pilot.known)), count, levels), least)
    return [partial(draw, share) for share in shares]


def _shifted(pilot: Pilot, effect: float, levels: Floats) -> list[Draw]:
    """Return a population for each level: the pilot's differences, stretched, with the effect as their mean."""
    centre, reach = pilot.known.mean(), (pilot.span[1] - pilot.span[0]) / 2

    def draw(stretch: float, unseen: float, gaps: Floats, random: np.random.Generator) -> Floats:
        is_unseen = random.random(len(gaps)) < unseen
        return effect + np.where(is_unseen, random.choice([-reach, reach], len(gaps)), stretch * (gaps - centre))

    # A pilot can miss a rare outcome, such as a collapse, or not vary at all. The range of seeds allows for that.
    unseen = 0 if pilot.level is None else _plausible_shares(0, len(pilot.known), levels)[0]
    return [partial(draw, stretch, unseen) for stretch in _plausible_stretches(pilot.known, levels)]


def _plausible_shares(seen: int, count: int, levels: Floats) -> Floats:
    """Return the true share of an outcome that was seen so often, at each level of Jeffreys's posterior."""
    from scipy.special import betaincinv  # Slow to import.

    return np.asarray(betaincinv(seen + 0.5, count - seen + 0.5, levels))


def _plausible_stretches(values: Floats, levels: Floats) -> Floats:
    """Return the true standard deviation at each level, as a multiple of that of these values.

    A sample's variance is taken to follow the chi-squared law, with fewer degrees of freedom if its tails are long.
    """
    from scipy.special import chdtri  # Slow to import.

    squares, count = (values - values.mean()) ** 2, len(values)
    kurtosis = max(float((squares**2).mean() / squares.mean() ** 2), 3) if squares.any() else 3
    freedom = 2 * (count - 1) / (kurtosis - 1)
    # Drawing from a sample understates the variance by one part in its size.
    return np.asarray(np.sqrt(count / (count - 1) * freedom / chdtri(freedom, levels)))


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


def seeds_range(pilot: Pilot, effect: float, power: float, seeds: int) -> tuple[int, int | None]:
    """Return the seeds needed if the true variance is at either end of its 95% interval. The range holds `seeds`."""
    fewest, most = (seeds_needed(replace(pilot, level=end), effect, power, _ROUGH_STUDIES) for end in (0.025, 0.975))
    return min(fewest or seeds, seeds), most and max(most, seeds)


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
    fewest, most = seeds_range(pilot, effect, power, seeds) if seeds else (None, None)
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
