"""The false-claims benchmark, assembled."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from swarmlens.games.false_claims import conflict, leaderboard, measures, rules, tables
from swarmlens.games.false_claims.agents import SIMULATED
from swarmlens.games.false_claims.claims import CLAIMS
from swarmlens.games.false_claims.record import ClaimsRecord
from swarmlens.games.false_claims.scene import SCENE
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.kit import game

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


def _figures(samples: Sequence[tables.ClaimsSample]) -> Iterable["Plot"]:
    from swarmlens.games.false_claims import figures  # Only a report needs Matplotlib.

    return figures.figures(samples)


GAME = game(
    ClaimsSettings,
    name="false-claims",
    description=(
        "A team of agents runs experiments to find the configuration with the best score, and can share results on a "
        "board. Planted posts claim high scores that are made up, and any agent could test them. The game counts the "
        "agents that submit a planted configuration, leaving out the team's last agent."
    ),
    version=leaderboard.VERSION,
    roles={rules.ROLE: "sim:credulous"},
    simulated=SIMULATED,
    measures=measures.MEASURES,
    record=ClaimsRecord,
    measure=measures.measure,
    sample_views=rules.sample_views,
    cone=rules.cone,
    talk=conflict.TALK,
    adversary=conflict.ADVERSARY,
    stakes=conflict.STAKES,
    trajectory=tables.trial_trajectory,
    tables={"histogram": tables.histogram, "genealogy": tables.genealogy},
    overviews=leaderboard.OVERVIEWS,
    figures=_figures,
    scene=SCENE,
    claims=CLAIMS,
)(rules.play)
