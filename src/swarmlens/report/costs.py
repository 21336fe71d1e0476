"""Each condition's replies and what they cost."""

from swarmlens.report.listing import Listing
from swarmlens.report.tables import tabulate
from swarmlens.store.accounts import Accounts
from swarmlens.store.database import reading
from swarmlens.studies.stored import StoredStudy
from swarmlens.trials.model_agent import TALLIES


def costs_listing(study: StoredStudy) -> Listing:
    """A reply that several conditions share counts in each, so the rows can add up to more than was spent."""
    columns = {design.id: design.columns for design in study.designs}
    with reading(study.folder) as database:
        rows = [
            columns[row["condition"]]
            | {name: row[name] for name in ("trials", *TALLIES)}
            | Accounts(database).cost(row["condition"])
            for row in study.summary_rows
        ]
    unmetered = any(row["unmetered"] for row in rows)
    shown = ["trials", *TALLIES, "input_tokens", "output_tokens", *["unmetered"] * unmetered, "dollars"]
    notes = [
        "Replies are those of counted trials, with corrective retries. Tokens and dollars include unfinished trials. "
        "A reply that conditions share counts in each, so the rows can add up to more than was spent.",
        *["An unmetered reply came with no token counts, and is priced at its worst case."] * unmetered,
        *study.notes(),
    ]
    return Listing(rows, lambda: tabulate(rows, study.designs, shown, notes))
