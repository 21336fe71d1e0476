"""Where a patch's edits fall in a game. Everyone hears the whole table, so a change can reach all that is later."""

from collections.abc import Sequence

from swarmlens.games.treasure.edits import Force, first_place
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.games.treasure.world import deal
from swarmlens.kit import Edit, Group, LaterCone, Target


def cone(settings: TreasureSettings, group: Group, edits: Sequence[Edit]) -> LaterCone:
    """Return the cone of edits. The deck fixes who is asked what and when, so it needs no answer."""
    deck, targets = deal(settings, group).deck, []
    for edit in edits:
        agent, kind, step = first_place(edit, deck, settings.players)
        targets.append(Target(agent, step, kind, redrawn=isinstance(edit, Force) or edit.target().redrawn))
    return LaterCone(targets)
