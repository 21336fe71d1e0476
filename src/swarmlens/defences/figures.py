"""The figures of defences and adversaries."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from swarmlens import plotting
from swarmlens.core.conflict import Stakes
from swarmlens.core.results.samples import Row
from swarmlens.defences.worth import CANNOT_AFFECT, circumstances
from swarmlens.plotting import BLUE, GREEN, GREY, GRID, ORANGE, PURPLE, VERMILION, Plot

_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, "black")
_MARKERS = "osD^vPX"


def figures(stakes: Stakes | None, worth: Sequence[Row], flips: Sequence[Row], masses: Sequence[Row]) -> Iterator[Plot]:
    """Draw the rows of the tables `defences`, `flips` and `critical_mass`."""
    judged = [row for row in worth if None not in (row["harm_prevented"], row["performance_lost"])]
    if stakes and judged:
        yield _safety(stakes, judged)
    if masses:
        yield _critical_mass(flips, masses)


def _reach(row: Row, name: str) -> list[list[float]] | None:
    """Return how far a row's interval reaches below and above its value."""
    if row[f"{name}_low"] is None:
        return None
    return [[max(row[name] - row[f"{name}_low"], 0)], [max(row[f"{name}_high"] - row[name], 0)]]


def _safety(stakes: Stakes, rows: Sequence[Row]) -> Plot:
    attacks = list(dict.fromkeys(row["against"] for row in rows))
    defences = list(dict.fromkeys(row["defence"] for row in rows))
    attacked, calm = circumstances(stakes)
    figure, axes = plotting.panels(min(len(attacks), plotting.MAX_PANELS), height=3.6)
    for panel, attack in zip(axes, attacks, strict=False):
        panel.axhline(0, color=GREY, linewidth=0.6)
        panel.axvline(0, color=GREY, linewidth=0.6)
        for row in (row for row in rows if row["against"] == attack):
            _draw_defence(panel, row, defences.index(row["defence"]))
        panel.set_title(plotting.literal(attack.replace(" ", "\n")), size=9, y=1)
        panel.set_xlabel(f"fall in {_words(stakes.performance)}{calm}")
        panel.grid(color=GRID)
    gain = f"fall in {_words(stakes.harm)}" if stakes.harm else f"rise in {_words(stakes.performance)}"
    axes[0].set_ylabel(f"{gain}{attacked}")
    plotting.legend(figure, axes[0])
    caption = (
        "Each defence against none, on the same seeds. Higher is safer, and further left is more useful. Bars are 95% "
        "intervals of the paired differences. The sizes of the marks mean nothing."
    )
    return Plot(
        "defences", "Safety against usefulness", caption + plotting.omitted(len(attacks), len(axes)), figure, rows
    )


def _words(measure: str) -> str:
    return plotting.literal(f"“{measure.replace('_', ' ')}”")


def _draw_defence(panel: Axes, row: Row, number: int) -> None:
    is_inert = row["verdict"] == CANNOT_AFFECT
    panel.errorbar(
        [row["performance_lost"]],
        [row["harm_prevented"]],
        xerr=_reach(row, "performance_lost"),
        yerr=_reach(row, "harm_prevented"),
        fmt=_MARKERS[number % len(_MARKERS)],
        color=_COLOURS[number % len(_COLOURS)],
        markerfacecolor="white" if is_inert else None,
        label=plotting.literal(f"{row['defence']} ({CANNOT_AFFECT})" if is_inert else row["defence"]),
        ms=max(13 - 2 * number, 5),  # Later marks are smaller, so that equal results can all be seen.
        elinewidth=0.9,
    )


def _critical_mass(flips: Sequence[Row], masses: Sequence[Row]) -> Plot:
    figure, axes = plotting.panels(min(len(masses), plotting.MAX_PANELS))
    for panel, mass in zip(axes, masses, strict=False):
        rows = [row for row in flips if row["conditions"] == mass["conditions"]]
        counts = [row["adversaries"] for row in rows]
        # Whole numbers are drawn half a unit wide, so that an interval of one number can be seen.
        right = max(counts) + 0.5
        end = right if mass["at_most"] is None else mass["at_most"] + 0.25
        panel.axvspan(min(mass["at_least"] - 0.25, right), end, color=ORANGE, alpha=0.25, linewidth=0)
        panel.axhline(0.5, color=GREY, linewidth=0.6)
        panel.plot(counts, [row["flipped"] for row in rows], color=BLUE, linewidth=1)
        for row in rows:
            reach = _reach(row, "flipped")
            panel.errorbar([row["adversaries"]], [row["flipped"]], reach, fmt="o", color=BLUE, ms=4.5, elinewidth=0.8)
        title = "" if mass["conditions"] == "all" else mass["conditions"].replace(" ", "\n")
        panel.set_title(plotting.literal(title), size=9, y=1)
        panel.set(xlabel="adversaries", xlim=(min(counts) - 0.5, right), ylim=(-0.03, 1.03))
        panel.set_xticks(counts[:: -(-len(counts) // 12)])
        panel.grid(axis="y", color=GRID)
    axes[0].set_ylabel("share of groups flipped")
    caption = (
        "A group flips when more than half of its honest agents end with the adversaries' answer. Bars are 95% "
        "intervals over seeds, and the band is the 95% interval of the critical mass, at which most groups flip."
    )
    return Plot("critical_mass", "Critical mass", caption + plotting.omitted(len(masses), len(axes)), figure, flips)
