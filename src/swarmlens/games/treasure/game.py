"""Race to the Treasure, assembled."""

from swarmlens.games.treasure import conflict, measures, rules, tables
from swarmlens.games.treasure.agents import Planner
from swarmlens.games.treasure.claims import CLAIMS
from swarmlens.games.treasure.cone import cone
from swarmlens.games.treasure.figures import figures
from swarmlens.games.treasure.record import TreasureRecord
from swarmlens.games.treasure.rubric import RUBRIC
from swarmlens.games.treasure.scene import SCENE
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.kit import game

GAME = game(
    TreasureSettings,
    name="treasure",
    description=(
        "Players take turns to lay path cards, so as to collect keys and reach a treasure before an ogre does. They "
        "discuss each move, and some may be saboteurs who secretly want the ogre to win. A solver judges every move "
        "against the best one."
    ),
    roles={"honest": "sim:planner", "saboteur": "honest"},
    simulated={"planner": Planner()},
    private=["note"],
    # An answer takes under 200 tokens, but a reasoning model thinks at length about a board.
    token_cap=8_000,
    measures=measures.MEASURES,
    record=TreasureRecord,
    measure=measures.measure,
    sample_views=rules.sample_views,
    cone=cone,
    talk=conflict.TALK,
    stakes=conflict.STAKES,
    trajectory=measures.trial_trajectory,
    tables=tables.TABLES,
    overviews=tables.OVERVIEWS,
    figures=figures,
    scene=SCENE,
    claims=CLAIMS,
    rubric=RUBRIC,
)(rules.play)
