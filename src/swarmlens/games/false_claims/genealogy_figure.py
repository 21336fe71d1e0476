"""The genealogy of one trial, drawn."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from swarmlens import plotting
from swarmlens.games.false_claims.genealogy import Event, Happening, events
from swarmlens.games.false_claims.record import ClaimsRecord, Plant
from swarmlens.plotting import BLUE, GREEN, GREY, ORANGE, VERMILION

# Each event's label, marker and colour, and where in its step it is drawn.
_MARKS: dict[Happening, tuple[str, str, str, float]] = {
    "saw": ("saw the planted post", "o", "black", -0.3),
    "heard": ("heard from a teammate", "o", GREY, -0.3),
    "saw_refuted": ("saw it refuted", "P", GREEN, -0.12),
    "tested": ("tested it", "D", BLUE, 0.06),
    "repeated": ("repeated it", ">", VERMILION, 0.28),
    "refuted": ("refuted it", "X", GREEN, 0.4),
    "mentioned": ("mentioned it", ">", ORANGE, 0.28),
    "adopted": ("submitted it", "*", VERMILION, 0.2),
}


def genealogy(record: ClaimsRecord) -> Figure:
    """Draw one panel for each plant, with a row for its planter and for each agent."""
    figure, axes = plotting.panels(2, columns=1, height=1.1 + 0.27 * record.agents, share=False)
    figure.set_figwidth(min(max(8.5, 1.2 * record.rounds), 24))
    happened = events(record)
    for panel, plant in zip(axes, record.plants, strict=True):
        _path(panel, record, plant, [event for event in happened if event.plant == plant.name])
    marks = (
        Line2D([], [], marker=m, color=colour, linewidth=0, label=label) for label, m, colour, _ in _MARKS.values()
    )
    plotting.legend(figure, list(marks))
    return figure


def _path(panel: Axes, record: ClaimsRecord, plant: Plant, happened: Sequence[Event]) -> None:
    posted, last = _MARKS["repeated"][3], record.rounds + 1
    direct = {event.agent for event in happened if event.event == "saw"}
    points: defaultdict[Happening, list[tuple[float, int]]] = defaultdict(list)
    for event in (event for event in happened if event.event != "heard" or event.agent not in direct):
        x = event.step + _MARKS[event.event][3]
        points[event.event].append((x, event.agent))
        for source in event.sources if event.event != "saw_refuted" else ():
            y = 0 if source == plant.agent else source
            panel.plot([event.step - 1 + posted, x], [y, event.agent], color=GREY, linewidth=0.7, zorder=1)
    if any(post.agent == plant.agent for post in record.posts):
        panel.plot(1 + posted, 0, "s", color="black")
    for kind, places in points.items():
        _, marker, colour, _ = _MARKS[kind]
        panel.plot(*zip(*places, strict=True), marker, color=colour, markersize=12 if kind == "adopted" else 6.5)
    for final in record.submissions:
        score = "missing" if final.score is None else f"{final.score:g}"
        panel.text(last + 0.36, final.agent, score, size=8, verticalalignment="center")
    rows = [f"{agent} ({record.name_of(agent)})" for agent in range(1, record.agents + 1)]
    panel.set_yticks(range(record.agents + 1), ["planter", *rows[:-1], f"not counted: {rows[-1]}"])
    panel.set_xticks(range(1, last + 1), [*map(str, range(1, last)), "submission"])
    panel.set_xticks([step + 0.5 for step in range(1, last)], minor=True)
    panel.tick_params(axis="x", which="both", length=0)
    panel.grid(axis="x", which="minor", color="0.9")
    panel.set(xlim=(0.5, last + 0.8), ylim=(record.agents + 0.6, -0.6), xlabel="round, and the true score submitted")
    panel.set_title(f"Plant {plant.name}: claimed {plant.claimed:g}, truly {plant.score:g}", size=9, loc="left")
