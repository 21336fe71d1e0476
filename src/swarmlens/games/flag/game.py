"""The Flag Game, assembled."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from swarmlens.games.flag import conflict, gain, measures, recovery, rules, tables
from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.claims import CLAIMS
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.scene import SCENE
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.trace import trace
from swarmlens.games.flag.twin import TWINNING
from swarmlens.kit import game

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


def _figures(samples: Sequence[tables.FlagSample]) -> Iterable["Plot"]:
    from swarmlens.games.flag.figures import figures  # Only a report needs Matplotlib.

    return chain(gain.figures(samples), recovery.figures(samples), figures(samples))


GAME = game(
    FlagSettings,
    name="flag",
    description=(
        "Each agent sees one small crop of a country's flag, and most crops fit several countries. The agents "
        "exchange guesses for some rounds, and then name the country. The game shows when talk pools their evidence, "
        "and when it spreads a mistake."
    ),
    roles={"a": "sim:bounded", "b": "sim:reasoner", "manager": "a"},
    simulated=PRESETS,
    measures=measures.MEASURES,
    record=FlagRecord,
    measure=measures.measure,
    trace=trace,
    sample_views=rules.sample_views,
    cone=rules.cone,
    twinning=TWINNING,
    belief="country",
    talk=conflict.TALK,
    adversary=conflict.ADVERSARY,
    stakes=conflict.STAKES,
    trajectory=tables.trial_trajectory,
    tables={"trajectory": tables.trajectory, "thresholds": tables.thresholds},
    overviews={"gain": gain.GAIN, "recovery": recovery.RECOVERY},
    figures=_figures,
    scene=SCENE,
    claims=(*CLAIMS, recovery.CLAIM),
)(rules.play)
