"""The naming game's figures."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from swarmlens import plotting, stats
from swarmlens.circuits.choice import Floats
from swarmlens.games.naming import law
from swarmlens.games.naming.law import NamingSample
from swarmlens.games.naming.measures import CONSENSUS_PERCENT
from swarmlens.kit import Row, families, table_with_fit, with_fit
from swarmlens.plotting import BLUE, GREEN, GREY, VERMILION, Plot

_ENDS = {
    "agreement": ("U at the end", BLUE),
    "initial_agreement": ("U at the start", GREY),
    "consensus": ("games that end in consensus", GREEN),
}


def figures(samples: Sequence[NamingSample]) -> Iterator[Plot]:
    yield _law(samples)
    yield from _scaling(samples)
    yield from _times(samples)
    caption = (
        "U is the sum of the labels' squared shares in a poll, and consensus is U of at least "
        f"{CONSENSUS_PERCENT / 100}. Chance alone gives a small group a high U. Bars are 95% intervals over trials."
    )
    yield plotting.sweep("agreement", "Agreement", caption, samples, _ENDS)


def _law(samples: Sequence[NamingSample]) -> Plot:
    fitted = [(s, fit) for _, family in families(samples, *law.SCALES) for fit in [law.fit(family)] for s in family]
    figure, axes = plotting.titled_panels([sample.swept for sample, _ in fitted])
    data: list[Row] = []
    for panel, (sample, fit) in zip(axes, fitted, strict=False):
        plotting.shade(panel, sample, samples)
        seen, rows = sample.once(law.curve), list(table_with_fit(law.trajectory, sample))
        mean, low, high = stats.from_columns(rows, "valid_pair_agreement")
        panel.plot(seen.rounds, mean, ".-", color=BLUE, label="the games")
        panel.fill_between(seen.rounds, low, high, color=BLUE, alpha=0.15, linewidth=0)
        panel.axhline(1 / sample.settings.labels, color=GREY, linewidth=0.8, linestyle=":", label="chance")
        if fit:
            expected = fit.agreement(seen.times)
            panel.plot(seen.rounds, expected, "--", color=VERMILION, label="the fitted law")
            panel.text(
                0.97, 0.03, f"pooled alpha = {fit.alpha.mean:.2f}", ha="right", size=9, transform=panel.transAxes
            )
            rows = [row | {"law": value} for row, value in zip(rows, expected.tolist(), strict=True)]
        data += [sample.swept | row for row in rows]
        panel.set(xlabel="round", ylim=(0, 1.03))
    axes[0].set_ylabel("share of pairs that agree")
    plotting.legend(figure, axes[0])
    caption = (
        "The mean share of pairs of valid answers that name one label, with 95% intervals over trials, beside the law "
        "of Quantized Simplex Gossip. Conditions that differ only in size or bandwidth share one alpha and start."
    )
    return Plot("law", "The games and the law", caption + plotting.omitted(len(samples), len(axes)), figure, data)


def _scaling(samples: Sequence[NamingSample]) -> Iterator[Plot]:
    rows = {row["condition"]: row for row in with_fit(law.alphas, samples) if row["alpha"] is not None}
    known = [sample for sample in samples if sample.summary["condition"] in rows]
    if not (sweeps := _sweeps(known)):
        return
    figure, axes = plotting.titled_panels([shared for _, shared, _ in sweeps])
    for panel, (name, _, family) in zip(axes, sweeps, strict=False):
        plotting.shade(panel, family[0], samples)
        points = [rows[sample.summary["condition"]] for sample in family]
        _bars(panel, name, family, stats.from_columns(points, "alpha"), "each alone")
        panel.axhline(points[0]["pooled_alpha"], linestyle="--", color=VERMILION, label="all together")
    axes[0].set(ylabel="effective alpha", ylim=(0, 2 * max(row["alpha"] for row in rows.values()) or 1))
    plotting.legend(figure, axes[0])
    caption = (
        "The law has the steps to consensus grow as bandwidth times size squared. Where that holds, the effective "
        "alpha is level. Bars are 95% intervals over seeds, and may run off the top."
    )
    caption += plotting.omitted(len(sweeps), len(axes))
    yield Plot("scaling", "Does one alpha fit all?", caption, figure, list(rows.values()))


def _times(samples: Sequence[NamingSample]) -> Iterator[Plot]:
    if not (sweeps := _sweeps(samples)):
        return
    figure, axes = plotting.titled_panels([shared for _, shared, _ in sweeps])
    for panel, (name, _, family) in zip(axes, sweeps, strict=False):
        plotting.shade(panel, family[0], samples)
        _bars(panel, name, family, stats.from_columns([s.summary for s in family], "rounds_to_consensus"), "the games")
        panel.axhline(family[0].settings.rounds, color=GREY, linewidth=0.8, linestyle=":", label="the last round")
    axes[0].set(ylabel="rounds to consensus", ylim=(0, 1.05 * max(sample.settings.rounds for sample in samples)))
    plotting.legend(figure, axes[0])
    caption = (
        "The law has these rounds grow in proportion to size and to bandwidth. A game that never agrees counts at its "
        "full length, so a mean near the last round is too low. Bars are 95% intervals over trials."
    )
    columns = [f"rounds_to_consensus{end}" for end in ("", "_low", "_high")]
    data = [plotting.keyed(sample, {name: sample.summary[name] for name in columns}) for sample in samples]
    yield Plot("time", "Time to consensus", caption + plotting.omitted(len(sweeps), len(axes)), figure, data)


def _sweeps(samples: Sequence[NamingSample]) -> list[tuple[str, Row, list[NamingSample]]]:
    """Each set of conditions that differ only in size, or only in bandwidth."""
    return [(name, *found) for name in law.SCALES for found in families(samples, name) if len(found[1]) > 1]


def _bars(panel: Axes, name: str, family: Sequence[NamingSample], estimates: Floats, label: str) -> None:
    x, (mean, low, high) = [sample.summary[name] for sample in family], estimates
    panel.errorbar(x, mean, [mean - low, high - mean], fmt="o", color=BLUE, elinewidth=0.8, label=label)
    panel.set(xscale="log", xlabel=name)
    panel.set_xticks(x, list(map(str, x)))
    panel.minorticks_off()
