"""What the replay of false claims is given."""

from pathlib import Path

from swarmlens.games.false_claims.genealogy import events
from swarmlens.games.false_claims.record import ClaimsRecord
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.kit import Group, Scene


def _data(settings: ClaimsSettings, group: Group, record: ClaimsRecord) -> dict[str, object]:
    happened = [event._asdict() for event in events(record)]
    return {**dict(record), "events": happened, "patched": list(settings.patched())}


SCENE = Scene(Path(__file__).with_suffix(".js"), _data)
