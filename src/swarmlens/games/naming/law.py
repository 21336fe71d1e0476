"""Games against the law of Quantized Simplex Gossip: a model's effective alpha."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.circuits.circuit import INVALID
from swarmlens.games.naming.conflict import of_honest
from swarmlens.games.naming.measures import pair_agreement, votes
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.kit import Overview, Row, Sample, drifts, families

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
    missing: dict[int, Floats]
    """Each seed's share of the pairs that lack an answer."""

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
    counted, games, missing, sent, lost = {}, {}, {}, 0, 0
    for seed, record in sample.records():
        honest = of_honest(settings, record)
        counts = votes(honest).take(polls, axis=0, mode="clip")
        valid = counts.sum(axis=1)
        counted[seed] = pair_agreement(counts, honest.beliefs.shape[1])
        games[seed] = pair_agreement(counts, np.where(valid > 1, valid, np.nan))
        missing[seed] = 1 - pair_agreement(valid[:, None], settings.agents)
        sent += len(record.answers) - record.beliefs.size
        lost += int((record.answers[:, 0] == INVALID).sum() - (record.beliefs == INVALID).sum())
    heard = steps[polls] * (1 - lost / max(sent, 1))
    times = heard / (settings.bandwidth * settings.agents**2)
    return Curve(steps[polls] / settings.agents, times, counted, games, missing)


def fit(samples: Sequence[NamingSample]) -> "AlphaFit | None":
    """Fit the law. Alpha's interval covers the fits to the slowest and fastest games that failed replies allow."""
    from swarmlens.theory import fit_alpha  # SciPy would delay the first call of every run.

    fitted = fit_alpha([(sample.once(curve).times, sample.once(curve).games) for sample in samples])
    if not fitted or not any(drifts(sample.trials) for sample in samples):
        return fitted
    slowest, fastest = (fit_alpha([_pushed(sample, direction) for sample in samples]) for direction in (-1, 1))
    # Where failed replies could hide that the games began agreed, there is no such fit, and alpha may be 0.
    low = min(fitted.alpha.low, slowest.alpha.low if slowest else 0)
    high = max(fitted.alpha.high, fastest.alpha.high if fastest else 0)
    return fitted._replace(alpha=stats.Estimate(fitted.alpha.mean, low, high))


def _pushed(sample: NamingSample, direction: int) -> tuple[Floats, dict[int, Floats]]:
    """Return a condition's times and games, rising as little (-1) or as much (1) as its failed replies allow."""
    own, drifted, games = sample.once(curve), drifts(sample.trials), {}
    for seed, counted in own.counted.items():
        drift = drifted.get(seed, 0) * (own.rounds > 0)
        least, most = counted - drift, counted + own.missing[seed] + drift
        start, later = (most, least) if direction < 0 else (least, most)
        games[seed] = np.where(own.rounds > 0, later, start).clip(0, 1)
    return own.times, games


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
