"""The seeds that a comparison needs, as a table."""

from swarmlens.analysis.power import MOST_SEEDS, STUDIES
from swarmlens.core.results.samples import Row
from swarmlens.report.listing import Listing
from swarmlens.report.tables import tabulate
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import as_typed


def power_listing(study: StoredStudy, rows: list[Row]) -> Listing:
    first = rows[0]
    notes = [
        f"With this many seeds, {first['power']:.0%} of {STUDIES:,} simulated studies resolve a true difference of "
        f"{first['effect']:g} in {first['measure']} from {first['by']}={as_typed(first['baseline'])}.",
        "That allows for the pilot's measuring the variance only roughly.",
    ]
    if any(map(_has_range, rows)):
        notes.append(
            "Brackets hold the seeds needed if the true variance is at either end of its 95% interval from the pilot."
        )
    if any(row["seeds"] and not _has_range(row) for row in rows):
        notes.append("A number with no brackets is the same at any variance that the pilot leaves plausible.")
    shown = ["pilot_seeds", "seeds", "more_seeds"]
    shown += [name for name in ("failed_replies", "baseline_has", "also_differs") if any(row[name] for row in rows)]
    if any(row["calls"] for row in rows):
        shown += ["calls", "dollars", "more_dollars"]
        notes.append(
            "Costs are for both conditions, at the pilot's cost of a trial. more_ leaves out the pilot's seeds."
        )
    if "failed_replies" in shown:
        notes.append("Replies are supposed to fail as often as in the pilot, which widens every interval.")
    if not all(row["seeds"] for row in rows):
        notes.append(
            "An effect that is smaller than the allowance for failed replies, or for a twin's fit, is never resolved."
        )
    printed = [row | {"seeds": _spelled(row), "seeds_low": None} for row in rows]
    return Listing(rows, lambda: tabulate(printed, study.designs, shown, notes))


def _spelled(row: Row) -> str:
    seeds, low, high = (
        f"{row[name]:,}" if row[name] else f"over {MOST_SEEDS:,}" for name in ("seeds", "seeds_low", "seeds_high")
    )
    return f"{seeds} [{low}, {high}]" if _has_range(row) else seeds


def _has_range(row: Row) -> bool:
    return bool(row["seeds_low"] != row["seeds_high"])
