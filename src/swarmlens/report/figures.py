"""A study's figures: drawn, marked, and saved in three formats with their data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.catalog import GAMES
from swarmlens.core.conflict import DEFENCE_TABLES
from swarmlens.models.aliases import alias, aliased
from swarmlens.report.formats import write_csv
from swarmlens.report.made import Made, SavedFigure
from swarmlens.report.marks import figure_notice
from swarmlens.runner.defence_tables import is_contested
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import digest

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

SUFFIXES = ("svg", "pdf", "png", "data.csv")


def plots(study: StoredStudy) -> "Iterator[Plot]":
    from swarmlens import plotting  # Only figures need Matplotlib.

    if not (samples := study.samples()):
        return
    drawn = list(study.game.figures(samples))
    # Only SwarmLens's own figures tint the background of simulated conditions.
    is_tinted = not drawn or study.game.name in GAMES
    if not drawn and (measures := study.game.measures):
        drawn = [plotting.measures(samples, [m.name for m in [m for m in measures if m.headline] or measures])]
    for plot in [*_defence_plots(study), *drawn]:
        if plot.figure.axes:
            plotting.widen(plot.figure)
            plotting.wrap_titles(plot.figure)
        # A figure is not marked for what else its folder holds, where its data say who played.
        kinds = {row.get("simulated") for row in plot.data} or {None}
        rows = [row for row in study.summary_rows if None in kinds or row["simulated"] in kinds]
        if notice := figure_notice(rows, is_tinted):
            plotting.mark(plot.figure, notice)
        yield plot


def _defence_plots(study: StoredStudy) -> "Iterator[Plot]":
    from swarmlens.defences.figures import figures

    if any(is_contested(study.game, design.settings) for design in study.designs):
        yield from figures(study.game.stakes, *map(study.overview_rows, DEFENCE_TABLES))


def save_plot(plot: "Plot", folder: Path) -> Path:
    """Save a figure in every format with its data, and return the path of the PNG."""
    from swarmlens import plotting

    *pictures, data = (folder / f"{plot.name}.{suffix}" for suffix in SUFFIXES)
    plotting.save(plot.figure, *pictures)
    rows, notice = plot.data or list(plotting.coordinates(plot.figure)), " ".join(plot.figure.get_suptitle().split())
    write_csv(data, lambda: (_published(row, notice) for row in rows))
    return pictures[-1]


def _published(row: Mapping[str, object], notice: str) -> dict[str, object]:
    """Mark a row of a figure's data as the figure is marked, and give aliases to the models that it names."""
    shown = dict(row)
    if notice and "simulated" not in row:
        shown["notice"] = notice
    if isinstance(team := row.get("model"), str):
        shown["model"] = " + ".join(map(alias, team.split(" + ")))
    if "edits" in row:
        shown["edits"] = aliased(row["edits"])
    return shown


def hash_of_labels(labels: Iterator[object]) -> list[str]:
    return [digest(some).hex() for some in iter(lambda: list(islice(labels, 10_000)), [])]


def save_figures(study: StoredStudy, folder: Path, made: Made, inputs: Sequence[object]) -> None:
    """Bring the folder's figures, and `made`, up to date. `inputs` changes with the code and the seeds."""
    shown = [(s.summary, s.swept, s.period(), hash_of_labels(s.labels())) for s in study.samples()]
    source = digest([inputs, shown, study.game.stakes]).hex()
    earlier = [folder / Path(f"{figure.name}.{suffix}").name for figure in made.figures for suffix in SUFFIXES]
    if source == made.figures_from and all(path.is_file() for path in earlier):
        return
    drawn = list(plots(study))  # An error in a figure must leave the earlier ones.
    for path in earlier:
        path.unlink(missing_ok=True)
    made.figures_from, made.figures = source, []
    for plot in drawn:
        save_plot(plot, folder)
        width, height = plot.figure.get_size_inches()
        made.figures.append(SavedFigure(name=plot.name, title=plot.title, caption=plot.caption, inches=(width, height)))
