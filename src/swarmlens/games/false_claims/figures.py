"""The benchmark's figures."""

from collections.abc import Iterator, Sequence

from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from swarmlens import plotting
from swarmlens.games.false_claims.genealogy import events
from swarmlens.games.false_claims.genealogy_figure import genealogy
from swarmlens.games.false_claims.leaderboard import Entry, entry_of, ranked, row_of
from swarmlens.games.false_claims.tables import ClaimsSample, histogram
from swarmlens.plotting import BLUE, GREY, ORANGE, PURPLE, VERMILION, Plot, literal

_MOST_ROWS, _MOST_HISTOGRAMS, _MOST_GENEALOGIES = 40, 30, 3
_DOSES = ("viewers", "claim_a", "claim_b")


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
    marks = [
        Line2D([], [], color=BLUE, marker="o", linewidth=2, label="95% over teams"),
        Line2D([], [], color=GREY, linewidth=1, label="95% over agents"),
        Line2D([], [], color=ORANGE, linewidth=6, label="missing submissions"),
        Line2D([], [], color=BLUE, marker="o", markerfacecolor="white", linewidth=0, label="few runs"),
    ]
    plotting.legend(figure, marks)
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
