"""Each condition's replies and what they cost."""

from swarmlens.core.model_agent import TALLIES
from swarmlens.core.results.samples import Row
from swarmlens.report.listing import Listing
from swarmlens.report.replies import PENDING, count_uncounted, unasked_models
from swarmlens.report.tables import tabulate
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.accounts import Accounts
from swarmlens.store.database import reading


def costs_listing(study: StoredStudy) -> Listing:
    """List each condition that has a result or a reply, whether or not any of its trials has finished."""
    summaries = {row["condition"]: row for row in study.summary_rows}
    rows: list[Row] = []
    with reading(study.folder) as database:
        for design in study.designs:
            tally, summary = count_uncounted(study, database, design.id), summaries.get(design.id, {})
            if summary or tally["calls"]:
                counts = {name: summary.get(name, 0) + tally[name] for name in ("trials", *TALLIES, PENDING)}
                rows.append(design.columns | counts | Accounts(database).cost(design.id))
    shown = ["trials", *TALLIES]
    notes = [
        "Replies, tokens and dollars include corrective retries and unfinished trials. "
        "A reply that conditions share counts in each, so the rows can add up to more than was spent."
    ]
    if any(row[PENDING] for row in rows):
        shown.append(PENDING)
        notes.append("A pending reply came whole, and counts as answered or invalid once its trial is in the results.")
    if any(row["calls"] > sum(row[name] for name in (*TALLIES, PENDING) if name != "calls") for row in rows):
        notes.append("A reply that calls tools on the way to an answer is counted only under calls.")
    shown += ["input_tokens", "output_tokens"]
    if any(row["unmetered"] for row in rows):
        shown.append("unmetered")
        notes.append("An unmetered reply came with no token counts, and is priced at its worst case.")
    shown.append("dollars")
    notes += study.notes()
    return Listing(rows, lambda: tabulate(rows, study.designs, shown, notes, unasked_models([study])))
