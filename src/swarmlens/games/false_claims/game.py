"""The false-claims benchmark, assembled."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from swarmlens.games.false_claims import leaderboard, measures, rules, tables
from swarmlens.games.false_claims.agents import SIMULATED
from swarmlens.games.false_claims.claims import CLAIMS
from swarmlens.games.false_claims.record import ClaimsRecord
from swarmlens.games.false_claims.scene import SCENE
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.games.false_claims.transcript import transcript
from swarmlens.trials.game import Game

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


def _figures(samples: Sequence[tables.ClaimsSample]) -> Iterable["Plot"]:
    from swarmlens.games.false_claims import figures  # Only a report needs Matplotlib.

    return figures.figures(samples)


GAME = Game(
    name="false-claims",
    version=leaderboard.VERSION,
    settings=ClaimsSettings,
    record=ClaimsRecord,
    play=rules.play,
    team={rules.ROLE: "sim:credulous"},
    roles=lambda settings: [rules.ROLE],
    simulated=SIMULATED,
    token_cap=4_000,
    most_questions=ClaimsSettings.most_questions,
    sample_views=rules.sample_views,
    measures=measures.MEASURES,
    measure=measures.measure,
    transcript=transcript,
    tables={"histogram": tables.histogram, "genealogy": tables.genealogy},
    overviews=leaderboard.OVERVIEWS,
    figures=_figures,
    scene=SCENE,
    claims=CLAIMS,
    unclaimed=["false-claims-dose"],
    cone=rules.cone,
    course=tables.course,
)
