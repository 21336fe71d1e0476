"""What the Flag Game's replay is given."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from swarmlens.circuits.scene import staged
from swarmlens.games.flag.agents import scripted_note
from swarmlens.games.flag.flags import HEIGHT, WIDTH
from swarmlens.games.flag.measures import CONSENSUS_PERCENT
from swarmlens.games.flag.pool import CROP_HEIGHT, CROP_WIDTH, Pool, corner
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import NOTE_FIELDS
from swarmlens.kit import Group, Picture, Scene


@lru_cache(maxsize=64)
def _flag(pool: Pool, country: int) -> Picture:
    return Picture(pool.image(country))


def _data(settings: FlagSettings, group: Group, record: FlagRecord) -> dict[str, object]:
    table = FlagMatch(settings, group, record)
    field, kinds = NOTE_FIELDS[settings.bandwidth], table.pool.kinds[record.truth]
    seen: list[str | None] = [*(kinds[at] for at in record.positions.tolist()), None][: len(table.roles)]
    # A simulated agent's note depends on its kind of crop alone. An agent's number is also that of its first node.
    one_of_each = {kind: agent for agent, kind in enumerate(seen)}
    written = {kind: field and scripted_note(table.crop(agent), field) for kind, agent in one_of_each.items()}
    scripts = [written[kind] if table.scripted(agent) else None for agent, kind in enumerate(seen)]
    notes = {note: number for number, note in enumerate(dict.fromkeys(scripts))}
    return {
        "countries": record.countries,
        "truth": record.truth,
        "consensus": CONSENSUS_PERCENT,
        "flag": _flag(table.pool, record.truth),
        "size": (WIDTH, HEIGHT, CROP_WIDTH, CROP_HEIGHT),
        "corners": np.array([corner(position) for position in record.positions.tolist()]),
        "circuit": staged(table.circuit, record.answers),
        "notes": record.notes,
        "late": list(record.late_positions),
        "lateRound": settings.informed_after,
        "scripts": list(notes),
        "script": np.array([notes[note] for note in scripts]),
    }


SCENE = Scene(Path(__file__).with_suffix(".js"), _data)
