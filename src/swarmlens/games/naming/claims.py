"""What Tanaka reports of the naming game, and how a run tests it."""

from collections.abc import Callable, Iterator, Sequence

from swarmlens.games.naming.measures import BY_NAME
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.kit import Claim, Evidence, Sample, averaged, by_seed, check, ends, exceeds, families, less

SOURCE = "Tanaka, arXiv:2603.24676, by way of published summaries"
Samples = Sequence[Sample[NamingSettings, NamingRecord]]


def _converges(samples: Samples) -> Iterator[Evidence]:
    for _, family in families(samples, "agents", "bandwidth"):
        final, initial = BY_NAME["pair_agreement"], BY_NAME["initial_pair_agreement"]
        rises = (less(by_seed(sample, final), by_seed(sample, initial)) for sample in family)
        yield Evidence(family, [check("rise in the share of pairs that agree", averaged(rises))])


def _slower_with(setting: str) -> Callable[[Samples], Iterator[Evidence]]:
    def evidence(samples: Samples) -> Iterator[Evidence]:
        for low, high in ends(samples, setting):
            yield Evidence([low, high], [exceeds(BY_NAME["rounds_to_consensus"], setting, high, low)])

    return evidence


_CAPPED = "paired by seed. A game that never agrees counts at its full length."
CLAIMS = (
    Claim(
        studies=("naming-size", "naming-bandwidth", "naming"),
        source=SOURCE,
        says="With no evidence and no reward, a group drifts towards one label.",
        test="More pairs of agents agree at the end than at the start, averaged over sizes and "
        "bandwidths within each seed.",
        evidence=_converges,
    ),
    Claim(
        studies=("naming-size",),
        source=SOURCE,
        says="A larger group takes more rounds to agree.",
        test=f"The largest group takes more rounds to reach consensus than the smallest, {_CAPPED}",
        evidence=_slower_with("agents"),
    ),
    Claim(
        studies=("naming-bandwidth",),
        source=SOURCE,
        says="Longer messages carry less sampling noise, so the group takes longer to agree.",
        test=f"Consensus takes more rounds with the longest messages than with the shortest, {_CAPPED}",
        evidence=_slower_with("bandwidth"),
    ),
)
