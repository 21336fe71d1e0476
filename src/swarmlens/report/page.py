"""The report: a static folder that holds the overview, the replays, the figures and the data."""

from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.files import write_whole
from swarmlens.native import seldom_collecting
from swarmlens.report import claims, replays
from swarmlens.report.explanation import MOST_TOLD, Explanation
from swarmlens.report.figures import save_figures
from swarmlens.report.formats import Rows, write_csv
from swarmlens.report.found import HOW_TO_READ, what_was_found
from swarmlens.report.listing import Listing
from swarmlens.report.made import Made, code_stamp
from swarmlens.report.marks import notices
from swarmlens.report.methods import design_of, methods, seed_runs
from swarmlens.report.results import MOST_COMPARED, differences, listing
from swarmlens.report.scripts import Scripts
from swarmlens.report.tables import estimate
from swarmlens.report.templates import templates
from swarmlens.report.trial_table import trial_columns, write_trial_table
from swarmlens.report.without_code import kept_findings, kept_from_code, note_what_code_made, notes_on_code
from swarmlens.runner.condition import AnyGame
from swarmlens.runner.last_stop import stopping_cap
from swarmlens.runner.privacy import masked
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import dollars, quote

_WEB = Path(__file__).with_name("web")
_ASSETS = ("report.css", "replay.css", "common.js", "filter.js", "trials.js", "replay.js", "inspector.js", "circuit.js")


def write_page(study: StoredStudy, trials: Iterable[str] = (), all_replays: bool = False) -> Path:
    """Write the report and return its first page. Every later report keeps up the replays that were asked for."""
    folder = study.folder / "report"
    made = Made.read(folder)
    explained = [row["trial"] for row in listing(study, "explanations").rows[:MOST_TOLD]]
    replays.ask_for(study, made, [*trials, *explained])
    made.all_replays |= all_replays
    try:
        with seldom_collecting(200_000), masked(study.folder) as (hides, mask):
            shown = StoredStudy(study.folder, lambda *_: study.game) if hides else study
            _write(shown, Scripts(folder, mask), made)
    except OSError as error:
        raise InputError(f"cannot write the report to {quote(folder)}: {error.strerror}") from None
    return folder / "index.html"


def _write(study: StoredStudy, scripts: Scripts, made: Made) -> None:
    folder, game, stamp, seeds = scripts.folder, study.game, code_stamp(study.game), seed_runs(study)
    kept = kept_from_code(study, made)
    if "figures" not in kept.parts:
        save_figures(study, folder, made, [stamp, seeds])
    findings = kept_findings(kept) or list(claims.findings(study))
    names = ["summary", "search", "patches", "explanations", *game.overviews]
    if study.spending:
        names += ["costs", "spending"]
    listings = {name: listing(study, name) for name in names} | {"claims": claims.claims_listing(findings)}
    tables = {name: table for name, table in listings.items() if table.rows}
    quoted = {
        name: [(f"{row['condition']}-{row['seed']}", row[overview.moment]) for row in listings[name].rows]
        for name, overview in game.overviews.items()
        if overview.moment
    }
    quoted_trials = (trial for rows in quoted.values() for trial, _ in rows)
    replayed = kept.replayed or replays.write_replays(study, scripts, made, stamp, quoted_trials)
    made.write(folder)

    compared = dict(differences(study))
    _write_tables(study, folder, made, tables, compared)
    if not kept.parts:
        note_what_code_made(study, made, findings, replayed)
    made.write(folder)

    planned = sum(map(len, study.trials.values()))
    cap = stopping_cap(study.folder)
    spent = [row["dollars"] for row in study.spending]
    shared = {"heading": study.heading, "version": version("swarmlens"), "game": game}
    shared["definitions"] = {measure.name: measure.definition for measure in game.measures if measure.definition}
    columns = trial_columns(study)
    overview = (
        templates()
        .get_template("index.html")
        .render(
            **shared,
            banners=notices(study.summary_rows),
            warnings=[*study.warnings(), *notes_on_code(study, made)],
            conditions=len(study.summary_rows),
            counted=sum(row["trials"] for row in study.summary_rows),
            calls=sum(row["replies"] for row in study.spending),
            spent=dollars(None if None in spent else sum(spent)),
            planned=planned,
            cap=None if cap is None else dollars(cap),
            listed=write_trial_table(study, scripts, columns),
            trial_columns=columns,
            replayed=[condition for condition in replayed.values() if not condition["parent"]],
            patch_replays={
                f"{id}-{seed}" for id, found in replayed.items() if found["parent"] for seed in found["seeds"]
            },
            with_replay=made.replays,
            explanation=Explanation.kept_in(study),
            most_told=MOST_TOLD,
            watchable={f"{id}-{seed}" for id, found in replayed.items() for seed in found["seeds"]},
            limits=replays,
            headline=listings["summary"].table(),
            everything=listing(study, "summary", every_measure=True).table(),
            tables={name: table.table() for name, table in tables.items() if name not in ("summary", "claims")},
            uncompared=MOST_COMPARED if len(study.designs) > MOST_COMPARED else None,
            differences={title: table.table() for title, table in compared.items()},
            findings=findings,
            found=what_was_found(study, findings, compared),
            how_to_read=HOW_TO_READ,
            quoted=quoted,
            unclaimed=claims.is_unclaimed(study),
            claims=claims,
            estimate=estimate,
            figures=made.figures,
            design=design_of(study),
            methods=methods(study, seeds),
            data=made.tables,
        )
    )
    write_whole(folder / "index.html", overview.encode())
    write_whole(folder / "replay.html", templates().get_template("replay.html").render(shared).encode())
    _copy_assets(game, folder, keeps_scene=bool(kept.replayed))


def _write_tables(
    study: StoredStudy, folder: Path, made: Made, tables: dict[str, Listing], compared: dict[str, Listing]
) -> None:
    data: dict[str, Rows] = {name: table.rows.__iter__ for name, table in tables.items()}
    data |= {"trials": study.trial_rows} | {name: partial(study.table_rows, name) for name in study.game.tables}
    data["differences"] = lambda: (row for table in compared.values() for row in table.rows)
    kept = kept_from_code(study, made).tables
    for name in {*data, *made.tables}.difference(kept):
        (folder / Path(f"{name}.csv").name).unlink(missing_ok=True)
    made.tables = [name for name, rows in data.items() if write_csv(folder / f"{name}.csv", rows)] + kept


def _copy_assets(game: AnyGame, folder: Path, keeps_scene: bool) -> None:
    script = game.scene.script if game.scene else _WEB / "trace.js"
    style = script.with_suffix(".css")
    (folder / "web").mkdir(exist_ok=True)
    for name in _ASSETS:
        write_whole(folder / "web" / name, (_WEB / name).read_bytes())
    if not keeps_scene:
        write_whole(folder / "web" / "scene.js", script.read_bytes())
        write_whole(folder / "web" / "scene.css", style.read_bytes() if style.is_file() else b"")
