"""The Flag Game's measures, and the zealots that the probes find.

The theory has no invalid answers. Counted against an agent they would pass for doubt, and against a game for a split,
so what is compared with the theory rests on the valid answers, where those are at least half.
"""

from collections.abc import Sequence
from statistics import fmean

from swarmlens.circuits.circuit import INVALID
from swarmlens.games.flag import measures as flag
from swarmlens.games.flag.phases.record import PhaseRecord
from swarmlens.games.flag.phases.settings import PhaseSettings
from swarmlens.kit import BySeed, Damage, Measure, Row, Sample, Span, Value, averaged, failure_rate, observe, tied_share


def _valid_leeway(trial: Row, drift: float) -> Span:
    return drift + trial["final_invalid_rate"], drift + trial["final_invalid_rate"]


def agreement_leeway(samples: Sequence[Sample[PhaseSettings, PhaseRecord]]) -> BySeed:
    """Return the leeway of each seed's agreement with the theory."""
    return averaged(map(_agreement_leeway, samples))


def _agreement_leeway(sample: Sample[PhaseSettings, PhaseRecord]) -> BySeed:
    """Allow for the tied share of the outcomes in doubt. The rest are already classed by their valid answers."""
    trials: dict[int, Row] = {seed: trial | {"agreement": None} for seed, trial in sample.trials.items()}
    last_poll = Damage(rate=fmean(trial["final_invalid_rate"] for trial in trials.values()))
    tied = tied_share(last_poll, failure_rate(trials.values()))

    def leeway(trial: Row, drift: float) -> Span:
        doubt = tied if trial["valid_outcome"] else 1
        either_way = min(drift + doubt, 1) if len(flag.possible_outcomes(trial)) > 1 else drift
        return either_way, either_way

    return observe(Measure("agreement", leeway=leeway), (0, 1), trials)


_HEADLINES = {"accuracy", *flag.OUTCOMES, "invalid_rate"}
MEASURES = (
    *(measure._replace(headline=measure.name in _HEADLINES) for measure in flag.MEASURES),
    Measure(
        "valid_accuracy",
        leeway=_valid_leeway,
        definition="The share of valid final answers that are right, if at least half are valid.",
    ),
    Measure(
        "zealot_share",
        headline=True,
        definition="The share of agents that are zealots, whose crop alone fixes their choice between truth and rival.",
    ),
    Measure(
        "zealot_rival_share",
        headline=True,
        definition="The share of the zealots that choose the rival, the wrong country that led the first guesses.",
    ),
    Measure(
        "duel_invalid_rate",
        headline=True,
        definition="The share of the questions that test for zealots that got no valid answer.",
    ),
)
BY_NAME = {measure.name: measure for measure in MEASURES}


def measure(settings: PhaseSettings, record: PhaseRecord) -> dict[str, Value]:
    valid = (record.duels != INVALID).sum(axis=1)

    def zealots(country: int) -> int:
        firm = 100 * (record.duels == country).sum(axis=1) >= settings.zealot_percent * valid
        return int((firm & (2 * valid >= settings.probes))[record.duel_of].sum())

    truth, rival = zealots(record.truth), zealots(record.rival)
    final = flag.votes(record, record.beliefs[-1]).tolist()
    right, voters = final[record.truth], sum(final)
    ending = flag.outcome(sorted(final, reverse=True), right, voters, flag.CONSENSUS_PERCENT, flag.CAMP_PERCENT)
    answered = 2 * voters >= settings.agents
    return flag.measure(settings, record) | {
        "valid_outcome": ending if answered else None,
        "valid_accuracy": right / voters if answered else None,
        "probed_rival": record.countries[record.rival],
        "truth_zealots": truth,
        "rival_zealots": rival,
        "zealot_share": (truth + rival) / settings.agents,
        "zealot_rival_share": rival / (truth + rival) if truth + rival else None,
        "duel_invalid_rate": float((record.duels == INVALID).mean()),
    }
