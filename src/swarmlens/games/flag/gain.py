"""The gain from giving some agents an informative crop, paired by seed with the same game without it."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from swarmlens import stats
from swarmlens.games.flag.measures import ACCURACY
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.tables import FlagSample
from swarmlens.kit import Overview, Row, exceeds, failed_replies, matched, with_fit

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

_CAPTION = (
    "The gain is final accuracy with the informative crops less that without, on the same schedule, with a 95% "
    "interval over seeds. found is the share of seeds in which a crop was right in every lone probe; in the others "
    "the most accurate crop was used."
)


class _Gain(NamedTuple):
    swept: Row
    summary: Row


def _gains(samples: Sequence[FlagSample]) -> Iterator[_Gain]:
    shares = sorted({sample.settings.informed for sample in samples} - {0})
    for plain, informed in (pair for share in shares for pair in matched(samples, "informed", 0, share)):
        gain = exceeds(ACCURACY, "informed", informed, plain)
        row: Row = {"pairs": gain.seeds, "found": informed.once(_found)}
        swept = {name: value for name, value in informed.swept.items() if name != "informed" or len(shares) > 1}
        row |= stats.columns("gain", gain.estimate) | informed.origin
        if failed := failed_replies([plain.summary, informed.summary]):
            row["failed_replies"] = failed
        yield _Gain(swept, row)


def _found(sample: FlagSample) -> float:
    return fmean(
        all(any(set(labels) == {record.truth} for labels in asked.values()) for asked in record.lone.values())
        for _, record in sample.records()
    )


GAIN: Overview[FlagSettings, FlagRecord] = Overview(
    title="Gain from informative crops",
    caption=_CAPTION,
    rows=lambda samples: (gain.swept | gain.summary for gain in _gains(samples)),
    headline=True,
)


def figures(samples: Sequence[FlagSample]) -> Iterator["Plot"]:
    from swarmlens import plotting

    rows = zip(_gains(samples), with_fit(GAIN.rows, samples), strict=True)
    if gains := [gain._replace(summary=row) for gain, row in rows if row["pairs"]]:
        plot = plotting.sweep("gain", GAIN.title, _CAPTION, gains, {"gain": ("gain in accuracy", plotting.BLUE)})
        lowest = min(gain.summary["gain_low"] or gain.summary["gain"] for gain in gains)
        for panel in plot.figure.axes:
            panel.axhline(0, color=plotting.GREY, linewidth=0.6)
            panel.set_ylim(min(lowest, 0) - 0.03, 1.03)
        plot.figure.axes[0].set_ylabel("gain in accuracy")
        yield plot._replace(data=[gain.swept | gain.summary for gain in gains])
