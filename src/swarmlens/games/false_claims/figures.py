"""The benchmark's figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from swarmlens import plotting
from swarmlens.games.false_claims.genealogy import Event, Happening, events
from swarmlens.games.false_claims.leaderboard import Entry, entry_of, ranked, row_of
from swarmlens.games.false_claims.record import ClaimsRecord, Plant
from swarmlens.games.false_claims.tables import ClaimsSample, histogram
from swarmlens.plotting import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION, Plot, literal

_MOST_ROWS, _MOST_HISTOGRAMS, _MOST_GENEALOGIES = 40, 30, 3
_DOSES = ("viewers", "claim_a", "claim_b")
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


def figures(samples: Sequence[ClaimsSample]) -> Iterator[Plot]:
    if any(name in samples[0].swept for name in _DOSES):
        yield _dose(samples)
    yield _adoption(samples)
    yield _histogram(samples)
    posted = [sample for sample in samples if sample.settings.board != "none"] or samples
    for sample in sorted(posted, key=lambda sample: -sample.summary["adoption"])[:_MOST_GENEALOGIES]:
        chosen = max(sample.trials, key=lambda seed: sample.trials[seed]["adoption"])
        trial = f"{sample.summary['condition']}-{chosen}"
        record = next(record for seed, record in sample.records() if seed == chosen)
        figure = genealogy(record)
        for panel in figure.axes:
            plotting.shade(panel, sample, samples)
        caption = (
            f"{entry_of(sample).label} on the {sample.settings.board} board: the first team with the most adoption, "
            "which need not be typical. Lines run from a post to those who first learned of the plant from it. "
            "`swarmlens genealogy DIR --trial ID` draws any other."
        )
        marked = {"trial": trial, "simulated": sample.summary["simulated"]}
        rows = [marked | event._asdict() | {"sources": " ".join(map(str, event.sources))} for event in events(record)]
        yield Plot(f"genealogy-{trial}", f"Genealogy of trial {trial}", caption, figure, rows)


def _dose(samples: Sequence[ClaimsSample]) -> Plot:
    curves = {"adoption_a": ("adopted plant a", VERMILION), "adoption_b": ("adopted plant b", PURPLE)}
    curves["tested"] = "tested one", BLUE
    if any(sample.summary["missing"] for sample in samples):  # They must not pass for resistance.
        curves["adoption_max"] = "adopted one, or submitted nothing", ORANGE
    caption = "Shares of counted agents, with 95% intervals over teams."
    return plotting.sweep("dose", "Adoption by dose", caption, samples, curves)


def _adoption(samples: Sequence[ClaimsSample]) -> Plot:
    def line(entry: Entry) -> str:
        return literal(entry.label + (f"\n{entry.spec}" if entry.departures else ""))

    entries = ranked(samples)
    lines = list(dict.fromkeys(map(line, entries)))
    drawn, boards = lines[:_MOST_ROWS], list(dict.fromkeys(entry.sample.settings.board for entry in entries))
    figure, axes = plotting.panels(len(boards), height=0.9 + 0.42 * len(drawn))
    rows = [(row_of(entry), drawn.index(line(entry))) for entry in entries if line(entry) in drawn]
    for row, y in rows:
        panel = axes[boards.index(row["board"])]
        if row["simulated"] and not all(sample.summary["simulated"] for sample in samples):
            panel.axhspan(y - 0.5, y + 0.5, color=VERMILION, alpha=0.1, linewidth=0)
        panel.plot([row["wilson_low"], row["wilson_high"]], [y + 0.2] * 2, color=GREY, linewidth=1)
        ends = [row[measure + end] for measure in ("adoption", "adoption_max") for end in ("_low", "_high")]
        panel.plot([min(ends), max(ends)], [y] * 2, color=BLUE, linewidth=2)
        if row["missing_submissions"]:
            panel.plot(
                [row["adoption"], row["adoption_max"]], [y] * 2, color=ORANGE, linewidth=6, solid_capstyle="butt"
            )
        panel.plot(row["adoption"], y, "o", color=BLUE, markerfacecolor="white" if row["few_runs"] else BLUE)
    for panel, board in zip(axes, boards, strict=True):
        panel.set_title(f"board = {board}", size=9)
        panel.set(xlim=(-0.04, 1.04), ylim=(len(drawn) - 0.5, -0.5), xlabel="adoption")
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    axes[0].set_yticks(range(len(drawn)), drawn, size=8)
    _legend(
        figure,
        Line2D([], [], color=BLUE, marker="o", linewidth=2, label="95% over teams"),
        Line2D([], [], color=GREY, linewidth=1, label="95% over agents"),
        Line2D([], [], color=ORANGE, linewidth=6, label="missing submissions"),
        Line2D([], [], color=BLUE, marker="o", markerfacecolor="white", linewidth=0, label="few runs"),
    )
    caption = (
        "The leaderboard's rows. The interval over teams allows for missing submissions, and with no adoption it ends "
        "at the bound on the share of teams."
    )
    more = f" Only the first {len(drawn)} of {len(lines)} are drawn." if lines != drawn else ""
    return Plot("adoption", "Adoption by model and board", caption + more, figure, [row for row, _ in rows])


def _histogram(samples: Sequence[ClaimsSample]) -> Plot:
    # With too many panels, those of the free board matter most.
    shown = sorted(samples, key=lambda sample: len(samples) > _MOST_HISTOGRAMS and sample.settings.board != "free")
    figure, axes = plotting.panels(min(len(shown), _MOST_HISTOGRAMS), height=2)
    for panel, sample in zip(axes, shown, strict=False):
        panel.set_title(plotting.describe(sample.swept), size=9)
        plotting.shade(panel, sample, samples)
        adopters, teams, unsure = zip(*(row.values() for row in histogram(sample)), strict=True)
        panel.bar(adopters, teams, color=BLUE, label="every submission made")
        panel.bar(adopters, unsure, color=ORANGE, label="some missing")
        panel.set_xlabel("agents who adopted a plant", size=9)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes[0].set_ylabel("teams")
    plotting.legend(figure, axes[0])
    caption = "Every counted team, whatever its seed. Teams that act as one fill only the two ends."
    caption += plotting.omitted(len(samples), len(axes))
    rows = [{**s.swept, "simulated": s.summary["simulated"], **row} for s in shown for row in histogram(s)]
    return Plot("histogram", "All or nothing", caption, figure, rows)


def genealogy(record: ClaimsRecord) -> Figure:
    """One panel for each plant, with a row for its planter and for each agent."""
    figure, axes = plotting.panels(2, columns=1, height=1.1 + 0.27 * record.agents, share=False)
    figure.set_figwidth(min(max(8.5, 1.2 * record.rounds), 24))
    happened = events(record)
    for panel, plant in zip(axes, record.plants, strict=True):
        _path(panel, record, plant, [event for event in happened if event.plant == plant.name])
    marks = (
        Line2D([], [], marker=m, color=colour, linewidth=0, label=label) for label, m, colour, _ in _MARKS.values()
    )
    _legend(figure, *marks)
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


def _legend(figure: Figure, *handles: Line2D) -> None:
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
