"""The one figure style. Figures are built without pyplot, so they touch no window and no global state."""

import io
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from swarmlens.files import replacing

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#8C8C8C"
PURPLE = "#CC79A7"
GRID, _SHADE, _AXIS = "#ECECEC", "#FDF0E6", "#777777"
MAX_PANELS, _MOST_ROWS = 12, 40
# In inches, by columns. One column can be read whole on a phone, and fits a column of a paper.
_WIDTHS = {1: 5.0, 2: 7.5}
_DPI = 300
# In inches: what the axis at the left takes of a figure's width, and what must stay free between two titles.
_MARGIN, _GAP = 0.7, 0.25
_LINE = 0.15  # The height of one line of a title, in inches.
_ENDS = ("", "_low", "_high")
_SAVING: dict[str, dict[str, Any]] = {
    ".svg": {"metadata": {"Date": None}},
    ".pdf": {"metadata": {"CreationDate": None}},
    ".png": {"pil_kwargs": {"compress_level": 3}},
}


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

    def _repr_png_(self) -> bytes | None:
        return self.figure._repr_png_() if isinstance(self.figure, _Figure) else None


def panels(count: int, columns: int = 3, height: float = 2.8, share: bool = True) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = _Figure(figsize=(_WIDTHS.get(columns, 3.3 * columns), height * rows + 0.8), layout="constrained")
    # Without the gap, a panel's title reads as part of the axis label above it.
    axes = list(figure.subplots(rows, columns, sharey=share, squeeze=False, gridspec_kw={"hspace": 0.08}).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[:].set_color(_AXIS)
        panel.tick_params(labelsize=9, color=_AXIS)
        panel.set_axisbelow(True)
        # Ticks take most of the time of drawing, and small panels read better with few.
        panel.locator_params(nbins=6 if len(axes) == 1 else 5, steps=[1, 2, 5, 10])
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def describe(settings: Mapping[str, Any]) -> str:
    return "\n".join(f"{literal(name)} = {_level(value)}" for name, value in settings.items())


def _level(value: object) -> str:
    return "unset" if value is None else str(value).removesuffix(".0") if type(value) is float else literal(value)


def legend(figure: Figure, of: Axes | Sequence[Line2D]) -> None:
    """Of a panel's labelled artists or of these marks, below the panels, in as many columns as fit."""
    handles, labels = of.get_legend_handles_labels() if isinstance(of, Axes) else (of, [str(m.get_label()) for m in of])
    columns = next(
        n for n in (4, 3 - (len(labels) == 4), 2, 1) if n == 1 or _legend_inches(labels, n) < figure.get_figwidth()
    )
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)


def _legend_inches(labels: Sequence[str], columns: int) -> float:
    return sum(0.62 + 0.068 * max(part, default=0) for part in np.array_split(list(map(len, labels)), columns))


def titled_panels(settings: Sequence[Mapping[str, Any]], height: float = 2.8) -> tuple[Figure, list[Axes]]:
    """One panel for each of the first MAX_PANELS sets of settings."""
    # A title has a line for each setting, and `height` has room for three.
    height += _LINE * max(max(map(len, settings[:MAX_PANELS]), default=0) - 3, 0)
    figure, axes = panels(min(len(settings), MAX_PANELS), columns=2 if len(settings) == 4 else 3, height=height)
    for panel, named in zip(axes, settings, strict=False):
        panel.set_title(describe(named), size=9, y=1)  # With no `y`, every drawing measures the ticks again.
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
    if _among_real(sample, among):
        if span:
            panel.axvspan(*span, color=_SHADE, linewidth=0, zorder=0)
        else:
            panel.set_facecolor(_SHADE)


def _among_real(sample: Summarised, among: Sequence[Summarised]) -> bool:
    return sample.summary["simulated"] and not all(other.summary["simulated"] for other in among)


def sweep(
    name: str, title: str, caption: str, samples: Sequence[Summarised], curves: Mapping[str, tuple[str, str]]
) -> Plot:
    """Shares against the swept setting with the most values, in one panel for each combination of the others.

    `curves` gives each measure its label and colour.
    """
    if len(samples) == 1:
        return Plot(name, title, caption, _bars(samples[0], curves), _summaries(samples, curves))
    everywhere = [setting for setting in samples[0].swept if all(setting in sample.swept for sample in samples)]
    values = {setting: list(dict.fromkeys(sample.swept[setting] for sample in samples)) for setting in everywhere}
    numeric = [setting for setting in values if all(type(value) in (int, float) for value in values[setting])]
    across = max(numeric or values, key=lambda setting: len(values[setting]), default="")
    levels = sorted(values[across]) if numeric else values.get(across, [""])
    at = _spacing(levels) if numeric else list(map(float, range(len(levels))))
    place = dict(zip(levels, at, strict=True))

    # A setting that only some conditions have, such as a manager's model, gets panels only if it tells any apart.
    distinct = len({tuple(sample.swept[setting] for setting in everywhere) for sample in samples}) == len(samples)
    # Nor does a role whose model follows the one on the axis: each of its panels would hold one point.
    same = [k for k in values if k == across or (not numeric and all(s.swept[k] == s.swept[across] for s in samples))]
    groups = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: place[sample.swept.get(across, "")]):
        others = ((k, v) for k, v in sample.swept.items() if k not in same and (k in everywhere or not distinct))
        groups[tuple(others)].append(sample)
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
            mean, low, high = _estimates(group, measure)
            style = "osD^"[number % 4] + ("-" if numeric else "")
            panel.errorbar(
                x, mean, [mean - low, high - mean], fmt=style, color=colour, label=label, ms=4.5, elinewidth=0.8
            )
        stride = -(-len(at) // 12)
        _label_levels(panel, at[::stride], levels[::stride], letters=50 if len(axes) == 1 else 90 // min(len(axes), 3))
        panel.locator_params(axis="y", steps=[1, 2, 2.5, 5, 10])
        panel.grid(axis="y", color=GRID)
        panel.set(xlabel=across, xlim=(at[0] - gap / 2, at[-1] + gap / 2), ylim=(-0.03, 1.03))
    axes[0].set_ylabel("share")
    legend(figure, axes[0])
    return Plot(name, title, caption + omitted(len(groups), len(axes)), figure, _summaries(samples, curves))


def _label_levels(panel: Axes, at: Sequence[float], levels: Sequence[object], letters: int) -> None:
    """Label an axis that is so many letters wide. Long names are wrapped if they have room, and slanted if not."""
    labels, each = list(map(_level, levels)), letters // len(levels) - 2
    if sum(map(len, labels)) <= letters:
        panel.set_xticks(at, labels)
    elif each >= 10:
        panel.set_xticks(at, ["\n".join(_wrapped(label, FontProperties(size=9), 0.075 * each)) for label in labels])
    else:
        panel.set_xticks(at, labels, rotation=20, ha="right")


def _bars(sample: Summarised, curves: Mapping[str, tuple[str, str]]) -> Figure:
    figure, (panel,) = titled_panels([sample.swept], height=2.6)
    for x, (measure, (label, colour)) in enumerate(curves.items()):
        mean, low, high = _estimates([sample], measure)
        panel.bar(x, mean, width=0.55, color=colour, alpha=0.3, label=label)
        panel.errorbar(x, mean, [mean - low, high - mean], fmt="o", color=colour, ms=4.5, elinewidth=1.2)
    panel.set_xticks(range(len(curves)), [textwrap.fill(label, 13) for label, _ in curves.values()])
    panel.grid(axis="y", color=GRID)
    panel.set(xlim=(-0.6, len(curves) - 0.4), ylim=(-0.03, 1.03), ylabel="share")
    return figure


def _spacing(levels: Sequence[float]) -> list[float]:
    """Levels that multiply are spread on a logarithmic axis."""
    multiply = len(levels) > 2 and levels[0] > 0 and all(right >= 2 * left for left, right in pairwise(levels))
    return [math.log2(level) if multiply else level for level in levels]


def measures(samples: Sequence[Summarised], names: Sequence[str]) -> Plot:
    """A panel for each measure, with a row for each condition. It suits any game."""
    shown = samples[:_MOST_ROWS]
    labels = [describe(sample.swept).replace("\n", ", ") or "all trials" for sample in shown]
    figure, axes = panels(min(len(names), MAX_PANELS), height=0.8 + 0.3 * len(shown))
    figure.set_figwidth(figure.get_figwidth() + 0.07 * max(max(map(len, labels)) - 20, 0))
    for panel, name in zip(axes, names, strict=False):
        mean, low, high = _estimates(shown, name)
        panel.hlines(range(len(shown)), low, high, color=BLUE, linewidth=1.5)
        panel.plot(mean, range(len(shown)), "o", color=BLUE)
        panel.set_title(literal(name.replace("_", " ")), size=10)
        panel.grid(axis="x", color=GRID)
        for row, sample in enumerate(shown):
            if _among_real(sample, samples):
                panel.axhspan(row - 0.5, row + 0.5, color=_SHADE, linewidth=0, zorder=0)
    axes[0].set_yticks(range(len(shown)), labels)
    axes[0].set_ylim(len(shown) - 0.5, -0.5)
    caption = "Means with 95% intervals over trials." + omitted(len(names), len(axes))
    caption += f" Only the first {len(shown)} of {len(samples)} conditions are drawn." * (len(shown) < len(samples))
    return Plot("measures", "Measures", caption, figure, _summaries(samples, names))


def _estimates(samples: Sequence[Summarised], name: str) -> NDArray[np.float64]:
    return np.array([[sample.summary[name + end] for sample in samples] for end in _ENDS], float)


def _summaries(samples: Sequence[Summarised], names: Iterable[str]) -> list[dict[str, Any]]:
    columns = ["trials", *(name + end for name in names for end in _ENDS)]
    return [keyed(sample, {column: sample.summary.get(column) for column in columns}) for sample in samples]


def keyed(sample: Summarised, row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of a figure's data, led by the columns that say which condition it is from."""
    return {**{name: sample.summary.get(name) for name in ("condition", "model", "simulated")}, **sample.swept, **row}


def widen(figure: Figure) -> None:
    """Make room for the names of a chart's rows."""
    names = (line for label in figure.axes[0].get_yticklabels() for line in label.get_text().splitlines())
    figure.set_figwidth(max(figure.get_figwidth(), min(3.3 + 0.065 * max(map(len, names), default=0), 12)))


def wrap_titles(figure: Figure) -> None:
    """Break each panel's title into lines that fit over it, and make the figure taller by the lines that are added."""
    added: dict[int, int] = defaultdict(int)
    for panel in figure.axes:
        if (cell := panel.get_subplotspec()) is None:
            continue
        inches = (figure.get_figwidth() - _MARGIN) * len(cell.colspan) / cell.get_gridspec().ncols - _GAP
        for title in _titles(panel):
            lines = title.get_text().split("\n")
            wrapped = [part for line in lines for part in _wrapped(line, title.get_fontproperties(), inches)]
            title.set_text("\n".join(wrapped))
            added[cell.rowspan.start] = max(added[cell.rowspan.start], len(wrapped) - len(lines))
    figure.set_figheight(figure.get_figheight() + _LINE * sum(added.values()))


def _titles(panel: Axes) -> list[Text]:
    """Return a panel's titles. Matplotlib names only the central one, so they are known by their words."""
    words = {panel.get_title("left"), panel.get_title(), panel.get_title("right")} - {""}
    texts = (child for child in panel.get_children() if isinstance(child, Text) and child not in panel.texts)
    return [text for text in texts if text.get_text() in words]


def _wrapped(line: str, font: FontProperties, inches: float) -> list[str]:
    """Break a line after spaces and the marks inside models' names, or else anywhere."""

    def fits(text: str) -> bool:
        return bool(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] <= 72 * inches)

    if fits(line):
        return [line]
    lines = [""]
    for word in re.split(r"(?<=[ :/_-])", line):
        for piece in [word] if fits(word) else re.findall(r"\\\$|.", word):
            if not fits(lines[-1] + piece):
                lines.append("")
            lines[-1] += piece
    return [part.rstrip() for part in lines]


def mark(figure: Figure, notice: str) -> None:
    figure.suptitle(textwrap.fill(notice, int(14 * figure.get_figwidth())), x=0.01, ha="left", size=9, color=VERMILION)


def save(figure: Figure, *paths: Path) -> None:
    """Save in the format of each suffix. The same figure gives the same bytes, and a PDF has no Type 3 font."""
    wrap_titles(figure)
    # Laying out takes as long as drawing, so it is done once for all formats.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with rc_context({"svg.hashsalt": "swarmlens", "pdf.fonttype": 42}):
        figure.set_layout_engine(None)
        for path in paths:
            suffix = path.suffix.lower()
            with replacing(path) as draft:
                figure.savefig(draft, format=suffix[1:], dpi=_DPI, **_SAVING.get(suffix, {}))
    figure.set_layout_engine(engine)


def coordinates(figure: Figure) -> Iterator[dict[str, Any]]:
    """The points, bars, bands and cells of a figure, in the units of its axes."""
    for number, panel in enumerate(figure.axes, 1):
        title = " ".join((panel.get_title() or panel.get_title("left")).split())
        for count, (artist, points) in enumerate(_drawn(panel), 1):
            label = str(artist.get_label() or "_")
            series = f"series {count}" if label.startswith("_") else label
            for point in points:
                yield {"panel": number, "title": title, "series": series, **dict(zip("xyz", point, strict=False))}


def _drawn(panel: Axes) -> Iterator[tuple[Artist | BarContainer, Iterable[Sequence[float]]]]:
    for line in panel.lines:
        yield line, np.asarray(line.get_xydata()).tolist()
    for bars in (container for container in panel.containers if isinstance(container, BarContainer)):
        lying = bars.orientation == "horizontal"
        yield bars, [(b.get_width(), b.get_center()[1]) if lying else (b.get_center()[0], b.get_height()) for b in bars]
    for drawn in [*panel.collections, *panel.images]:
        if isinstance(drawn, PathCollection):
            yield drawn, np.asarray(drawn.get_offsets()).tolist()
        elif isinstance(drawn, LineCollection | PolyCollection):
            yield drawn, [point for path in drawn.get_paths() for point in np.asarray(path.vertices).tolist()]
        elif (cells := drawn.get_array()) is not None and cells.ndim == 2:
            yield drawn, [(x, y, z) for y, row in enumerate(cells.tolist()) for x, z in enumerate(row)]
