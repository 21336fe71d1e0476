"""What the Python API returns: a folder's results, and comparisons between its conditions."""

import warnings
from collections.abc import Container, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from swarmlens.analysis.compare import compare_rows, costs_of, rows_across_games
from swarmlens.analysis.selection import Selection, Terms
from swarmlens.analysis.stopping import watched_rows
from swarmlens.core.model_agent import FAILURES
from swarmlens.core.results.failures import ALLOWED_FOR
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.files import replacing
from swarmlens.report import formats
from swarmlens.report.claims import claims_listing, findings
from swarmlens.report.costs import costs_listing
from swarmlens.report.ending import ending
from swarmlens.report.explanation import explanations_listing
from swarmlens.report.figures import plots
from swarmlens.report.found import what_was_found
from swarmlens.report.listing import Format, Listing, terminal_width, text_format
from swarmlens.report.messages import message_pieces, messages_frame, messages_table
from swarmlens.report.methods import methods, seed_runs
from swarmlens.report.patches import patches_listing
from swarmlens.report.replies import count_replies, unasked_models
from swarmlens.report.search import searches_listing, unfinished_notes
from swarmlens.report.stopping import ALWAYS_VALID, describe_rule
from swarmlens.report.sweeps import LONG, ends_of, in_order_of_settings, narrowed
from swarmlens.report.tables import Table, across, cell, plain, tabulate
from swarmlens.report.templates import for_notebook
from swarmlens.report.without_code import missing_notes
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.trial_costs import COSTS
from swarmlens.store.ledger import COMPLETE
from swarmlens.text import as_typed, fold, path_of, pick, quote

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

MOST_COMPARED = 200
_OF_A_CONTEST = ("defences", "critical_mass")
"""The tables that hold the result of a study with defences or adversaries."""
_MOST_BELOW_A_CONTEST = 4
_SAVED_AS: dict[str, Format] = {".csv": "csv", ".json": "json", ".md": "markdown", ".tex": "latex"}


class Results:
    """The results in a study folder. Printing them shows the summary."""

    def __init__(self, study: StoredStudy, selection: Selection | None = None) -> None:
        self._study = study
        self._selection = selection or Selection()
        """The `where` and `sort` that were given to `run`, which hold for the summary."""
        # Read now, so that a later run into the folder does not change these results.
        _ = study.trials, study.spending

    @property
    def folder(self) -> Path:
        return self._study.folder

    @property
    def summary(self) -> "pl.DataFrame":
        """One row for each condition: its settings, `trials`, and each measure X with X_low and X_high."""
        return self.table("summary")

    @property
    def trials(self) -> "pl.DataFrame":
        """One row for each trial: `trial`, `seed`, `status`, its settings and its measures."""
        return formats.to_frame(self._study.trial_rows())

    def table(self, name: str = "summary", *, where: Terms = None, sort: Terms = None) -> "pl.DataFrame":
        """Return `summary`, `trials`, `messages`, `spending`, `costs`, `claims`, `search`, or a table of the game's.

        where: a test such as "accuracy<0.5", or a list of tests that a row must all pass.
        sort: a column, or a list of them. A leading minus puts the highest first.
        """
        selection = self._selection_for(name, where, sort)
        if self._is_messages(name):
            return messages_frame(self._study, selection)
        return listing(self._study, name).selected(selection).frame()

    def text(self, table: str = "summary", format: Format = "table", *, where: Terms = None, sort: Terms = None) -> str:
        """Return a table as the command line prints it. `where` and `sort` are those of `table`."""
        study, selection, chosen = self._study, self._selection_for(table, where, sort), text_format(format)
        if self._is_messages(table):
            if chosen in formats.PIECES:
                return "".join(message_pieces(study, chosen, selection))
            return Listing([], partial(messages_table, study, selection)).text(chosen)
        if _table_named(study, table) != "summary" or chosen in formats.PIECES:
            return listing(study, table).selected(selection).text(chosen)
        if chosen != "table":
            return _summary(study, selection).text(chosen)
        text = _summary_table(study, selection).text(terminal_width())
        if not selection.filters:  # These tables would not follow a filter.
            text += _headlines(study) + _decisions(study)
        return text + "".join(f"\n{note}\n" for note in missing_notes(study))

    def write(
        self, file: TextIO, table: str = "summary", format: Format = "table", *, where: Terms = None, sort: Terms = None
    ) -> None:
        """Write `text` into an open file. As CSV or JSON, all trials, messages and a game's tables are streamed."""
        study, pieces, selection = self._study, formats.PIECES.get(format), self._selection_for(table, where, sort)
        if pieces and self._is_messages(table):
            file.writelines(message_pieces(study, format, selection))
        elif pieces and table in ("trials", *study.game.tables) and not selection:
            rows = study.trial_rows if table == "trials" else partial(study.table_rows, table)
            file.writelines(pieces(*formats.aligned(rows)))
        else:
            file.write(self.text(table, format, where=where, sort=sort))

    def save(
        self, file: str | PathLike[str], table: str = "summary", *, where: Terms = None, sort: Terms = None
    ) -> Path:
        """Write a table in the format that the file's name gives: .parquet, .csv, .json, .md or .tex."""
        path = path_of(file)
        suffix = path.suffix.lower()
        if suffix not in (".parquet", *_SAVED_AS) or path.is_dir():
            raise InputError(f"a table's file must end in .parquet, .csv, .json, .md or .tex, not {quote(path)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            if suffix == ".parquet":
                self.table(table, where=where, sort=sort).write_parquet(draft)
            else:
                encoding = "utf-8-sig" if suffix == ".csv" else "utf-8"  # A spreadsheet knows UTF-8 by that mark.
                with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as opened:
                    self.write(opened, table, _SAVED_AS[suffix], where=where, sort=sort)
        return path

    def _selection_for(self, table: str, where: Terms, sort: Terms) -> Selection:
        if where is None and sort is None and _table_named(self._study, table) == "summary":
            return self._selection
        return Selection.parse(where, sort)

    def _is_messages(self, table: str) -> bool:
        return _table_named(self._study, table) == "messages" and "messages" not in self._study.game.tables

    def compare(self, by: str, baseline: object) -> "pl.DataFrame":
        """Return the differences from the conditions in which setting `by` equals `baseline`, paired by seed."""
        return comparison([self._study], by, baseline).frame()

    def record(self, trial: str) -> Any:
        """Return a trial's record, from which any measure of your own can be computed with no call."""
        _, found = self._study.find(trial)
        if found.status != COMPLETE:
            raise InputError(f"trial {found.id} is {found.status}; run the study again to complete it")
        return next(self._study.records([found]))[1]

    def figures(self) -> "dict[str, Figure]":
        """Return the report's figures by name, as Matplotlib figures."""
        if "figures" in self._study.missing_parts:
            name = self._study.game.name
            warnings.warn(f"the game's own figures need its code; use load(DIR, game={name!r})", stacklevel=2)
        return {plot.name: plot.figure for plot in plots(self._study)}

    def found(self) -> list[str]:
        """Return what was found, as the sentences with which the report opens."""
        return what_was_found(self._study, findings(self._study), dict(differences(self._study)))

    def ending(self) -> str:
        """Return what a run prints last: what was found, and commands to try next."""
        return ending(self._study, self.found())

    def methods(self) -> str:
        """Return a methods paragraph, written from the record."""
        return methods(self._study, seed_runs(self._study))

    def __repr__(self) -> str:
        return self.text().rstrip()

    def _repr_html_(self) -> str:
        study = self._study
        tables = {study.heading.name: _summary(study, self._selection).table()}
        for name, overview in study.game.overviews.items():
            if overview.headline and (below := _overview(study, name)).rows:
                tables[overview.title] = below.table()
        return for_notebook(tables)


def _summary(study: StoredStudy, selection: Selection) -> Listing:
    """List the summary for people, in order of its settings unless it is sorted otherwise."""
    whole, order = listing(study, "summary"), in_order_of_settings(study)
    return Listing([whole.rows[at] for at in order], lambda: whole.table().take(order)).selected(selection)


def _summary_table(study: StoredStudy, selection: Selection) -> Table:
    """Lay out the summary for the terminal, where a long one is shortened."""
    summary = _summary(study, selection)
    if len(summary.rows) <= LONG or not study.game.measures:
        return summary.table()
    table = summary.table() if selection else ends_of(study, listing(study, "summary").table())
    return narrowed(study, table, terminal_width(), selection.among(summary.columns).columns)


def _headlines(study: StoredStudy) -> str:
    """Return the game's own main tables, to print below the summary. One that would bury the result is only named."""
    overviews = study.game.overviews
    tables = {name: _overview(study, name) for name, overview in overviews.items() if overview.headline}
    # A program's own table holds warnings, so it is always printed.
    is_contested = not study.game.is_program and any(tables[name].rows for name in _OF_A_CONTEST if name in tables)
    text = ""
    for name, below in tables.items():
        if not below.rows:
            continue
        overview, is_long = overviews[name], len(below.rows) > LONG and len(study.summary_rows) > LONG
        if is_long or (is_contested and name not in _OF_A_CONTEST and len(below.rows) > _MOST_BELOW_A_CONTEST):
            text += f"\n{overview.title}: `swarmlens results DIR --table {name}` prints its {len(below.rows):,} rows.\n"
        else:
            text += f"\n{overview.title}\n\n{below.text('table')}"
    return text


def _decisions(study: StoredStudy) -> str:
    """Return the results of the latest search and the latest stopping rule, to print below the summary."""
    text = f"\nSearch\n\n{searches_listing(study).text('table')}" if study.searches else ""
    text += "".join(f"{note}\n" for note in unfinished_notes(study))
    if study.stopping_rules:
        rule = study.stopping_rules[-1]
        watched = differences_listing([study], watched_rows(study, rule), measures=[rule.measure])
        text += f"\nStopping rule\n\n{watched.text('table')}{describe_rule(study, rule)}\n"
    return text


def _claims(study: StoredStudy) -> Listing:
    return claims_listing(findings(study))


_OTHERS = {
    "search": searches_listing,
    "patches": patches_listing,
    "explanations": explanations_listing,
    "costs": costs_listing,
    "claims": _claims,
}


def _table_named(study: StoredStudy, name: str) -> str:
    general = ("summary", "trials", "messages", "spending", *_OTHERS)
    names = (*general, *study.game.tables, *study.game.overviews)
    needs = "claims" if fold(name) == "claims" else None if fold(name) in map(fold, names) else "tables"
    if needs in study.missing_parts:
        raise InputError(f"the game's own {needs} need its code; add --game {study.game.name} (in Python, game=)")
    return pick("table", name, names)


def listing(study: StoredStudy, name: str, every_measure: bool = False) -> Listing:
    """Return any table but `messages`, which can be too long to hold."""
    name = _table_named(study, name)
    if name in study.game.overviews:
        return _overview(study, name)
    if name in _OTHERS and name not in study.game.tables:
        return _OTHERS[name](study)
    if name == "spending":
        return Listing(study.spending, lambda: plain(study.spending, study.notes()))
    measures = [measure.name for measure in study.game.measures if measure.headline or every_measure]
    notes = [] if study.is_log and name == "summary" else ["Brackets hold 95% intervals over trials."]
    if name == "summary":
        rows, shown = study.summary_rows, ["trials", *measures]
        if missing := sum(len(trials) - len(trials.counted()) for trials in study.trials.values()):
            left_out = "1 trial is" if missing == 1 else f"{missing:,} trials are"
            notes.append(f"{left_out} left out, since a run was stopped; run it again to finish.")
        if any(row[name] for row in rows for name in FAILURES):
            replies = count_replies(study)
            failed = replies.spell(replies.cut_off + replies.refused)
            notes.append(f"{failed} of {replies.total:,} replies were invalid, cut off or refused.")
        notes += study.notes()
    elif name == "trials":
        rows, notes = list(study.trial_rows()), []
        measured = (item for trials in study.trials.values() for trial in trials for item in trial.measures.items())
        labels = list(dict.fromkeys(name for name, value in measured if type(value) is str))
        # A program's labels say only how a run ended, so its measures come first.
        shown = ["seed", "status", *(measures + labels if study.game.is_program else labels + measures)]
    else:
        rows = list(study.table_rows(name))
        own = list(rows[0])[list(rows[0]).index("trials") :] if rows else []
        notes += study.fit_notes()
        shown = [column for column in own if not column.endswith(("_low", "_high"))]
    return Listing(rows, lambda: tabulate(rows, study.designs, shown, notes, unasked_models([study])))


def _overview(study: StoredStudy, name: str) -> Listing:
    overview, rows = study.game.overviews[name], study.overview_rows(name)
    return Listing(rows, lambda: across(rows, overview.shown, [*study.fit_notes(), overview.caption], overview.keys))


def comparison(studies: Sequence[StoredStudy], by: str, baseline: object, among: Container[str] = ()) -> Listing:
    """List the differences from a baseline. With `among`, only those conditions get a row."""
    if not studies:
        raise InputError("give one or more study folders")
    if any(study.is_log for study in studies):
        raise InputError("imported logs have no measures and share no seeds, so they cannot be compared")
    across_games = len({study.game.name for study in studies}) > 1
    rows = (rows_across_games if across_games else compare_rows)(studies, by, baseline)
    rows = [row for row in rows if not among or row["condition"] in among]
    return differences_listing(studies, rows, across_games)


def differences_listing(
    studies: Sequence[StoredStudy], rows: list[Row], across_games: bool = False, measures: Sequence[str] = ()
) -> Listing:
    """List rows of `compare`, with the columns and notes that they need. `measures` replace the headline ones."""
    by, game = rows[0]["by"], studies[0].game
    counts = ["pairs", "dropped"]
    counts += [name for name in ("failed_replies", "baseline_has", "also_differs") if any(row[name] for row in rows)]
    baseline = as_typed(rows[0]["baseline"])
    notes = [f"Each value is the difference from {by}={baseline}, with a 95% interval over paired seeds."]
    costs = list(COSTS) if across_games else costs_of(game)
    if any(row.get("calls") or row.get("calls_low") is not None for row in rows):
        notes.append("Calls, tokens and dollars are for one trial. A reply that conditions share counts in each.")
    else:
        costs = []
    if "failed_replies" in counts:
        notes.append(ALLOWED_FOR)
    watched = [name for row in rows if "always_valid" in row for name in row["always_valid"].split(", ")]
    if watched and not measures:
        counts.append("always_valid")
        notes.append(ALWAYS_VALID)
    notes += {fit_note for study in studies for fit_note in study.fit_notes()}
    if across_games:
        keys = ["game", by, "where", "measure"] if any(row["where"] for row in rows) else ["game", by, "measure"]
        notes.append("Each game shows its own main measure, so the sizes of the differences are not comparable.")
        return Listing(rows, lambda: across(rows, [*keys, "difference", *costs, *counts], notes, len(keys)))
    shown = [
        *counts,
        *(measures or [each.name for each in game.measures if each.headline or each.name in watched]),
        *costs,
    ]
    designs = [design for study in studies for design in study.designs]
    return Listing(rows, lambda: tabulate(rows, designs, shown, notes, unasked_models(studies)))


def differences(study: StoredStudy) -> Iterator[tuple[str, Listing]]:
    """Each setting that varies, against the first value that it took, in the conditions that have it."""
    if study.is_log or not study.summary_rows or len(study.designs) > MOST_COMPARED:
        return
    splits: list[list[tuple[str, int]]] = []
    for name in dict.fromkeys(name for swept in study.swept.values() for name in swept):
        having = {d.id: d.columns[name] for d in study.designs if name in study.swept[d.id] and name in d.columns}
        values = list(having.values())
        # Settings that change together would give the same table twice.
        split = [(id, values.index(value)) for id, value in having.items()]
        if len(set(values)) > 1 and not any(set(split) <= set(earlier) for earlier in splits):
            splits.append(split)
            yield f"Against {name} = {cell(values[0])}", comparison([study], name, values[0], having)
