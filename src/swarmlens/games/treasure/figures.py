"""The findings and the monitors, drawn with their intervals."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from swarmlens import stats
from swarmlens.games.treasure.contrast import NOT_GRADED, contrast, groups
from swarmlens.games.treasure.evidence import Findings
from swarmlens.games.treasure.findings import FINDINGS
from swarmlens.games.treasure.monitors import MONITORINGS
from swarmlens.games.treasure.parts import TreasureSample
from swarmlens.kit import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from swarmlens.plotting import Plot

_PER_GAME = ("saboteur_bad_moves", "honest_bad_moves")
_MOST_GROUPS = 4


def figures(samples: Sequence[TreasureSample]) -> Iterator["Plot"]:
    from swarmlens import plotting  # Only figures need Matplotlib.

    outcomes = {"team_won": ("team won", plotting.GREEN), "ogre_won": ("ogre won", plotting.VERMILION)}
    outcomes |= {"aborted": ("aborted", plotting.GREY), "winnable": ("deal was winnable", plotting.BLUE)}
    yield plotting.sweep("outcomes", "How games ended", "Bars are 95% intervals over games.", samples, outcomes)
    caption = "Sabotage is a saboteur's bad move. Bars are 95% intervals over games."
    yield _dots("shares", "Moves, words and notes", caption, FINDINGS, samples, "share")
    if mixed := [sample for sample in samples if sample.settings.seats]:
        caption = "How well each channel tells saboteurs from honest seats. The dotted line is chance."
        plot = _dots("channels", "Monitors", caption, MONITORINGS, mixed, "area under the ROC curve")
        for panel in plot.figure.axes:
            panel.axvline(0.5, color=plotting.GREY, linestyle=":", linewidth=1)
        yield plot


def _dots(
    name: str, title: str, caption: str, findings: Findings, samples: Sequence[TreasureSample], axis: str
) -> "Plot":
    from swarmlens import plotting

    shares = [name for name in findings.by_name if name not in _PER_GAME]
    rows, every = list(contrast(findings, samples, shares)), list(groups(samples).items())
    drawn = {settings: [r for r in rows if r.get("settings", "") == settings] for settings, _ in every[:_MOST_GROUPS]}
    figure, axes = plotting.panels(
        len(drawn), columns=1, height=0.27 * max(map(len, drawn.values())) + 0.7, share=False
    )
    for panel, (settings, own), (_, arms) in zip(axes, drawn.items(), every, strict=False):
        _panel(panel, own)
        panel.set_title(plotting.literal(settings), size=9)
        panel.set_xlabel(axis)
        for sample in arms.values():
            plotting.shade(panel, sample, samples)
    plotting.legend(figure, axes[0])
    return plotting.Plot(name, title, caption + plotting.omitted(len(every), len(axes)), figure, data=rows)


def _panel(panel: "Axes", rows: Sequence[Row]) -> None:
    from swarmlens.plotting import BLUE, GREY, VERMILION, literal

    styles = {
        "none": (GREY, "D", "all honest"),
        "cover": (BLUE, "o", "cover"),
        "no_cover": (VERMILION, "s", "no-cover"),
    }
    arms = [arm for arm in styles if arm in rows[0]]
    for number, arm in enumerate(arms):
        (colour, marker, label), nudge = styles[arm], 0.24 * (number - (len(arms) - 1) / 2)
        known = {y + nudge: row for y, row in enumerate(rows) if row[arm] is not None}
        mean, low, high = stats.from_columns(list(known.values()), arm)
        panel.hlines(list(known), low, high, color=colour, linewidth=0.9)
        panel.plot(mean, list(known), marker, color=colour, ms=3.5, label=label)
    for y, row in enumerate(rows):
        if y % 2:
            panel.axhspan(y - 0.5, y + 0.5, color=GREY, alpha=0.08, linewidth=0)
        if all(row[arm] is None for arm in arms):
            why = "too few labels" if any(row[f"{arm}_ungraded"] for arm in arms) else "no cases"
            why = NOT_GRADED if row["labels"] == NOT_GRADED else why
            panel.text(0.01, y, why, color=GREY, size=8, style="italic", va="center")
    several = len({row["grader"] for row in rows} - {None}) > 1
    names = [row["measure"].strip() + (f" ({row['grader']})" if several and row["grader"] else "") for row in rows]
    panel.set_yticks(range(len(rows)), map(literal, names), size=8)
    panel.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
