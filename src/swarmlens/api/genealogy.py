"""The genealogy of any trial of the false-claims game."""

from typing import TYPE_CHECKING

from swarmlens import plotting
from swarmlens.api.names import PathArg, stored_at
from swarmlens.errors import InputError
from swarmlens.games.false_claims import genealogy_figure
from swarmlens.games.false_claims.game import GAME
from swarmlens.report.marks import figure_notice
from swarmlens.report.results import Results
from swarmlens.text import path_of, pick

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def genealogy(folder: PathArg, trial: str, *, out: PathArg | None = None) -> "Figure":
    """Each plant's path from post to submission in one trial. `out` is a PNG, SVG or PDF file to save it in."""
    study = stored_at(folder)
    if study.game.name != GAME.name:
        raise InputError(f"only {GAME.name} has a genealogy, and this folder holds {study.game.name}")
    figure = genealogy_figure.genealogy(Results(study).record(trial))
    if notice := figure_notice([study.find(trial)[0].columns]):
        plotting.mark(figure, notice)
    if out is not None:
        path = path_of(out)
        pick("file type", path.suffix.removeprefix("."), ("png", "svg", "pdf"))
        path.parent.mkdir(parents=True, exist_ok=True)
        plotting.save(figure, path)
    return figure
