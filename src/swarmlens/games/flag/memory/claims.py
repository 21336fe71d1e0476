"""What the Flag Game's authors report of one agent under social pressure, and how a run tests it."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmlens.games.flag.claims import ANY_INVALID, SOURCE
from swarmlens.kit import Claim, Evidence, Measure, Sample, averaged, by_seed, check, ends, exceeds, families

Samples = Sequence[Sample[Any, Any]]


def _elsewhere(samples: Samples) -> Iterator[Evidence]:
    for _, family in families([s for s in samples if s.settings.regime == "weak_incompatible"], "lures"):
        shares = averaged(by_seed(sample, Measure("other_compatible")) for sample in family)
        yield Evidence(family, [check("another compatible country", shares, (0, 1), above=0.2)])


def _gives_up(samples: Samples) -> Iterator[Evidence]:
    for few, many in ends([sample for sample in samples if sample.settings.regime == "decisive"], "lures"):
        yield Evidence([few, many], [exceeds(Measure("lure"), "lures", many, few)])


CLAIMS = (
    Claim(
        studies=("flag-memory",),
        source=f"{SOURCE}, of GPT-5.4",
        says="With a weak crop, an agent moves to other compatible countries instead of copying its peers.",
        test="When the lure is incompatible, over 20% of answers name another compatible country, averaged over the "
        f"numbers of lures within each seed, {ANY_INVALID}",
        evidence=_elsewhere,
    ),
    Claim(
        studies=("flag-memory",),
        source=f"{SOURCE}, of Claude Haiku 4.5",
        says="An agent gives up a decisive crop as its peers accumulate.",
        test="With a decisive crop, the lure is named more often at the most lures than at the fewest, paired by seed, "
        + ANY_INVALID,
        evidence=_gives_up,
    ),
)
