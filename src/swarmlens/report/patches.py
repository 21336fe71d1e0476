"""Each patched trial, with the effect that its replicates measured."""

from swarmlens.analysis.effects import NO_EFFECT, Pair, complete, effect_of, failed_in
from swarmlens.analysis.stored_replicates import StoredReplicates
from swarmlens.core.results.failures import ALLOWED_FOR
from swarmlens.core.results.samples import Row
from swarmlens.report.listing import Listing
from swarmlens.report.tables import Table, across
from swarmlens.runner.condition import Design
from swarmlens.runner.stored import MIXED, StoredStudy
from swarmlens.store.database import reading


def patches_listing(study: StoredStudy) -> Listing:
    """List each measure X of each patched game, and beside it `X_effect` with its interval."""
    designs = {design.id: design for design in (*study.designs, *study.patches)}
    rows, mixed = list(study.patch_rows()), False
    with reading(study.folder) as database:
        replicates = StoredReplicates(study, database)
        for row in rows:
            design = designs[row["condition"]]
            arms = [designs[design.stored["aside"]["parent"]], design] if "twins" in design.stored["files"] else []
            twin_answers = [count for arm in arms for count in arm.restore(database).twin_answers]
            mixed |= bool(twin_answers) and any("route" in model for model in design.team.values())
            row |= _effects(design, replicates.of(design, row["seed"]), twin_answers, row)
    return Listing(rows, lambda: _table(study, rows, mixed))


def _effects(design: Design, pairs: list[Pair] | None, twin_answers: list[int], patched: Row) -> Row:
    row: Row = {
        "replicates": len(pairs or ()),
        "changes_nothing": pairs is None,
        "failed_replies": failed_in(pairs or ()),
    }
    fewer = []
    for measure in design.game.measures:
        name = f"{measure.name}_effect"
        if pairs is None and patched.get(measure.name) is not None:
            row |= NO_EFFECT.columns(name)
            continue
        # A measure can be newer than the replicates.
        having = [pair for pair in pairs or () if all(measure.name in arm for arm in pair)]
        row |= effect_of(measure, design, having, twin_answers, name)
        if 0 < (some := len(complete(measure, having))) < row["replicates"]:
            fewer.append(f"{measure.name} {some}")
    return row | {"measured_in": "; ".join(fewer) or None}


def _table(study: StoredStudy, rows: list[Row], mixed: bool) -> Table:
    shown = ["trial", "original", "edits", "replicates"]
    shown += [f"{measure.name}_effect" for measure in study.game.measures if measure.headline]
    notes = [
        "An effect is the mean difference that the patch makes over its replicates, with a 95% interval. "
        "As CSV or JSON, the table also has the measures of the one patched game, which are no estimate of an effect."
    ]
    if any(row["status"] != "complete" for row in rows):
        shown.append("status")
    if any(row["failed_replies"] for row in rows):
        shown.append("failed_replies")
        notes.append(ALLOWED_FOR)
    if any(row["measured_in"] for row in rows):
        shown.append("measured_in")
        notes.append("measured_in lists the measures that some replicates lack, with the number that have them.")
    if any(row["changes_nothing"] for row in rows):
        notes.append(
            "A patch that changes nothing that any agent is shown has an effect of exactly 0, with no replicate."
        )
    if any(not (row["replicates"] or row["changes_nothing"]) for row in rows):
        notes.append("Where no effect is given, the folder holds no replicate; run `swarmlens patch` again for some.")
    if mixed:
        notes.append(MIXED)
    return across(rows, shown, notes)
