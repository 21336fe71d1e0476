"""Race to the Treasure, assembled."""

from swarmlens.games.treasure import measures, rules, tables
from swarmlens.games.treasure.agents import Planner
from swarmlens.games.treasure.claims import CLAIMS
from swarmlens.games.treasure.cone import check_edits, cone, misfit
from swarmlens.games.treasure.figures import figures
from swarmlens.games.treasure.record import TreasureRecord
from swarmlens.games.treasure.rubric import RUBRIC
from swarmlens.games.treasure.scene import SCENE
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.games.treasure.transcript import transcript
from swarmlens.trials.game import Game

GAME = Game(
    name="treasure",
    version=1,
    settings=TreasureSettings,
    record=TreasureRecord,
    play=rules.play,
    team={"honest": "sim:planner", "saboteur": "honest"},
    roles=TreasureSettings.roles,
    simulated={"planner": Planner()},
    # An answer takes under 200 tokens, but a reasoning model thinks at length about a board.
    token_cap=8_000,
    most_questions=TreasureSettings.most_questions,
    seeds_alike=False,
    sample_views=rules.sample_views,
    measures=measures.MEASURES,
    measure=measures.measure,
    transcript=transcript,
    tables=tables.TABLES,
    overviews=tables.OVERVIEWS,
    figures=figures,
    scene=SCENE,
    claims=CLAIMS,
    unclaimed=["treasure"],
    private=("note",),
    rubric=RUBRIC,
    cone=cone,
    check_edits=check_edits,
    misfit=misfit,
    course=measures.course,
)
