"""The one figure style. Figures are built without pyplot, so they touch no window and no global state."""

import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#8C8C8C"
PURPLE, SKY = "#CC79A7", "#56B4E9"
_SHADE = "#FDF0E6"
MAX_PANELS = 12


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure although pyplot was never loaded."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    data: Sequence[Mapping[str, Any]] = ()
    """The rows that are saved beside it. With none, the report saves the coordinates of what is drawn."""


def panels(count: int, columns: int = 3, height: float = 2.8, share: bool = True) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = _Figure(figsize=(max(3.3 * columns, 7.5), height * rows + 0.8), layout="constrained")
    axes = list(figure.subplots(rows, columns, sharey=share, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def describe(settings: Mapping[str, Any]) -> str:
    return literal("\n".join(f"{name} = {'unset' if value is None else value}" for name, value in settings.items()))


def legend(figure: Figure, panel: Axes) -> None:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=9)


def titled_panels(settings: Sequence[Mapping[str, Any]], height: float = 2.8) -> tuple[Figure, list[Axes]]:
    """One panel for each of the first MAX_PANELS sets of settings."""
    figure, axes = panels(min(len(settings), MAX_PANELS), columns=2 if len(settings) == 4 else 3, height=height)
    for panel, named in zip(axes, settings, strict=False):
        panel.set_title(describe(named), size=9)
    return figure, axes


def omitted(total: int, drawn: int) -> str:
    return f" Only the first {drawn} of {total} panels are drawn; the tables hold them all." if drawn < total else ""


class Summarised(Protocol):
    @property
    def swept(self) -> Mapping[str, Any]: ...
    @property
    def summary(self) -> Mapping[str, Any]: ...


def shade(
    panel: Axes, sample: Summarised, among: Sequence[Summarised], span: tuple[float, float] | None = None
) -> None:
    """Mark a simulated condition, or its span of a panel, when it is drawn among real ones."""
    if sample.summary["simulated"] and not all(other.summary["simulated"] for other in among):
        if span:
            panel.axvspan(*span, color=_SHADE, linewidth=0, zorder=0)
        else:
            panel.set_facecolor(_SHADE)


def sweep(
    name: str, title: str, caption: str, samples: Sequence[Summarised], curves: Mapping[str, tuple[str, str]]
) -> Plot:
    """Shares against the swept setting with the most values, in one panel for each combination of the others.

    `curves` gives each measure its label and colour.
    """
    everywhere = [setting for setting in samples[0].swept if all(setting in sample.swept for sample in samples)]
    values = {setting: list(dict.fromkeys(sample.swept[setting] for sample in samples)) for setting in everywhere}
    numeric = [setting for setting in values if all(type(value) in (int, float) for value in values[setting])]
    across = max(numeric or values, key=lambda setting: len(values[setting]), default="")
    levels = sorted(values[across]) if numeric else values.get(across, [""])
    at = _spacing(levels) if numeric else list(map(float, range(len(levels))))
    place = dict(zip(levels, at, strict=True))

    groups = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: place[sample.swept.get(across, "")]):
        groups[tuple(item for item in sample.swept.items() if item[0] != across)].append(sample)
    figure, axes = titled_panels([dict(group) for group in groups], height=3.2)
    gap = min((right - left for left, right in pairwise(at)), default=1)
    for panel, group in zip(axes, groups.values(), strict=False):
        for sample in group:
            centre = place[sample.swept.get(across, "")]
            shade(panel, sample, samples, (centre - gap / 2, centre + gap / 2))
        for number, (measure, (label, colour)) in enumerate(curves.items()):
            # Curves are nudged apart so that their bars do not hide each other.
            x = [
                place[sample.swept.get(across, "")] + gap * 0.06 * (number - (len(curves) - 1) / 2) for sample in group
            ]
            ends = [[sample.summary[measure + end] for sample in group] for end in ("", "_low", "_high")]
            mean, low, high = np.array(ends, float)
            style = "osD^"[number % 4] + ("-" if numeric else "")
            panel.errorbar(
                x, mean, [mean - low, high - mean], fmt=style, color=colour, label=label, ms=4.5, elinewidth=0.8
            )
        stride = -(-len(at) // 12)
        labels = [literal("unset" if level is None else level) for level in levels[::stride]]
        slant: dict[str, Any] = (
            {"rotation": 20, "ha": "right"} if sum(map(len, labels)) > 90 // min(len(axes), 3) else {}
        )
        panel.set_xticks(at[::stride], labels, **slant)
        panel.set(xlabel=across, xlim=(at[0] - gap / 2, at[-1] + gap / 2), ylim=(-0.03, 1.03))
    axes[0].set_ylabel("share")
    legend(figure, axes[0])
    return Plot(name, title, caption + omitted(len(groups), len(axes)), figure)


def _spacing(levels: Sequence[float]) -> list[float]:
    """Levels that multiply are spread on a logarithmic axis."""
    multiply = len(levels) > 2 and levels[0] > 0 and all(right >= 2 * left for left, right in pairwise(levels))
    return [math.log2(level) if multiply else level for level in levels]


def mark_simulated(figure: Figure, partly: bool) -> None:
    which = "SIMULATED AGENTS where shaded" if partly else "SIMULATED AGENTS"
    figure.suptitle(f"{which}: not evidence about any language model", x=0.01, ha="left", size=9, color=VERMILION)
