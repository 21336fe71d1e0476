"""Whether a few failed replies give wrong differences, judged against the truth that a large pool of seeds shows.

    python benchmarks/rare_failures.py [CASE...]

The pools of `failed_replies.py` are too small to tell a wrong difference from a real one that is barely resolved. This
plays fewer patterns of failure on many more seeds, for each case's first and last condition.
"""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Iterator
from random import Random
from statistics import fmean

from failed_replies import CASES, CLEAR, FEW, PATTERNS, Failures, play

from swarmlens.api.names import game_named
from swarmlens.catalog import STUDIES
from swarmlens.core.results.failures import gap_span, paired_gap
from swarmlens.runner.condition import Design
from swarmlens.runner.stored import span
from swarmlens.runner.study import read_study
from swarmlens.runner.sweep import conditions_of

FIRST_SEED, SEEDS, DRAWS = 5_000, 30, 1_000
"""The method was chosen on seeds below 2,000."""
POOL_SIZES = {
    **dict.fromkeys(("naming-size", "naming-bandwidth", "flag-population", "flag-uptake", "flag-diversity"), 400),
    "treasure": 200,
}


def pools_of(case, condition, seeds):
    """Return each seed's measures under each pattern of failure, and under None with no failure."""
    clean = Failures()
    pools = {None: asyncio.run(play(case, condition, case.behaviours[0], clean, seeds))[1]}
    for pattern in PATTERNS:
        failures = Failures(pattern, FEW, clean.seen)
        pools[pattern] = asyncio.run(play(case, condition, case.behaviours[0], failures, seeds))[1]
    return pools


def shares_of(measure, pools, spans, draws) -> Iterator[tuple[str, float]]:
    """Yield the share of studies whose interval misses the true difference, or resolves it, for each way to fail."""

    def sides(seeds, patterns):
        return [dict(enumerate(pool[own][seed] for seed in seeds)) for pool, own in zip(pools, patterns, strict=True)]

    def widened(seeds, patterns):
        one, other = sides(seeds, patterns)
        return paired_gap(measure, one, spans[0], other, spans[1])

    def at_face_value(seeds, patterns):
        one, other = ([trial[measure.name] for trial in side.values()] for side in sides(seeds, patterns))
        gaps = [ours - theirs for ours, theirs in zip(one, other, strict=True) if None not in (ours, theirs)]
        return measure.gap_interval(gaps, *gap_span(*spans))

    def missed(estimates):
        return fmean(not low <= truth <= high for _, low, high in estimates)

    def resolved(estimates):
        return fmean(low > 0 if truth > 0 else high < 0 for _, low, high in estimates)

    truth = widened(pools[0][None], (None, None)).mean
    clean = [widened(seeds, (None, None)) for seeds in draws]
    yield "missed with no failure", missed(clean)
    for pattern in PATTERNS:
        for patterns in ((pattern, pattern), (pattern, None), (None, pattern)):
            estimates = [widened(seeds, patterns) for seeds in draws]
            yield "missed", missed(estimates)
            yield "missed at face value", missed(at_face_value(seeds, patterns) for seeds in draws)
            if patterns == ("any", "any") and resolved(clean) >= CLEAR:
                yield "resolved", resolved(estimates)


def report(name):
    case, seeds = CASES[name], range(FIRST_SEED, FIRST_SEED + POOL_SIZES[name])
    study = read_study(STUDIES[case.study])
    game, random = game_named(study.game), Random(0)
    first, *_, last = conditions_of(game, study, [], case.settings)
    pools = [pools_of(case, condition, seeds) for condition in (last, first)]
    draws, shares = [random.choices(seeds, k=SEEDS) for _ in range(DRAWS)], defaultdict(list)
    for measure in game.measures:
        if measure.headline and "invalid" not in measure.name:
            spans = [span(measure, Design(each.id, game, each.design({}))) for each in (last, first)]
            for kind, share in shares_of(measure, pools, spans, draws):
                shares[kind].append(share)
    cells = [f"{max(shares[kind]):.1%}" for kind in ("missed with no failure", "missed", "missed at face value")]
    cells.append(f"{fmean(shares['resolved']):.0%} ({len(shares['resolved'])})" if shares["resolved"] else "")
    print(f"| `{case.study}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| Study | Missed with no failure | Missed | Missed if not widened | Clear effects resolved |")
    for each in sys.argv[1:] or POOL_SIZES:
        report(each)
