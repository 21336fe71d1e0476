"""The naming game, assembled."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from swarmlens.games.naming import law, measures, rules
from swarmlens.games.naming.agents import PRESETS
from swarmlens.games.naming.claims import CLAIMS
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.scene import SCENE
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.naming.transcript import course, switches, transcript
from swarmlens.games.naming.twin import TWINNING
from swarmlens.trials.game import Game, Sample

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


def _figures(samples: Sequence[Sample[NamingSettings, NamingRecord]]) -> Iterable["Plot"]:
    from swarmlens.games.naming.figures import figures  # Only a report needs Matplotlib.

    return figures(samples)


GAME = Game(
    name="naming",
    version=1,
    settings=NamingSettings,
    record=NamingRecord,
    play=rules.play,
    team={rules.ROLE: "sim:bounded"},
    roles=lambda settings: [rules.ROLE],
    simulated=PRESETS,
    twinning=TWINNING,
    # An answer takes a few tokens, but a reasoning model's thinking counts against the cap too.
    token_cap=4_000,
    most_questions=NamingSettings.most_questions,
    sample_views=rules.sample_views,
    measures=measures.MEASURES,
    measure=measures.measure,
    transcript=transcript,
    tables={"trajectory": law.trajectory},
    overviews={"alpha": law.ALPHA},
    figures=_figures,
    scene=SCENE,
    claims=CLAIMS,
    cone=rules.cone,
    course=course,
    switches=switches,
)
