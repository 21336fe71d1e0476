"""The Flag Game's measures, and the zealots that the probes find. An invalid answer counts for neither country."""

from swarmlens.circuits.circuit import INVALID
from swarmlens.games.flag import measures as flag
from swarmlens.games.flag.phases.record import PhaseRecord
from swarmlens.games.flag.phases.settings import PhaseSettings
from swarmlens.trials.game import Measure
from swarmlens.trials.settings import Value

_HEADLINES = {"accuracy", *flag.OUTCOMES, "invalid_rate"}
MEASURES = (
    *(measure._replace(headline=measure.name in _HEADLINES) for measure in flag.MEASURES),
    Measure("zealot_share", headline=True),
    Measure("zealot_rival_share", headline=True),
    Measure("duel_invalid_rate", headline=True),
)


def measure(settings: PhaseSettings, record: PhaseRecord) -> dict[str, Value]:
    def zealots(country: int) -> int:
        firm = 100 * (record.duels == country).sum(axis=1) >= settings.zealot_percent * settings.probes
        return int(firm[record.duel_of].sum())

    truth, rival = zealots(record.truth), zealots(record.rival)
    return flag.measure(settings, record) | {
        "probed_rival": record.countries[record.rival],
        "truth_zealots": truth,
        "rival_zealots": rival,
        "zealot_share": (truth + rival) / settings.agents,
        "zealot_rival_share": rival / (truth + rival) if truth + rival else None,
        "duel_invalid_rate": float((record.duels == INVALID).mean()),
    }
