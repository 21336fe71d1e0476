"""The figures of a patch and of an attribution."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from swarmlens import plotting, stats
from swarmlens.analysis.attribution import Suspects
from swarmlens.circuits.circuit import INVALID, Indices
from swarmlens.circuits.closeness import Contacts, earliest_paths
from swarmlens.core.results.samples import Row
from swarmlens.models.aliases import aliased
from swarmlens.plotting import BLUE, GREEN, GREY, VERMILION, Plot
from swarmlens.report.marks import figure_notice

_MOST_FAINT_CONTACTS, _MOST_NUMBERED, _MOST_WITH_BELIEFS = 700, 40, 200
_PALE, _TINT = "#BBBBBB", 0.22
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
            label = _with_edits(about) if arm == "patched" else arm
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
    numbered = agents <= _MOST_NUMBERED
    row_of = np.arange(agents + 1) if numbered else _as_a_tree(suspects.contacts, source)
    _draw_paths(axes[0], suspects, source, row_of, numbered)
    if believing := agents <= _MOST_WITH_BELIEFS:
        _draw_beliefs(axes[0], suspects, row_of, numbered)
    everyone, colours = row_of[:agents], [GREEN if agent == source else GREY for agent in range(agents)]
    for panel, name in zip(axes[1:], bars, strict=True):
        values = np.array([row[name] for row in rows])
        if numbered:
            panel.barh(everyone, values, color=colours, height=0.6)
        else:  # A bar would be thinner than a pixel.
            panel.hlines(everyone, 0, values, GREY, lw=0.8)
            panel.hlines(row_of[source], 0, values[source], GREEN, lw=2)
        panel.axvline(0, color="black", linewidth=0.6)
        panel.set_xlabel(bars[name])
        panel.locator_params(axis="x", nbins=2)
        if f"{name}_low" in rows[0]:
            _, low, high = stats.from_columns(rows, name)
            panel.hlines(everyone, low, high, "black", lw=0.8 if numbered else 0.2)
    plotting.legend(figure, axes[0])
    caption = f"Each row is an agent, and each line a message. Green lines are the earliest paths from agent {source}."
    caption += " Agents are ordered so that no two paths cross." * (not numbered)
    caption += " Colours give each agent's belief at each poll of the recorded trial." * believing
    return _marked(Plot(f"circuit-{rows[0]['trial']}", "The social circuit", caption, figure, rows), rows[0])


def _as_a_tree(contacts: Contacts, source: int) -> Indices:
    """A row for each agent and the hub. Below each come those that it reached first, the latest nearest."""
    first, told = earliest_paths(contacts, source), defaultdict(list)
    for speaker, listener in zip(contacts.speakers[first].tolist(), contacts.listeners[first].tolist(), strict=True):
        told[speaker].append(listener)
    order, waiting = [], [source]
    while waiting:
        order.append(waiting.pop())
        waiting += told[order[-1]]
    return np.argsort(list(dict.fromkeys([*order, *range(contacts.agents + 1)])))


def _draw_paths(panel: Axes, suspects: Suspects, source: int, row_of: Indices, numbered: bool) -> None:
    contacts, protocol = suspects.contacts, suspects.table.settings.protocol
    agents, speakers, listeners = contacts.agents, row_of[contacts.speakers], row_of[contacts.listeners]
    if protocol == "pairwise":
        end = contacts.times / agents
        start = end - 0.8 / agents
    else:  # Reports take the first half of their round, and reach the others in the second.
        rounds = np.ceil(contacts.times / (agents + (protocol == "manager")))
        end = rounds - 0.5 * (contacts.listeners == agents)
        start = end - 0.5
    lines = np.stack([np.column_stack([start if numbered else end, speakers]), np.column_stack([end, listeners])], 1)
    if numbered and len(lines) <= _MOST_FAINT_CONTACTS:
        panel.add_collection(LineCollection(list(lines), colors="#CCCCCC", linewidths=0.6, label="message", zorder=1))
    first, bold = earliest_paths(contacts, source), 1.8 if numbered else max(0.5, 10 / agents**0.5)
    # What has reached an agent waits there until the agent passes it on.
    reached = {int(row_of[source]): 0.0} | dict(zip(listeners[first].tolist(), end[first].tolist(), strict=True))
    waits = [[(reached[int(speaker)], speaker), (time, speaker)] for (time, speaker), _ in lines[first]]
    label = f"earliest paths from agent {source}"
    panel.add_collection(LineCollection([*lines[first], *waits], colors=GREEN, linewidths=bold, label=label, zorder=2))
    panel.scatter(end[first], listeners[first], s=max(6 * bold**2, 2), color=GREEN, zorder=3, linewidths=0)
    hub = {"broadcast": ["board"], "manager": ["manager"]}.get(protocol, [])
    if numbered:
        panel.set_yticks(range(agents + len(hub)), [*map(str, range(agents)), *hub])
    else:
        panel.set_yticks([0], [str(source)])
    last, margin = float(suspects.table.circuit.poll_rounds[-1]), max(0.6, agents / 100)
    panel.set(xlabel="round", xlim=(-0.015 * last, 1.015 * last), ylim=(agents + len(hub) - 1 + margin, -margin))
    panel.set_ylabel("agent" if numbered else f"{agents:,} agents, each below the one that first reached it")


def _draw_beliefs(panel: Axes, suspects: Suspects, row_of: Indices, numbered: bool) -> None:
    circuit, record = suspects.table.circuit, suspects.record
    ends, times = circuit.poll_ends[: len(record.rounds)], np.array(record.rounds)
    polled = ends[:, None] + np.arange(-circuit.poll_size, 0)
    right, silent = record.answers[polled] == record.truth, record.answers[polled] == INVALID
    poll, rows = np.indices(polled.shape)[0], row_of[circuit.agent[polled]]
    tints = np.zeros((rows.max() + 1, len(times), 4))
    for shown, colour, marker, name in (
        (right, BLUE, "o", "holds the truth"),
        (~right & ~silent, VERMILION, "x", "holds another"),
        *[(silent, GREY, "_", "no valid answer")] * bool(silent.any()),
    ):
        if numbered:
            x = times[poll[shown]]
            panel.scatter(x, rows[shown], s=18, color=colour, marker=marker, label=name, zorder=4, linewidths=1)
        else:
            tints[rows[shown], poll[shown]] = to_rgba_array(colour, _TINT)
            panel.fill([], [], color=colour, alpha=_TINT, linewidth=0, label=name)
    if not numbered:  # Each poll's tint reaches halfway to the next.
        edges = np.concatenate([[0], (times[1:] + times[:-1]) / 2, times[-1:]])
        panel.pcolormesh(edges, np.arange(len(tints) + 1) - 0.5, tints, zorder=0, rasterized=True)


def _marked(plot: Plot, about: Row) -> Plot:
    if notice := figure_notice([about]):
        plotting.mark(plot.figure, notice)
    return plot


def _with_edits(about: Row) -> str:
    return plotting.literal(textwrap.fill(f"with {aliased(about['edits'])}"[:100], 50))
