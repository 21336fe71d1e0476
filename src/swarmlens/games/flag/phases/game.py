"""The Flag Game with probed crops, assembled."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from swarmlens.games.flag import game as flag
from swarmlens.games.flag.phases import measures, rules
from swarmlens.games.flag.phases.claims import CLAIMS
from swarmlens.games.flag.phases.record import PhaseRecord
from swarmlens.games.flag.phases.settings import PhaseSettings
from swarmlens.kit import Game, Overview, Row, Sample

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

Samples = Sequence[Sample[Any, Any]]


def _figures(samples: Samples) -> Iterable["Plot"]:
    from swarmlens.games.flag.phases.figures import figures  # Only a report needs Matplotlib.

    return [*figures(samples), *flag.GAME.figures(samples)]


def _rows(name: str) -> Callable[[Samples], Iterable[Row]]:
    """A table of `comparison`, whose SciPy would delay the first call of every run."""
    return lambda samples: getattr(import_module("swarmlens.games.flag.phases.comparison"), name)(samples)


_BY_SIZE = Overview(
    "The games and the zealot theory",
    "The theory's accuracy is averaged over the games' measured rival shares. Agreement is the share of games that\n"
    "end in its likeliest phase. `paper` has evidence 0.45 and bias 0.3. Only valid answers count.\n"
    "Games with no zealot, and `unanswered` ones whose last poll is mostly invalid, are left out.",
    _rows("by_size"),
    headline=True,
)
_FIT = Overview(
    "The theory fitted to these games",
    "Maximum likelihood, with 95% intervals. firmness is the chance that a probed zealot acts as one in company, and\n"
    "stray the share of outcomes that are put down to chance alone. The fitted agreement is measured on the games\n"
    "that were fitted. The baseline always names the commonest phase. Games of over 512 agents are not fitted.",
    _rows("fits"),
    headline=True,
)
_FLAG: Game[Any, Any] = flag.GAME

GAME: Game[PhaseSettings, PhaseRecord] = replace(
    _FLAG,
    name="flag-phases",
    description=(
        "Agents that each see one crop of a flag exchange guesses and then name the country. Each crop is also tested "
        "alone, to find the zealots: agents whose crop fixes their answer. The outcomes are set beside a theory that "
        "predicts them from the numbers of zealots."
    ),
    # A change to the rules of either part must keep old and new trials apart.
    version=100 * _FLAG.version + 1,
    settings=PhaseSettings,
    record=PhaseRecord,
    play=rules.play,
    measures=measures.MEASURES,
    measure=measures.measure,
    trace=rules.trace,
    overviews={"theory": _BY_SIZE, "fit": _FIT, **_FLAG.overviews},
    figures=_figures,
    claims=CLAIMS,
    cone=rules.cone,
)
