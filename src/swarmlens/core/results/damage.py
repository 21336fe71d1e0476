"""Trials whose value a failed reply may have spoilt, and what the condition's other trials say it would have been.

In a game that does not say which answers its measures read, the places of the failed questions tell which trials
those are. `failures.py` turns this into intervals.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby
from statistics import fmean, stdev
from typing import Any, NamedTuple

from swarmlens.core.questions import Place

FAILED_AT = "failed_at"
"""The column that says where a trial's questions failed. A trial in which none did lacks it."""
_ALL, _CLOSING = "all", "closing"
_COUNTS = re.compile(r"([^;:]+): (\d+) of (\d+)(?:; |$)")
_FALSE_ALARMS = 0.01
_FEWEST_WHOLE = 5
_CHANCE_ERRORS = 2
Trials = Mapping[int, Mapping[str, Any]]


class Damage(NamedTuple):
    """The failures among those of a condition's questions on which a measure hangs."""

    seeds: Collection[int] = ()
    """The trials in which one of them failed."""
    rate: float = 0
    """The share of them that failed."""
    share: float = 0
    """Their share of all the questions that were asked. With 0, they are compared with all and not with the rest."""
    lasted: Mapping[int, float] = {}
    """How long each trial lasted, in a game that such a failure ends."""
    likely: Mapping[int, float] = {}
    """Each damaged trial's value, where the game can impute it from the trial's own answers."""

    def excess(self, overall_rate: float) -> float:
        """Return the share of these failures that neither the other questions' failure rate nor chance explains."""
        if not self.rate:
            return 0
        if self.share >= 1:
            return 1
        others_rate = max(overall_rate - self.rate * self.share, 0) / (1 - self.share)
        explained = others_rate / self.rate
        if self.seeds:  # A count of rare failures varies by about its root, so a small surplus is no sign of a cause.
            explained += _CHANCE_ERRORS * math.sqrt(explained / len(self.seeds))
        return max(1 - explained, 0)


def imputed_leeway(values: Mapping[int, float | None], damage: Damage) -> dict[int, tuple[float, float]]:
    """Return how much lower and higher the damaged trials would have been, had they been like the others.

    Unless the game knows better, each takes the mean of the trials that lasted at least as long, as in a Kaplan-Meier
    estimate, give or take a standard error. A trial that has no such match is left out. One side may be negative, so
    that two conditions which failures moved alike cancel in their difference.
    """
    known = {seed: value for seed, value in values.items() if value is not None}
    if damage.likely:
        return {seed: (known[seed] - value, value - known[seed]) for seed, value in damage.likely.items()}
    whole = [value for seed, value in known.items() if seed not in damage.seeds]
    if len(whole) < _FEWEST_WHOLE:
        return {}
    total, count, shifts = 0.0, 0, {}
    longest_first = sorted(known, key=lambda seed: (-damage.lasted.get(seed, 0), seed in damage.seeds))
    for is_damaged, seeds in groupby(longest_first, key=damage.seeds.__contains__):
        if is_damaged and not count:
            continue
        for seed in seeds:
            if is_damaged:
                shifts[seed] = total / count - known[seed]
            total += known[seed] + shifts.get(seed, 0)
            count += 1
    if not shifts:
        return {}
    shift, error = fmean(shifts.values()), stdev(whole) / math.sqrt(len(whole))
    return dict.fromkeys(shifts, (error - shift, error + shift))


def failed_at(answered: Mapping[Place, bool]) -> str:
    """Count a trial's failed questions by kind, step and agent, as in "all: 1 of 40; kind vote: 1 of 4; ...".

    The closing questions are those at the last step of each kind.
    """
    last_steps = {place.kind: place.step for place in sorted(answered, key=lambda place: place.step)}
    asked, failed = Counter[str](), Counter[str]()
    for place, has_answer in answered.items():
        groups = [_ALL, f"kind {place.kind}", f"step {place.step}", f"agent {place.agent}"]
        if place.step == last_steps[place.kind]:
            groups.append(_CLOSING)
        asked.update(groups)
        if not has_answer:
            failed.update(groups)
    return "; ".join(f"{group}: {failed[group]} of {asked[group]}" for group in sorted(failed))


def damage_by_place(trials: Trials, overall_rate: float) -> tuple[Damage, set[int]]:
    """Return the damage to the closing questions, and the trials that failed where failures gather beyond chance."""
    failed, shares = Counter[str](), defaultdict[str, dict[int, float]](dict)
    for seed, trial in trials.items():
        counts = {group: (int(lost), int(of)) for group, lost, of in _COUNTS.findall(trial.get(FAILED_AT) or "")}
        for group, (lost, asked) in counts.items():
            failed[group] += lost
            shares[group][seed] = asked / counts[_ALL][1]
    closing, suspect = Damage(), set[int]()
    for group, own in shares.items():
        seen, expected = failed[group] / failed[_ALL], fmean(own.values())
        if group == _CLOSING:
            closing = Damage(own.keys(), overall_rate * seen / expected, expected)
        if _stands_out(seen, expected, failed[_ALL]):
            suspect.update(own)
    return closing, suspect


def _stands_out(seen: float, expected: float, all_failed: int) -> bool:
    """Tell whether a group of questions holds a greater share of the failures than chance would give to any group."""
    if seen <= expected:
        return False
    divergence = seen * math.log(seen / expected)
    if seen < 1:
        divergence += (1 - seen) * math.log((1 - seen) / (1 - expected))
    # This is Chernoff's bound. Each group may use its share of the false alarms, so that many small ones raise few.
    return math.exp(-all_failed * divergence) < _FALSE_ALARMS * expected
