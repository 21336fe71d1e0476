"""The Flag Game's figures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from swarmlens import plotting, stats
from swarmlens.circuits.circuit import INVALID
from swarmlens.games.flag import tables
from swarmlens.games.flag.conflict import of_honest
from swarmlens.games.flag.measures import CAMP_PERCENT, CONSENSUS_PERCENT, OUTCOMES, main_rival
from swarmlens.games.flag.pool import CROP_HEIGHT, CROP_WIDTH, corner, pool_of
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.tables import FlagSample
from swarmlens.kit import NO_ANSWER, Row, table_with_fit
from swarmlens.plotting import BLUE, GREEN, GREY, ORANGE, VERMILION, Plot

_ACCURACIES = {
    "accuracy": ("after talking", BLUE),
    "majority_accuracy": ("plurality of first guesses", ORANGE),
    "initial_accuracy": ("alone", GREY),
}
_OUTCOMES = {
    name: (name.replace("_", " "), colour)
    for name, colour in zip(OUTCOMES, (BLUE, VERMILION, GREEN, GREY), strict=True)
}


def figures(samples: Sequence[FlagSample]) -> Iterator[Plot]:
    bars = "Bars are 95% intervals over trials."
    yield plotting.sweep("accuracy", "Accuracy", f"How often the group is right. {bars}", samples, _ACCURACIES)
    meaning = (
        f"Consensus: one country holds at least {CONSENSUS_PERCENT}% at the end. Polarization: no consensus, and two "
        f"countries each hold at least {CAMP_PERCENT}%."
    ) + " Under a manager, its lone answer counts as the consensus." * _any_managed(samples)
    yield plotting.sweep("outcomes", "Outcomes", f"{meaning} {bars}", samples, _OUTCOMES)
    yield _trajectories(samples)
    yield _thresholds(samples)
    yield _beliefs(samples)


def _any_managed(samples: Sequence[FlagSample]) -> bool:
    return any(sample.settings.protocol == "manager" for sample in samples)


def _trajectories(samples: Sequence[FlagSample]) -> Plot:
    figure, axes = plotting.titled_panels([sample.swept for sample in samples])
    for panel, sample in zip(axes, samples, strict=False):
        plotting.shade(panel, sample, samples)
        rows = list(table_with_fit(tables.trajectory, sample))
        rounds = [row["round"] for row in rows]
        for name, label, colour in (
            ("truth_share", "truth", BLUE),
            ("rival_share", "leading wrong country", VERMILION),
        ):
            panel.plot(rounds, [row[name] for row in rows], color=colour, label=label)
            _, low, high = stats.from_columns(rows, name)
            panel.fill_between(rounds, low, high, color=colour, alpha=0.15, linewidth=0)
        panel.set(xlabel="round", ylim=(-0.03, 1.03), xlim=(0, rounds[-1]))
        panel.grid(axis="y", color=plotting.GRID)
    axes[0].set_ylabel("share of the group")
    plotting.legend(figure, axes[0])
    caption = (
        "The mean share that holds the truth, and that holds whichever wrong country leads at that poll, with 95% "
        "intervals. A game that stopped early keeps its last poll."
    ) + plotting.omitted(len(samples), len(axes))
    return Plot("trajectories", "Beliefs over time", caption, figure, _drawn(tables.trajectory, samples))


def _drawn(table: Callable[[FlagSample], list[Row]], samples: Sequence[FlagSample]) -> list[Row]:
    return [plotting.keyed(s, row) for s in samples[: plotting.MAX_PANELS] for row in table_with_fit(table, s)]


def _thresholds(samples: Sequence[FlagSample]) -> Plot:
    figure, axes = plotting.titled_panels([sample.swept for sample in samples])
    for panel, sample in zip(axes, samples, strict=False):
        plotting.shade(panel, sample, samples)
        grid = tables.thresholds(sample)
        x = np.array(tables.CONSENSUS_PERCENTS) / 100
        for name, (label, colour) in _OUTCOMES.items():
            rates = np.reshape([row[name] for row in grid], (len(x), -1))
            panel.plot(x, rates[:, tables.CAMP_PERCENTS.index(CAMP_PERCENT)], color=colour, label=label)
            panel.fill_between(x, rates.min(axis=1), rates.max(axis=1), color=colour, alpha=0.15, linewidth=0)
        panel.axvline(CONSENSUS_PERCENT / 100, color="black", linewidth=0.6, linestyle=":")
        panel.set(xlabel="consensus threshold", ylim=(-0.03, 1.03))
    axes[0].set_ylabel("share of trials")
    plotting.legend(figure, axes[0])
    caption = (
        f"Outcomes as the consensus threshold varies. Lines use a camp threshold of {CAMP_PERCENT}%; shading spans "
        "camp thresholds from 15% to 35% and is not an interval. The dotted line is the threshold used everywhere else."
    ) + plotting.omitted(len(samples), len(axes))
    return Plot("thresholds", "Sensitivity to thresholds", caption, figure, _drawn(tables.thresholds, samples))


def _beliefs(samples: Sequence[FlagSample]) -> Plot:
    shown = [samples[index] for index in sorted({0, len(samples) // 2, len(samples) - 1})]
    figure, axes = plotting.panels(2 * len(shown), columns=len(shown), share=False)
    for sample, above, below in zip(shown, axes, axes[len(shown) :], strict=False):
        plotting.shade(below, sample, samples)
        seed, record = next(sample.records())
        title = [plotting.describe(sample.swept), plotting.literal(f"{record.countries[record.truth]}, seed {seed}")]
        above.set_title("\n".join(title).strip(), size=9, y=1)
        above.imshow(pool_of(sample.settings.pool).image(record.truth), alpha=0.45)
        _one_trial(above, below, of_honest(sample.settings, record))
    axes[len(shown)].set_ylabel("share of the group")
    caption = (
        "The first seed of the first, middle and last conditions. Above, each mark is an agent at the centre of its "
        "crop, coloured by its final belief, or the commonest where several share one."
        " Below, the shares of the truth and the main rival in that game."
    ) + " Under a manager, the marks are the last reports and the lines follow the manager." * _any_managed(shown)
    data = [plotting.keyed(sample, row) for sample in shown for row in _belief_rows(*next(sample.records()))]
    return Plot("beliefs", "Who believes what", caption, figure, data)


def _belief_rows(seed: int, record: FlagRecord) -> Iterator[Row]:
    """Yield the count of agents at each crop with each final belief, and then the shares of the truth and its rival."""
    trial, names = {"seed": seed, "truth": record.countries[record.truth]}, [*record.countries, NO_ANSWER]
    for (position, belief), agents in _held(record).items():
        left, top = corner(position)
        centre = {"crop_x": left + CROP_WIDTH / 2, "crop_y": top + CROP_HEIGHT / 2}
        yield trial | {"shows": "final belief", "country": names[belief], "agents": agents, **centre}
    for country in (record.truth, main_rival(record)):
        if country is not None:
            for round, share in zip(*tables.shares(record, country), strict=True):
                yield trial | {"shows": "share", "country": names[country], "round": round, "share": float(share)}


def _held(record: FlagRecord) -> Counter[tuple[int, int]]:
    """Count the agents by the position of their crop and their final belief."""
    return Counter(zip(record.positions.tolist(), record.final.tolist(), strict=True))


def _one_trial(flag: Axes, chart: Axes, record: FlagRecord) -> None:
    rival = main_rival(record)
    named = {record.truth: (BLUE, "o"), **({} if rival is None else {rival: (VERMILION, "s")})}
    places = defaultdict(list)
    # Agents that share a crop would hide each other, so it shows their commonest belief.
    for position, belief in dict(pair for pair, _ in reversed(_held(record).most_common())).items():
        left, top = corner(position)
        style = named.get(belief, ("black", "X") if belief == INVALID else (GREY, "^"))
        places[style].append((left + CROP_WIDTH / 2, top + CROP_HEIGHT / 2))
    for (colour, marker), centres in places.items():
        x, y = np.transpose(centres)
        flag.scatter(x, y, c=colour, marker=marker, s=36, edgecolors="white", linewidths=0.6)
    flag.set(xticks=[], yticks=[])
    flag.spines[:].set(visible=True, color=GREY)
    for country, (colour, marker) in named.items():
        label = plotting.literal(record.countries[country])
        chart.plot(*tables.shares(record, country), color=colour, marker=marker, markersize=3, label=label)
    for style, label in (((GREY, "^"), "another country"), (("black", "X"), "no valid answer")):
        if style in places:
            chart.scatter([], [], c=style[0], marker=style[1], label=label)
    chart.set(xlabel="round", ylim=(-0.03, 1.03))
    chart.legend(frameon=False, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
