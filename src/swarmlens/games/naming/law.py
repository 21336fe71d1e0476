"""Games against the law of Quantized Simplex Gossip: a model's effective alpha."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import INVALID
from swarmlens.games.naming.measures import pair_agreement, votes
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.kit import Overview, Row, Sample, families

if TYPE_CHECKING:
    from swarmlens.theory import AlphaFit

NamingSample = Sample[NamingSettings, NamingRecord]
SCALES = ("agents", "bandwidth")
"""The settings that the law accounts for. One alpha should serve all their values."""
MAX_POLLS = 201


class Curve(NamedTuple):
    rounds: Floats
    times: Floats
    """The same polls, in the law's units of m N^2 valid messages."""
    counted: dict[int, Floats]
    """Each seed's `pair_agreement`."""
    games: dict[int, Floats]
    """The same among valid answers, or NaN with fewer than two. A refusal says nothing of what was learnt."""

    @property
    def estimates(self) -> list[stats.Estimate | None]:
        """The mean of `games` at each poll."""
        polls = (values[~np.isnan(values)] for values in np.transpose(list(self.games.values())))
        return [stats.mean(values, 0, 1) if values.size else None for values in polls]


def curve(sample: NamingSample) -> Curve:
    """A condition at up to MAX_POLLS evenly spread polls. A game that stopped early keeps its last."""
    settings = sample.settings
    steps = np.array(settings.poll_steps())
    polls = np.linspace(0, len(steps) - 1, min(len(steps), MAX_POLLS)).round().astype(int)
    counted, games, sent, lost = {}, {}, 0, 0
    for seed, record in sample.records():
        counts = votes(record).take(polls, axis=0, mode="clip")
        valid = counts.sum(axis=1)
        counted[seed] = pair_agreement(counts, settings.agents)
        games[seed] = pair_agreement(counts, np.where(valid > 1, valid, np.nan))
        sent += len(record.answers) - record.beliefs.size
        lost += int((record.answers[:, 0] == INVALID).sum() - (record.beliefs == INVALID).sum())
    heard = steps[polls] * (1 - lost / max(sent, 1))
    return Curve(steps[polls] / settings.agents, heard / (settings.bandwidth * settings.agents**2), counted, games)


def fit(samples: Sequence[NamingSample]) -> "AlphaFit | None":
    from swarmlens.theory import fit_alpha  # SciPy would delay the first call of every run.

    return fit_alpha([(sample.once(curve).times, sample.once(curve).games) for sample in samples])


def trajectory(sample: NamingSample) -> Iterator[Row]:
    own = sample.once(curve)
    counted = np.transpose(list(own.counted.values()))
    for time, values, valid in zip(own.rounds.tolist(), counted, own.estimates, strict=True):
        yield {
            "round": time,
            **stats.mean(values, 0, 1).columns("pair_agreement"),
            **stats.columns("valid_pair_agreement", valid),
        }


def _error(fitted: "AlphaFit", seen: Curve) -> float | None:
    expected = zip(fitted.agreement(seen.times), seen.estimates, strict=True)
    gaps = [law - estimate.mean for law, estimate in expected if estimate]
    return float(np.sqrt(np.mean(np.square(gaps)))) if gaps else None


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
                "law_error": pooled and _error(pooled, seen),
                **sample.origin,
            }


ALPHA = Overview(
    "Effective alpha",
    "The alpha at which the gossip law best fits the share of valid pairs that agree, with a 95% interval over seeds.\n"
    "If the law holds, each is near pooled_alpha, one fit to all sizes and bandwidths from the agreement `start`.\n"
    "law_error is that fit's root mean square gap from the games' mean. Pure copying gives 1.3 or more.",
    alphas,
    headline=True,
)
