"""The effect of a patch, from what its replicates measured."""

from collections.abc import Sequence

from swarmlens import stats
from swarmlens.core.results.failures import failed_replies, gap_span, paired_gap
from swarmlens.core.results.refits import Part, widened
from swarmlens.core.results.samples import Measure, Row
from swarmlens.runner.condition import Design
from swarmlens.runner.stored import span

NO_EFFECT = stats.Estimate(0.0, 0.0, 0.0)
Pair = tuple[Row, Row]
"""The measures of one replicate, without the patch and with it."""


def complete(measure: Measure, pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """Return a measure's values in the replicates in which both arms have one."""
    values = ((plain[measure.name], patched[measure.name]) for plain, patched in pairs)
    return [pair for pair in values if None not in pair]


def failed_in(pairs: Sequence[Pair]) -> int:
    """Count the failed replies in both arms of the replicates. One that several share counts in each."""
    return failed_replies(arm for pair in pairs for arm in pair)


def effect_of(
    measure: Measure, design: Design, pairs: Sequence[Pair], twin_answers: Sequence[int], name: str = "effect"
) -> Row:
    """Estimate the mean difference. Its interval allows for failed replies and for the fit of any twins."""
    own = span(measure, design)

    def effect(pairs: Sequence[Pair]) -> list[Row]:
        plain, patched = ({number: pair[arm] for number, pair in enumerate(pairs)} for arm in (0, 1))
        return [stats.columns(name, paired_gap(measure, patched, own, plain, own))]

    def again(part: Part) -> list[Row]:
        played = (pair for number, pair in enumerate(pairs) if any(part.has(number, arm) for arm in pair))
        return effect([(part.measures(plain), part.measures(patched)) for plain, patched in played])

    if not twin_answers:
        return effect(pairs)[0]
    return widened(effect(pairs), again, twin_answers, {name: gap_span(own, own)})[0]
