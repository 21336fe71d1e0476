"""What the naming game's replay is given."""

from pathlib import Path

from swarmlens.circuits.scene import staged
from swarmlens.games.naming.measures import CONSENSUS_PERCENT
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.rules import NamingMatch
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.kit import Group, Scene


def _data(settings: NamingSettings, group: Group, record: NamingRecord) -> dict[str, object]:
    circuit = staged(NamingMatch(settings, group).circuit, record.answers)
    return {"labels": record.labels, "consensus": CONSENSUS_PERCENT, "circuit": circuit}


SCENE = Scene(Path(__file__).with_suffix(".js"), _data)
