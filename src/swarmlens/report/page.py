"""The report: a static folder that holds the overview, the replays, the figures and the data."""

from collections.abc import Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.native import seldom_collecting
from swarmlens.report import claims, replays
from swarmlens.report.figures import save_figures
from swarmlens.report.formats import write_csv
from swarmlens.report.listing import Listing
from swarmlens.report.made import Made, code_stamp
from swarmlens.report.marks import notices
from swarmlens.report.methods import design_of, methods, seed_runs
from swarmlens.report.results import comparison, listing
from swarmlens.report.scripts import Scripts
from swarmlens.report.tables import cell, estimate
from swarmlens.report.templates import templates
from swarmlens.report.trial_table import write_trial_table
from swarmlens.studies.stored import StoredStudy
from swarmlens.text import dollars, quote

_WEB = Path(__file__).with_name("web")
_MOST_COMPARED = 200


def write_page(study: StoredStudy, trials: Iterable[str] = (), all_replays: bool = False) -> Path:
    """Replays that were asked for are kept up by every later report of the folder."""
    folder = study.folder / "report"
    made = Made.read(folder)
    replays.ask_for(study, made, trials)
    made.all_replays |= all_replays
    try:
        with seldom_collecting(200_000):
            _write(study, Scripts(folder), made)
    except OSError as error:
        raise InputError(f"cannot write the report to {quote(folder)}: {error.strerror}") from None
    return folder / "index.html"


def _write(study: StoredStudy, scripts: Scripts, made: Made) -> None:
    folder, game, stamp, seeds = scripts.folder, study.game, code_stamp(study.game), seed_runs(study)
    save_figures(study, folder, made, [stamp, seeds])
    replayed = replays.write_replays(study, scripts, made, stamp)
    made.write(folder)

    findings = list(claims.findings(study))
    names = ["summary", "patches", *game.overviews, *["costs", "spending"] * bool(study.spending)]
    listings = {name: listing(study, name) for name in names} | {"claims": claims.claims_listing(findings)}
    tables = {name: table for name, table in listings.items() if table.rows}
    differences = dict(_differences(study))
    data = {name: table.rows.__iter__ for name, table in tables.items()} | {"trials": study.trial_rows}
    data |= {name: partial(study.table_rows, name) for name in game.tables}
    if differences:
        data["differences"] = lambda: (row for table in differences.values() for row in table.rows)
    for name in {*listings, "differences"} - data.keys():
        (folder / f"{name}.csv").unlink(missing_ok=True)
    for name, rows in data.items():
        write_csv(folder / f"{name}.csv", rows)

    planned = sum(len(study.trials[design.id]) for design in study.designs)
    spent = [row["dollars"] for row in study.spending]
    shared = {"heading": study.heading, "version": version("swarmlens"), "game": game}
    overview = (
        templates()
        .get_template("index.html")
        .render(
            **shared,
            banners=notices(study.summary_rows),
            warnings=study.warnings(),
            conditions=len(study.summary_rows),
            counted=sum(row["trials"] for row in study.summary_rows),
            calls=sum(row["replies"] for row in study.spending),
            spent=dollars(None if None in spent else sum(spent)),
            planned=planned,
            listed=write_trial_table(study, scripts),
            replayed=[condition for condition in replayed.values() if not condition["parent"]],
            patches=[condition for condition in replayed.values() if condition["parent"]],
            limits=replays,
            headline=listings["summary"].table(),
            everything=listing(study, "summary", every_measure=True).table(),
            tables={name: table.table() for name, table in tables.items() if name in ("costs", *game.overviews)},
            uncompared=len(study.designs) > _MOST_COMPARED and _MOST_COMPARED,
            differences={title: table.table() for title, table in differences.items()},
            findings=findings,
            claims=claims,
            estimate=estimate,
            figures=made.figures,
            design=design_of(study),
            methods=methods(study, seeds),
            data=data,
        )
    )
    (folder / "index.html").write_text(overview, encoding="utf-8")
    (folder / "replay.html").write_text(templates().get_template("replay.html").render(shared), encoding="utf-8")

    script = game.scene.script if game.scene else _WEB / "plain.js"
    style = script.with_suffix(".css")
    (folder / "web").mkdir(exist_ok=True)
    for name in ("report.css", "replay.css", "common.js", "trials.js", "replay.js", "inspector.js", "circuit.js"):
        (folder / "web" / name).write_bytes((_WEB / name).read_bytes())
    (folder / "web" / "scene.js").write_bytes(script.read_bytes())
    (folder / "web" / "scene.css").write_bytes(style.read_bytes() if style.is_file() else b"")


def _differences(study: StoredStudy) -> Iterator[tuple[str, Listing]]:
    """Each setting that varies, against the first value that it took, in the conditions that have it."""
    if not study.summary_rows or len(study.designs) > _MOST_COMPARED:
        return
    splits: list[list[tuple[str, int]]] = []
    for name in dict.fromkeys(name for swept in study.swept.values() for name in swept):
        having = {d.id: d.columns[name] for d in study.designs if name in study.swept[d.id] and name in d.columns}
        values = list(having.values())
        # Settings that change together would give the same table twice.
        split = [(id, values.index(value)) for id, value in having.items()]
        if len(set(values)) > 1 and not any(set(split) <= set(earlier) for earlier in splits):
            splits.append(split)
            yield f"{name}: each value less {cell(values[0])}", comparison([study], name, values[0], having)
