"""The figures of a patch and of an attribution."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from swarmlens import plotting, stats
from swarmlens.circuits.circuit import INVALID
from swarmlens.circuits.closeness import earliest_paths
from swarmlens.interpret.attribution import Suspects
from swarmlens.plotting import BLUE, GREEN, GREY, VERMILION, Plot
from swarmlens.report.marks import figure_notice
from swarmlens.trials.game import Row

_MOST_FAINT_CONTACTS, _MOST_AGENTS_WITH_BELIEFS = 700, 64
_PALE = "#BBBBBB"
_BARS = {"score": "score S", "twin_score": "twin score\n(TWIN: predicted)", "effect": "effect of patch"}


def paired(rows: Sequence[Row], about: Row) -> Plot:
    clock, *columns = rows[0]
    names = [column.removesuffix("_original") for column in columns[::2]]
    figure, axes = plotting.panels(
        min(len(names), plotting.MAX_PANELS), height=3, share=all("share" in n for n in names)
    )
    marks = len(rows) < 25
    for panel, name in zip(axes, names, strict=False):
        # The original is the broader, so that it shows where the two coincide.
        for arm, colour, style, size in (("original", _PALE, "o-", 4), ("patched", BLUE, "s-", 1.3)):
            points = [(row[clock], row[f"{name}_{arm}"]) for row in rows if row[f"{name}_{arm}"] is not None]
            label = plotting.literal(f"with {about['edits']}"[:80]) if arm == "patched" else arm
            panel.plot(*zip(*points, strict=True), style, color=colour, label=label, lw=size, ms=marks * (2.5 + size))
        panel.set(xlabel=clock, ylabel=plotting.literal(name.replace("_", " ")))
        if "share" in name:
            panel.set_ylim(-0.03, 1.03)
    plotting.legend(figure, axes[0])
    caption = "One trial and its patched form, on the same schedule." + plotting.omitted(len(names), len(axes))
    return _marked(Plot(f"patch-{about['trial']}", "A patch beside its original", caption, figure, rows), about)


def social_circuit(suspects: Suspects, rows: Sequence[Row], source: int) -> Plot:
    agents = len(rows)
    bars = {name: label for name, label in _BARS.items() if name in rows[0]}
    figure, axes = plotting.panels(1 + len(bars), columns=4, height=min(max(3.2, 0.22 * agents), 8))
    figure.set_figwidth(10)
    grid = axes[0].get_gridspec()
    assert grid is not None
    grid.set_width_ratios([5, *[1] * len(bars)])
    _draw_circuit(axes[0], suspects, source)
    everyone, colours = np.arange(agents), [GREEN if agent == source else GREY for agent in range(agents)]
    for panel, name in zip(axes[1:], bars, strict=True):
        values = np.array([row[name] for row in rows])
        if agents <= _MOST_AGENTS_WITH_BELIEFS:
            panel.barh(everyone, values, color=colours, height=0.6)
        else:  # A bar would be thinner than a pixel.
            panel.hlines(everyone, 0, values, GREY, lw=0.8)
            panel.hlines(source, 0, values[source], GREEN, lw=2)
        panel.axvline(0, color="black", linewidth=0.6)
        panel.set_xlabel(bars[name])
        panel.locator_params(axis="x", nbins=2)
        if f"{name}_low" in rows[0]:
            _, low, high = stats.from_columns(rows, name)
            panel.hlines(everyone, low, high, "black", lw=0.8 if agents <= _MOST_AGENTS_WITH_BELIEFS else 0.2)
    plotting.legend(figure, axes[0])
    caption = (
        f"Each row is an agent, and each line a message. The bold lines are the earliest paths from agent {source}. "
        "Marks give each agent's belief at each poll of the recorded trial."
    )
    return _marked(Plot(f"circuit-{rows[0]['trial']}", "The social circuit", caption, figure, rows), rows[0])


def _draw_circuit(panel: Axes, suspects: Suspects, source: int) -> None:
    contacts, circuit, record = suspects.contacts, suspects.table.circuit, suspects.record
    agents, protocol = contacts.agents, suspects.table.settings.protocol
    if protocol == "pairwise":
        end = contacts.times / agents
        start = end - 0.8 / agents
    else:  # Reports take the first half of their round, and reach the others in the second.
        rounds = np.ceil(contacts.times / (agents + (protocol == "manager")))
        end = rounds - 0.5 * (contacts.listeners == agents)
        start = end - 0.5
    lines = np.stack([np.column_stack([start, contacts.speakers]), np.column_stack([end, contacts.listeners])], axis=1)
    if len(lines) <= _MOST_FAINT_CONTACTS:
        panel.add_collection(LineCollection(list(lines), colors="#CCCCCC", linewidths=0.6, label="message", zorder=1))
    first, bold = earliest_paths(contacts, source), 1.8 if agents <= _MOST_AGENTS_WITH_BELIEFS else 0.5
    # What has reached an agent waits there until the agent passes it on.
    reached = {source: 0.0} | dict(zip(contacts.listeners[first].tolist(), end[first].tolist(), strict=True))
    waits = [[(reached[int(speaker)], speaker), (time, speaker)] for (time, speaker), _ in lines[first]]
    label = f"earliest paths from agent {source}"
    panel.add_collection(LineCollection([*lines[first], *waits], colors=GREEN, linewidths=bold, label=label, zorder=2))
    panel.scatter(end[first], contacts.listeners[first], s=6 * bold**2, color=GREEN, zorder=3, linewidths=0)
    if agents <= _MOST_AGENTS_WITH_BELIEFS:
        ends, times = circuit.poll_ends[: len(record.rounds)], np.array(record.rounds)[:, None]
        polled = ends[:, None] + np.arange(-circuit.poll_size, 0)
        right, silent = record.answers[polled] == record.truth, record.answers[polled] == INVALID
        for shown, colour, marker, name in (
            (right, BLUE, "o", "holds the truth"),
            (~right & ~silent, VERMILION, "x", "holds another"),
            *[(silent, GREY, "_", "no valid answer")] * bool(silent.any()),
        ):
            x, y = np.broadcast_to(times, shown.shape)[shown], circuit.agent[polled][shown]
            panel.scatter(x, y, s=18, color=colour, marker=marker, label=name, zorder=4, linewidths=1)
    hub = {"broadcast": ["board"], "manager": ["manager"]}.get(protocol, [])
    ticks = list(range(0, agents, -(-agents // 32)))
    panel.set_yticks(ticks + [agents] * len(hub), [*map(str, ticks), *hub])
    last = float(circuit.poll_rounds[-1])
    panel.set(xlabel="round", ylabel="agent", xlim=(-0.015 * last, 1.015 * last), ylim=(agents + len(hub) - 0.4, -0.6))


def _marked(plot: Plot, about: Row) -> Plot:
    if notice := figure_notice([about]):
        plotting.mark(plot.figure, notice)
    return plot
