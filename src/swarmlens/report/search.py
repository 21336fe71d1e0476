"""A search's result: its winner and the study's first condition, as the fresh seeds alone measure them."""

from typing import TYPE_CHECKING

import numpy as np

from swarmlens import stats
from swarmlens.analysis.compare import costs_of, paired
from swarmlens.core.results.failures import ALLOWED_FOR, allow_for_failures, failed_replies, observe
from swarmlens.core.results.samples import Row
from swarmlens.report.listing import Format, Listing
from swarmlens.report.tables import Table, across, cell
from swarmlens.report.templates import for_notebook
from swarmlens.runner.condition import Design
from swarmlens.runner.decisions import SCREENING, Limit, SearchRecord
from swarmlens.runner.stored import StoredStudy, span
from swarmlens.runner.trial_costs import cost_columns, mean_cost, trial_costs
from swarmlens.runner.trial_list import MeasuresBySeed, TrialList
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger
from swarmlens.text import printable

if TYPE_CHECKING:
    import polars as pl

WINNER, FIRST = "winner", "first condition"


class SearchResult:
    """What a search found. It prints as a table whose first row is the winner."""

    def __init__(self, study: StoredStudy, search: SearchRecord) -> None:
        self.folder = study.folder
        self._listing = search_listing(study, search)
        self.winner: Row = {name: self._listing.rows[0].get(name) for name in search.varied}
        """The winner's value of each setting that was swept."""

    @property
    def frame(self) -> "pl.DataFrame":
        """The winner and the study's first condition, with their settings and their measures on the fresh seeds."""
        return self._listing.frame()

    def text(self, format: Format = "table") -> str:
        return self._listing.text(format)

    def __repr__(self) -> str:
        return self.text().rstrip()

    def _repr_html_(self) -> str:
        return for_notebook({"Search": self._listing.table()})


def searches_listing(study: StoredStudy) -> Listing:
    """List the result of the folder's latest search."""
    if not study.searches:
        return Listing([], lambda: Table({}, {}, ["No search has finished its screening in this folder."]))
    return search_listing(study, study.searches[-1])


def unfinished_notes(study: StoredStudy) -> list[str]:
    """Say so if the folder holds screening that has not yet led to any result."""
    with reading(study.folder) as database:
        if study.searches or not Ledger(database).designs(SCREENING):
            return []
    return ["A search has not finished its screening, which is in no result; run it again to continue."]


def search_listing(study: StoredStudy, search: SearchRecord) -> Listing:
    designs = {design.id: design for design in study.designs}
    # A condition is forgotten if its model could not be reached for the fresh seeds.
    standings = {search.winner: WINNER} | {id: FIRST for id in [search.first] if id != search.winner}
    fresh = {id: _on_seeds(study.counted(designs[id]), search.seeds) for id in standings if id in designs}
    if len(fresh) < len(standings) or not all(fresh.values()):
        return Listing([], lambda: Table({}, {}, ["No fresh seed is complete yet; run the search again to finish."]))
    rows = [{"standing": standings[id], **_measured(study, search, designs[id], fresh[id])} for id in standings]
    for row in rows:
        row |= stats.columns("difference", None) | {"screening_trials": search.screening_trials}
        row["total_trials"] = search.screening_trials + sum(map(len, fresh.values()))
    if len(rows) > 1:
        watched = study.watched(search.winner, search.first)
        gaps = paired(designs[search.winner], designs[search.first], fresh[search.winner], fresh[search.first], watched)
        rows[0] |= {f"difference{end}": gaps[search.goal.measure + end] for end in ("", "_low", "_high")}
    return Listing(rows, lambda: _table(study, search, rows))


def _on_seeds(trials: TrialList, seeds: list[int]) -> TrialList:
    return trials[np.isin(trials.seeds, seeds)]


def _measured(study: StoredStudy, search: SearchRecord, design: Design, trials: TrialList) -> Row:
    row = {**design.columns, "trials": len(trials), **study.means(design, trials)}
    row["failed_replies"] = failed_replies([row])
    named = {search.goal.measure, *(limit.name for limit in search.goal.limits)}
    for measure in study.game.measures:
        if row["failed_replies"] and measure.name in named and row[f"{measure.name}_low"] is not None:
            ends = span(measure, design)
            plain = stats.Estimate(*(row[column] for column in stats.columns(measure.name, None)))
            observed = observe(measure, ends, MeasuresBySeed(trials))
            row |= allow_for_failures(plain, observed.values(), ends).columns(measure.name)
    costs = cost_columns(trial_costs(study.folder, design.id), trials.seeds)
    for name in costs_of(study.game):
        row |= mean_cost(name, costs[name], 0) if costs["calls"].any() else stats.columns(name, None) | {name: 0.0}
    if search.goal.limits:
        row["limits"] = "; ".join(f"{limit}: {_verdict(limit, row)}" for limit in search.goal.limits)
    return row


def _verdict(limit: Limit, row: Row) -> str:
    low, high = row.get(f"{limit.name}_low"), row.get(f"{limit.name}_high")
    if low is None or high is None:
        return "unresolved"
    kept, broken = (high <= limit.value, low > limit.value)
    if not limit.at_most:
        kept, broken = low >= limit.value, high < limit.value
    return "kept" if kept else "broken" if broken else "unresolved"


def _table(study: StoredStudy, search: SearchRecord, rows: list[Row]) -> Table:
    goal, winner = search.goal, rows[0]
    shown = ["trials", goal.measure, *(["difference"] if len(rows) > 1 else [])]
    shown += [*(limit.name for limit in goal.limits), "limits"]
    notes = [describe_search(search), "Brackets hold 95% intervals over the fresh seeds alone."]
    if all(row["model"] == winner["model"] for row in rows):
        notes.insert(0, printable(f"Played by {winner['model']}."))
    if len(rows) == 1:
        notes.append("The winner is the study's first condition.")
    else:
        notes.append(f"difference is the winner's {goal.measure} less the first condition's, paired by seed.")
    if any(_verdict(limit, winner) == "broken" for limit in goal.limits):
        notes.append(
            "WARNING: the winner breaks a limit on the fresh seeds. The sweep may have no condition within it."
        )
    if search.screened_by:
        notes.append(f"The real model may rank the conditions otherwise than {search.screened_by} did.")
    if search.extrapolated:
        notes.append("EXTRAPOLATION: the twin screened some conditions with settings that it was not fitted at.")
    if winner["trials"] < len(search.seeds):
        notes.append(f"Only {winner['trials']:,} of the fresh seeds are complete; run the search again to finish.")
    if any(row["failed_replies"] for row in rows):
        shown.append("failed_replies")
        notes.append(ALLOWED_FOR)
    if any(row.get("measured_in") for row in rows):
        shown.append("measured_in")
    if any(row["calls"] for row in rows):
        shown += [name for name in costs_of(study.game) if name != "tokens"]
        notes.append("Costs are for one trial.")
    table = across(rows, list(dict.fromkeys(["standing", *shown])), [*notes, *study.notes()])
    settings = {name: [cell(row.get(name)) for row in rows] for name in search.varied}
    return Table(table.keys | settings, table.values, table.notes)


def describe_search(search: SearchRecord) -> str:
    """Say how a search was run, for its table and the methods paragraph."""
    goal, (conditions, _) = search.goal, search.rounds[0]
    within = f", with {' and '.join(map(str, goal.limits))}" if goal.limits else ""
    played_by = f", played by {search.screened_by}" if search.screened_by else ""
    text = (
        f"We searched {conditions:,} conditions, which varied {', '.join(search.varied)}, for the "
        f"{'highest' if goal.maximize else 'lowest'} {goal.measure}{within}. Screening by successive halving took "
        f"{search.screening_trials:,} trials on seeds of its own{played_by}, and none of them is in any estimate. "
        f"The winner and the study's first condition were then measured on {len(search.seeds):,} fresh seeds."
    )
    if search.failed_replies:
        text += f" In screening, {search.failed_replies:,} replies failed, and each counted against its condition."
    return text
