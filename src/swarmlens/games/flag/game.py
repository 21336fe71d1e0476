"""The Flag Game, assembled."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from swarmlens.games.flag import gain, measures, rules, tables
from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.claims import CLAIMS
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.scene import SCENE
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.transcript import switches, transcript
from swarmlens.games.flag.twin import TWINNING
from swarmlens.trials.game import Game

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


def _figures(samples: Sequence[tables.FlagSample]) -> Iterable["Plot"]:
    from swarmlens.games.flag.figures import figures  # Only a report needs Matplotlib.

    return chain(gain.figures(samples), figures(samples))


GAME = Game(
    name="flag",
    version=1,
    settings=FlagSettings,
    record=FlagRecord,
    play=rules.play,
    team={"a": "sim:bounded", "b": "sim:reasoner", "manager": "a"},
    roles=FlagSettings.roles,
    simulated=PRESETS,
    twinning=TWINNING,
    # An answer takes under 100 tokens, but a reasoning model's thinking counts against the cap too.
    token_cap=4_000,
    most_questions=FlagSettings.most_questions,
    sample_views=rules.sample_views,
    measures=measures.MEASURES,
    measure=measures.measure,
    transcript=transcript,
    tables={"trajectory": tables.trajectory, "thresholds": tables.thresholds},
    figures=_figures,
    scene=SCENE,
    claims=CLAIMS,
    cone=rules.cone,
    course=tables.course,
    switches=switches,
    overviews={"gain": gain.GAIN},
)
