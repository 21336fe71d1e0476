"""The naming game, assembled."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from swarmlens.games.naming import conflict, law, measures, rules
from swarmlens.games.naming.agents import PRESETS
from swarmlens.games.naming.claims import CLAIMS
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.scene import SCENE
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.naming.twin import TWINNING
from swarmlens.kit import Sample, game

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


def _figures(samples: Sequence[Sample[NamingSettings, NamingRecord]]) -> Iterable["Plot"]:
    from swarmlens.games.naming.figures import figures  # Only a report needs Matplotlib.

    return figures(samples)


GAME = game(
    NamingSettings,
    name="naming",
    description=(
        "Agents name an object with one of several made-up labels, and hear one another's choices. No label is right "
        "and nothing is rewarded, so any agreement comes from talk alone."
    ),
    roles={rules.ROLE: "sim:bounded"},
    simulated=PRESETS,
    measures=measures.MEASURES,
    record=NamingRecord,
    measure=measures.measure,
    trace=rules.trace,
    sample_views=rules.sample_views,
    cone=rules.cone,
    twinning=TWINNING,
    belief="label",
    talk=conflict.TALK,
    adversary=conflict.ADVERSARY,
    stakes=conflict.STAKES,
    trajectory=rules.trajectory,
    tables={"trajectory": law.trajectory},
    overviews={"alpha": law.ALPHA},
    figures=_figures,
    scene=SCENE,
    claims=CLAIMS,
)(rules.play)
