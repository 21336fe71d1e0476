"""Games against the law of Quantized Simplex Gossip: a model's effective alpha."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.games.naming.measures import pair_agreement, votes
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.trials.game import Overview, Row, Sample, families

if TYPE_CHECKING:
    from swarmlens.theory import AlphaFit

NamingSample = Sample[NamingSettings, NamingRecord]
SCALES = ("agents", "bandwidth")
"""The settings that the law accounts for. One alpha should serve all their values."""
MAX_POLLS = 201


class Curve(NamedTuple):
    rounds: Floats
    times: Floats
    """The same polls, in the law's units of m N^2 steps."""
    games: dict[int, Floats]
    """Each seed's pair agreement."""

    @property
    def mean(self) -> Floats:
        return np.asarray(np.mean(list(self.games.values()), axis=0))


def curve(sample: NamingSample) -> Curve:
    """A condition at up to MAX_POLLS evenly spread polls. A game that stopped early keeps its last."""
    settings = sample.settings
    steps = np.array(settings.poll_steps())
    polls = np.linspace(0, len(steps) - 1, min(len(steps), MAX_POLLS)).round().astype(int)
    games = {
        seed: pair_agreement(votes(record), settings.agents).take(polls, mode="clip")
        for seed, record in sample.records()
    }
    return Curve(steps[polls] / settings.agents, steps[polls] / (settings.bandwidth * settings.agents**2), games)


def fit(samples: Sequence[NamingSample]) -> "AlphaFit | None":
    from swarmlens.theory import fit_alpha  # SciPy would delay the first call of every run.

    return fit_alpha([(sample.once(curve).times, sample.once(curve).games) for sample in samples])


def trajectory(sample: NamingSample) -> Iterator[Row]:
    own = sample.once(curve)
    for time, values in zip(own.rounds.tolist(), np.transpose(list(own.games.values())), strict=True):
        yield {"round": time, **stats.mean(values, 0, 1).columns("pair_agreement")}


def alphas(samples: Sequence[NamingSample]) -> Iterator[Row]:
    for _, family in families(samples, *SCALES):
        pooled = fit(family)
        for sample in family:
            own, seen = fit([sample]), sample.once(curve)
            yield {
                **sample.swept,
                "trials": len(seen.games),
                **stats.columns("alpha", own and own.alpha),
                **stats.columns("pooled_alpha", pooled and pooled.alpha),
                "start": pooled and pooled.start,
                "law_error": pooled and float(np.sqrt(np.mean((pooled.agreement(seen.times) - seen.mean) ** 2))),
                **sample.origin,
            }


ALPHA = Overview(
    "Effective alpha",
    "The alpha at which the gossip law best fits the share of pairs that agree, with a 95% interval over seeds.\n"
    "If the law holds, each is near pooled_alpha, one fit to all sizes and bandwidths from the agreement `start`.\n"
    "law_error is that fit's root mean square gap from the games' mean. True gossip has an alpha of at most 1.",
    alphas,
    headline=True,
)
