"""The effect of a patch, from what its replicates measured."""

from collections.abc import Sequence

from swarmlens import stats
from swarmlens.interpret.patching import Patch
from swarmlens.studies.compare import gap_span
from swarmlens.studies.condition import Design
from swarmlens.studies.stored import MIXED, span
from swarmlens.trials.game import Measure, Row
from swarmlens.trials.refits import Part, widened

NO_EFFECT = stats.Estimate(0.0, 0.0, 0.0)
Pair = tuple[Row, Row]
"""The measures of one replicate, without the patch and with it."""


def complete(measure: Measure, pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """A measure's values in the replicates in which both arms have one."""
    values = ((plain[measure.name], patched[measure.name]) for plain, patched in pairs)
    return [pair for pair in values if None not in pair]


def effect_of(measure: Measure, design: Design, pairs: Sequence[Pair], has_fit: bool, name: str = "effect") -> Row:
    """The columns of the mean difference. With `has_fit`, its interval includes the uncertainty of a twin's fit."""
    ends = gap_span(span(measure, design), span(measure, design))

    def effect(pairs: Sequence[Pair]) -> list[Row]:
        gaps = [patched - plain for plain, patched in complete(measure, pairs)]
        return [stats.columns(name, measure.gap_interval(gaps, *ends) if gaps else None)]

    def again(part: Part) -> list[Row]:
        played = (pair for number, pair in enumerate(pairs) if any(part.has(number, arm) for arm in pair))
        return effect([(part.measures(plain), part.measures(patched)) for plain, patched in played])

    return (widened(effect(pairs), again, {name: ends}) if has_fit else effect(pairs))[0]


def interval_note(patch: Patch) -> str:
    """The end of a sentence about an effect."""
    if patch.has_fit and patch.calls_models:
        return f". {MIXED}"
    return ", with a 95% interval" + " that includes the uncertainty of the twin's fit" * patch.has_fit + "."
