"""What the naming game's replay is given."""

from pathlib import Path

from swarmlens.circuits.scene import staged
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.rules import Table
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.trials.game import Scene
from swarmlens.trials.trial import Trial


def _data(settings: NamingSettings, trial: Trial, record: NamingRecord) -> dict[str, object]:
    return {"labels": record.labels, "circuit": staged(Table(settings, trial).circuit, record.answers)}


SCENE = Scene(Path(__file__).with_suffix(".js"), _data)
