"""The theory's figures, as Matplotlib figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.ndimage import distance_transform_edt

from swarmlens import plotting, stats
from swarmlens.plotting import BLUE, GREEN, GREY, ORANGE, VERMILION
from swarmlens.theory.gossip import Gossip
from swarmlens.theory.swarm import Swarm
from swarmlens.theory.zealots import MEASURES, PHASES, Floats, Zealots, phase_chances

COLOURS = (BLUE, VERMILION, GREEN, GREY, ORANGE)
"""For the four outcomes, of which the first three name the phases."""


def sizes_axis(panel: Axes, agents: Sequence[int]) -> None:
    """A logarithmic axis, marked at the sizes themselves if they are few, and as often as the labels have room."""
    sizes = sorted(set(agents))
    powers = [2**power for power in range(int(sizes[-1]).bit_length()) if 2**power >= sizes[0]]
    room, ticks = (sizes[-1] / sizes[0]) ** ((len(str(sizes[-1])) + 1) / 40), list[int]()
    for tick in sizes if len(sizes) < 9 or len(powers) < 2 else powers:
        if not ticks or tick >= ticks[-1] * room:
            ticks.append(tick)
    panel.set(xscale="log", xlabel="agents")
    panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    panel.minorticks_off()


def draw_phases(
    panel: Axes, agents: Sequence[int], rival_shares: Sequence[float], diagram: Floats, at_edge: bool = False
) -> None:
    """Colour each place of a `phase_diagram` by its likeliest outcome, more deeply where that is surer.

    With `at_edge` the phases are named down the right side, which leaves the rest clear for marks.
    """
    chances = phase_chances(diagram).transpose(1, 0, 2)
    phase, depth = chances.argmax(axis=2), 0.75 * chances.max(axis=2, keepdims=True) - 0.15
    tint = 1 - depth * (1 - np.array([to_rgb(colour) for colour in COLOURS])[phase])
    x, y = _edges(np.log(agents)), _edges(np.array(rival_shares))
    panel.pcolormesh(np.exp(x), y, tint, rasterized=True)
    # Each name goes where its phase is widest, as the eye sees it.
    across, up = np.linspace(x[0], x[-1], 82)[1:-1], np.linspace(y[0], y[-1], 122)[1:-1]
    seen = phase[np.ix_(np.searchsorted(y, up) - 1, np.searchsorted(x, across) - 1)]
    for number in np.unique(seen[:, -1] if at_edge else seen):
        name = PHASES[number].replace(" ", "\n", 1)
        if at_edge:
            height = np.median(up[seen[:, -1] == number])
            panel.text(np.exp(across[-1]), height, name, ha="right", va="center", size=8, weight="bold")
            continue
        room = distance_transform_edt(np.pad(seen == number, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(room.argmax(), room.shape)
        panel.text(np.exp(across[column]), up[row], name, ha="center", va="center", size=11, weight="bold")
    sizes_axis(panel, agents)
    panel.set(ylabel="rival share of the zealots", xlim=np.exp(x[[0, -1]]), ylim=(y[0], y[-1]))


def _edges(centres: Floats) -> Floats:
    if len(centres) == 1:
        return np.asarray(centres + np.array([-0.5, 0.5]))
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def phases(agents: Sequence[int], rival_shares: Sequence[float], diagram: Floats, title: str = "") -> Figure:
    figure, (panel,) = plotting.panels(1, height=4.2)
    draw_phases(panel, agents, rival_shares, diagram)
    panel.set_title(f"The likeliest outcome, darker where surer\n{title}".strip(), size=10)
    return figure


def outcomes(model: Zealots, rows: Sequence[Mapping[str, float]], note: str = "") -> Figure:
    """Outcomes and coverage against size. A row holds `agents`, `Zealots.outcomes` and `Zealots.coverage`.

    An outcome X that comes with X_low and X_high is drawn with that interval.
    """
    figure, axes = plotting.panels(2, height=3.2)
    rows = sorted(rows, key=lambda row: row["agents"])
    agents = [int(row["agents"]) for row in rows]
    for panel, names in zip(axes, (MEASURES, model.coverage(1)), strict=True):
        for name, colour in zip(names, COLOURS, strict=False):
            panel.plot(agents, [row[name] for row in rows], "o-", ms=3, color=colour, label=name.replace("_", " "))
            if f"{name}_low" in rows[0]:
                _, low, high = stats.from_columns(rows, name)
                panel.vlines(agents, low, high, color=colour)
        sizes_axis(panel, agents)
        panel.grid(axis="y", color=plotting.GRID)
        panel.legend(frameon=False, fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    axes[0].set(ylabel="chance", ylim=(-0.03, 1.03), yticks=np.linspace(0, 1, 6))
    figure.suptitle(f"{_settings(model)}\n{note}".strip(), size=10)
    return figure


def drift(model: Zealots) -> Figure:
    figure, (panel,) = plotting.panels(1, height=3.2)
    x = np.linspace(0, 1, 201)
    panel.axhline(0, color=GREY, linewidth=0.6)
    panel.plot(x, model.drift(x), color=BLUE)
    for point in model.fixed_points():
        panel.plot(point.x, 0, "o", color="black", mfc="black" if point.stability == "stable" else "white")
        panel.annotate(point.stability, (point.x, 0), (0, 8), textcoords="offset points", ha="center", size=9)
    panel.set(xlabel="share of the ambiguous agents that hold the truth", ylabel="mean change a round")
    panel.set_title(_settings(model), size=10)
    return figure


def law(swarm: Swarm, chances: Floats, note: str = "") -> Figure:
    figure, (panel,) = plotting.panels(1, height=3.2)
    panel.stairs(chances, swarm.truth + np.arange(len(chances) + 1) - 0.5, fill=True, color=BLUE)
    panel.locator_params(axis="x", integer=True)
    panel.set(xlabel="agents that hold the truth", ylabel="chance", xlim=(-0.5, swarm.agents + 0.5))
    panel.set_title(f"{_settings(swarm)}\n{note}".strip(), size=10)
    return figure


def gossip(models: Sequence[Gossip], steps: Sequence[Floats], agreements: Sequence[Floats]) -> Figure:
    """Each model's runs (runs by steps of U), beside the mean-field law where it applies."""
    differing = [name for name in vars(models[0]) if len({getattr(model, name) for model in models}) > 1]
    figure, axes = plotting.titled_panels([{name: getattr(m, name) for name in differing or vars(m)} for m in models])
    for panel, model, at, runs in zip(axes, models, steps, agreements, strict=False):
        rounds = at / model.agents
        panel.plot(rounds, runs[:8].T, color=GREY, linewidth=0.5, alpha=0.6)
        panel.plot([], [], color=GREY, linewidth=0.5, label="single runs")
        panel.plot(rounds, runs.mean(axis=0), color=BLUE, label="mean of all runs")
        if model.neutral:
            panel.plot(rounds, model.agreement(at), "--", color=VERMILION, label="mean-field law")
        panel.set(xlabel="round", ylim=(0, 1.03))
    axes[0].set_ylabel("agreement U")
    plotting.legend(figure, axes[0])
    return figure


def _settings(model: object) -> str:
    return plotting.describe(vars(model)).replace("\n", ", ").replace("_", " ")
