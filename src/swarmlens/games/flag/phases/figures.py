"""The games laid over the theory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from swarmlens import plotting
from swarmlens.games.flag.phases import comparison
from swarmlens.games.flag.phases.comparison import PhaseSample
from swarmlens.kit import Row, families, with_fit
from swarmlens.plotting import BLUE, GREY, VERMILION, Plot
from swarmlens.theory import phase_diagram
from swarmlens.theory.figures import COLOURS, draw_phases, sizes_axis

_ENDINGS = (("correct consensus", "o"), ("wrong consensus", "s"), ("split", "D"))
_CURVES = {
    "accuracy": ("the games", BLUE, "o-"),
    "paper_accuracy": ("theory, with the paper's values", GREY, "^:"),
    "fitted_accuracy": ("theory, fitted", VERMILION, "s--"),
}


def figures(samples: Sequence[PhaseSample]) -> Iterator[Plot]:
    yield _diagrams(samples)
    yield _accuracy(samples)


def _diagrams(samples: Sequence[PhaseSample]) -> Plot:
    views = [(*found, *model) for found in families(samples, "agents") for model in comparison.models(found[1]).items()]
    figure, axes = plotting.panels(min(len(views), plotting.MAX_PANELS), columns=2, height=4.2)
    figure.set_figwidth(11)
    shares, data = np.linspace(0, 1, 101).tolist(), list[Row]()
    for panel, (shared, family, name, model) in zip(axes, views, strict=False):
        sizes = [sample.settings.agents for sample in family]
        margin = 2 * (max(sizes) / min(sizes)) ** 0.3  # Room for the names of the phases.
        span = np.geomspace(max(min(sizes) / 2, 1), margin * max(sizes), 33).round().astype(int)
        columns = sorted({*span.tolist(), *sizes})
        solved, at = np.unique(np.minimum(columns, comparison.MAX_SOLVED_AGENTS), return_inverse=True)
        diagram = phase_diagram(solved.tolist(), shares, model.evidence, model.bias)[at]
        draw_phases(panel, columns, shares, diagram, at_edge=True)
        runs = comparison.placed(family)
        for phase, (label, marker) in enumerate(_ENDINGS):
            counts = Counter((run.agents, round(run.share * 50) / 50) for run in runs if run.phase == phase)
            x, y = np.reshape(list(counts), (-1, 2)).T
            area = 14 * np.array(list(counts.values())) * min(1, 60 * len(sizes) / max(len(runs), 1))
            style: dict[str, Any] = {"c": COLOURS[phase], "marker": marker, "edgecolors": "black", "linewidths": 0.5}
            panel.scatter(x * 1.13 ** (phase - 1), y, area, alpha=0.85, zorder=3, clip_on=False, **style)
            panel.scatter([], [], 30, label=label, **style)
        real = any(not sample.summary["simulated"] for sample in samples)
        lines = [
            plotting.describe(shared) + (" (SIMULATED)" if real and family[0].summary["simulated"] else ""),
            f"{name}: evidence = {model.evidence:.2f}, bias = {model.bias:z.2f}",
        ]
        panel.set_title("\n".join(lines).strip(), size=9)
        data += [shared | run._asdict() for run in runs if name == "paper"]
    plotting.legend(figure, axes[0])
    caption = (
        "Behind is the theory's likeliest outcome, darker where surer, with the paper's values and with those fitted "
        "to these games. In front, each game stands at its size and measured rival share, coloured by how it ended. "
        "Marks are nudged sideways, and their area counts games."
    )
    return Plot("phases", "Games on the phase diagram", caption + plotting.omitted(len(views), len(axes)), figure, data)


def _accuracy(samples: Sequence[PhaseSample]) -> Plot:
    groups, rows = families(samples, "agents"), {row["condition"]: row for row in with_fit(comparison.by_size, samples)}
    figure, axes = plotting.titled_panels([shared for shared, _ in groups], height=3.2)
    for panel, (_, family) in zip(axes, groups, strict=False):
        plotting.shade(panel, family[0], samples)
        own = sorted((rows[sample.summary["condition"]] for sample in family), key=lambda row: row["agents"])
        sizes = [row["agents"] for row in own]
        for number, (name, (label, colour, style)) in enumerate(_CURVES.items()):
            mean, low, high = np.array([[row.get(name + end) for row in own] for end in ("", "_low", "_high")], float)
            x = np.multiply(sizes, 1.04 ** (number - 1))
            panel.errorbar(x, mean, [mean - low, high - mean], fmt=style, c=colour, label=label, ms=4.5, elinewidth=0.8)
        sizes_axis(panel, sizes)
    axes[0].set(ylabel="accuracy", ylim=(-0.03, 1.03))
    plotting.legend(figure, axes[0])
    caption = (
        "The games' accuracy among valid answers, and the theory's averaged over each game's measured rival share. "
        "Games with no zealot are in neither. Bars are 95% intervals over games."
    ) + plotting.omitted(len(groups), len(axes))
    return Plot("theory_accuracy", "Accuracy beside the theory", caption, figure, list(rows.values()))
