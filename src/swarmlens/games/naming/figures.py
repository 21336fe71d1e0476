"""The naming game's figures."""

from collections.abc import Iterator, Sequence

from swarmlens import plotting
from swarmlens.games.naming.measures import CONSENSUS_PERCENT
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.plotting import BLUE, GREEN, GREY, Plot
from swarmlens.trials.game import Sample

_ENDS = {
    "agreement": ("U at the end", BLUE),
    "initial_agreement": ("U at the start", GREY),
    "consensus": ("games that end in consensus", GREEN),
}


def figures(samples: Sequence[Sample[NamingSettings, NamingRecord]]) -> Iterator[Plot]:
    caption = (
        f"U is the sum of the labels' squared shares in a poll, and consensus is U of at least {CONSENSUS_PERCENT}%. "
        "Bars are 95% intervals over trials."
    )
    yield plotting.sweep("agreement", "Agreement", caption, samples, _ENDS)
