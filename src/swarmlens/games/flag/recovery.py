"""Whether one informative crop brings a group back, by the outcome that had formed when the crop came."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.circuits.circuit import INVALID
from swarmlens.games.flag.claims import SOURCE
from swarmlens.games.flag.conflict import of_honest
from swarmlens.games.flag.measures import ACCURACY, CAMP_PERCENT, CONSENSUS_PERCENT, OUTCOMES, outcome, votes
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.tables import FlagSample
from swarmlens.kit import BySeed, Check, Claim, Evidence, Overview, Row, alike, by_seed, check, known, less

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

UNKNOWN = "unanswered"


class Rescue(NamedTuple):
    """The games with a late crop, and the same games without it."""

    plain: FlagSample
    helped: FlagSample
    outcomes: dict[int, str]
    """Each seed's outcome just before the crop came."""
    gains: BySeed

    def among(self, formed: str) -> BySeed:
        return {seed: gain for seed, gain in self.gains.items() if self.outcomes[seed] == formed}


def _outcome_at(settings: FlagSettings, record: FlagRecord) -> str:
    """Class the last poll before the crop. One that missing answers could have changed is in no class."""
    record = of_honest(settings, record)
    polls = np.searchsorted(record.rounds, settings.informed_after or 0, side="right")
    poll = record.beliefs[polls - 1]
    counts = votes(record, poll).tolist()
    formed = outcome(sorted(counts, reverse=True), counts[record.truth], len(poll), CONSENSUS_PERCENT, CAMP_PERCENT)
    return UNKNOWN if INVALID in poll and not formed.endswith("consensus") else formed


def _outcomes(sample: FlagSample) -> dict[int, str]:
    return {seed: _outcome_at(sample.settings, record) for seed, record in sample.records()}


def _rescues(samples: Sequence[FlagSample]) -> Iterator[Rescue]:
    for helped in (sample for sample in samples if sample.settings.informed and sample.settings.informed_after):
        for plain in samples:
            if not plain.settings.informed and alike([helped], plain, ["informed"]):
                gains = less(by_seed(helped, ACCURACY), by_seed(plain, ACCURACY))
                yield Rescue(plain, helped, helped.once(_outcomes), gains)


def _by_outcome(samples: Sequence[FlagSample]) -> Iterator[Row]:
    for rescue in _rescues(samples):
        for formed in (*OUTCOMES, UNKNOWN):
            if gains := rescue.among(formed):
                row: Row = {"formed": formed, **rescue.helped.swept, "games": len(gains)}
                row["accuracy_without"] = float(np.mean([rescue.plain.trials[seed]["accuracy"] for seed in gains]))
                yield row | stats.columns("gain", check("", gains).estimate) | rescue.helped.origin


def each_game(samples: Sequence[FlagSample]) -> Iterator[Row]:
    """Yield each game's outcome when the crop came, and its own gain."""
    for rescue in _rescues(samples):
        for seed, gain in rescue.gains.items():
            row: Row = {"seed": seed, **rescue.helped.swept, "formed": rescue.outcomes[seed]}
            yield row | {"gain": gain.value} | rescue.helped.origin


def _evidence(samples: Sequence[FlagSample]) -> Iterator[Evidence]:
    for rescue in _rescues(samples):
        split = check("the gain in games that had polarized", rescue.among("polarization"))
        collapsed = check("", rescue.among("wrong_consensus"))
        what, seeds = "that gain, less the gain in games that had collapsed", split.seeds + collapsed.seeds
        gap = Check(what, _difference(split.estimate, collapsed.estimate), seeds)
        yield Evidence([rescue.plain, rescue.helped], [split, gap], "outcomes are not assigned at random")


def _difference(one: stats.Estimate | None, other: stats.Estimate | None) -> stats.Estimate | None:
    """Subtract two independent estimates, joining their margins as Newcombe does."""
    if one is None or other is None:
        return None
    gap = one.mean - other.mean
    below = math.hypot(one.mean - one.low, other.high - other.mean)
    return stats.Estimate(gap, gap - below, gap + math.hypot(one.high - one.mean, other.mean - other.low))


CLAIM = Claim(
    says="A polarized swarm can recover, and one that has collapsed on a wrong answer cannot.",
    test="A late informative crop raises accuracy in games that had polarized, and by more than in collapsed ones.",
    evidence=_evidence,
    source=SOURCE,
    studies=("flag-recovery",),
)
RECOVERY: Overview[FlagSettings, FlagRecord] = Overview(
    "Recovery",
    "Games are grouped by the outcome that had formed when the informative crop came. The gain is final accuracy "
    "with the crop less that in the same game without it, with a 95% interval over games. Outcomes are not "
    "assigned at random, so a difference between rows may come from the flags and crops that led to them.",
    _by_outcome,
    headline=True,
)


def figures(samples: Sequence[FlagSample]) -> Iterator["Plot"]:
    from swarmlens import plotting  # Only a report needs Matplotlib.

    if not (rescues := list(_rescues(samples))):
        return
    figure, axes = plotting.titled_panels([rescue.helped.swept for rescue in rescues], height=3.2)
    for panel, rescue in zip(axes, rescues, strict=False):
        groups = {formed: gains for formed in (*OUTCOMES, UNKNOWN) if (gains := rescue.among(formed))}
        for x, gains in enumerate(groups.values()):
            values, estimate = sorted(known(gains)), check("", gains).estimate
            # The golden ratio spreads equal values evenly across the strip.
            across = x - 0.3 + 0.45 * (np.arange(len(values)) * 0.618034 % 1)
            panel.scatter(across, values, s=7, color=plotting.GREY, alpha=0.5, linewidths=0)
            if estimate:
                reach = [[estimate.mean - estimate.low], [estimate.high - estimate.mean]]
                panel.errorbar([x + 0.28], [estimate.mean], reach, fmt="o", color=plotting.BLUE, ms=4.5)
        panel.axhline(0, color=plotting.GREY, linewidth=0.6)
        names = [formed.replace("_", "\n") + f"\n({len(gains)})" for formed, gains in groups.items()]
        panel.set_xticks(range(len(groups)), names)
        panel.set(xlabel="outcome when the crop came (games)", ylim=(-1.05, 1.05))
    axes[0].set_ylabel("gain in final accuracy")
    caption = f"Each grey dot is one game's gain, and the blue mark is their mean. {RECOVERY.caption}"
    caption += plotting.omitted(len(rescues), len(axes))
    yield plotting.Plot("recovery", RECOVERY.title, caption, figure, list(each_game(samples)))
