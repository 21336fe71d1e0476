"""The report: one static page with its figures and its data beside it."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from swarmlens.report.results import listing, plots
from swarmlens.report.tables import SIMULATED, cell
from swarmlens.studies.stored import StoredStudy


def write_page(study: StoredStudy) -> Path:
    folder = study.folder / "report"
    folder.mkdir(exist_ok=True)
    drawn = plots(study)
    for plot in drawn:
        plot.figure.savefig(folder / f"{plot.name}.png", dpi=130)
    overviews = {name: table for name in study.game.overviews if (table := listing(study, name)).rows}
    own = ("summary", "trials", *["spending"] * bool(study.spending), *study.game.tables)
    data = {name: listing(study, name) for name in own} | overviews
    for name, table in data.items():
        # The byte-order mark makes Excel read accents rightly.
        (folder / f"{name}.csv").write_text(table.text("csv"), encoding="utf-8-sig")

    design: dict[str, dict[str, None]] = {}
    for condition in study.designs:
        for name, value in condition.columns.items():
            if name not in ("condition", "simulated") and value is not None:
                design.setdefault(name, {})[cell(value)] = None
    simulated = [row["simulated"] for row in study.summary_rows]
    environment = Environment(loader=PackageLoader("swarmlens.report", "."), autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("page.html").render(
        heading=study.heading,
        banner=SIMULATED if simulated and all(simulated) else "",
        headline=listing(study, "summary").table(),
        everything=listing(study, "summary", every_measure=True).table(),
        overviews={study.game.overviews[name].title: table.table() for name, table in overviews.items()},
        plots=drawn,
        design=design,
        data=data,
        version=version("swarmlens"),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    return folder / "index.html"
