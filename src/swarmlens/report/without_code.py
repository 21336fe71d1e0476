"""A user's game can be reported without its code. What that code made for an earlier report then stays, with a note."""

from collections.abc import Mapping, Sequence

from swarmlens.core.conflict import DEFENCE_TABLES
from swarmlens.core.results.claims import Claim
from swarmlens.core.results.label_tables import LABEL_TABLES
from swarmlens.core.results.samples import Row
from swarmlens.report.claims import Finding
from swarmlens.report.figures import hash_of_labels
from swarmlens.report.made import FromCode, Made, SavedClaim
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import digest

Findings = Sequence[tuple[Claim, list[Finding]]]


def note_what_code_made(study: StoredStudy, made: Made, findings: Findings, replayed: Mapping[str, Row]) -> None:
    game = study.game
    parts = [part for part in game.reported_parts() if part != "rubric"]
    if not (game.keeps_trace and parts):
        made.from_code = None
        return
    own_tables = {*game.tables, *game.overviews}.difference(LABEL_TABLES, DEFENCE_TABLES)
    made.from_code = FromCode(
        parts=parts,
        conditions=[design.id for design in study.designs],
        results=_hash_of_results(study),
        claims=[
            SavedClaim(says=claim.says, test=claim.test, source=claim.source, findings=found)
            for claim, found in findings
        ],
        tables=[name for name in made.tables if name in own_tables],
        replayed=dict(replayed) if game.scene else {},
    )


def kept_from_code(study: StoredStudy, made: Made) -> FromCode:
    """Return what must stay as it is. That is nothing if the code is here, or if the folder holds another study now."""
    earlier = made.from_code
    if study.game.has_code or earlier is None or not {design.id for design in study.designs} >= set(earlier.conditions):
        return FromCode()
    return earlier


def has_own_scene(study: StoredStudy) -> bool:
    """Say whether a report would draw its replays with the game's scene, which may be left from an earlier report."""
    return bool(study.game.scene or kept_from_code(study, Made.read(study.folder / "report")).replayed)


def kept_findings(kept: FromCode) -> list[tuple[Claim, list[Finding]]]:
    return [(Claim(c.says, c.test, lambda samples: (), c.source), c.findings) for c in kept.claims]


def notes_on_code(study: StoredStudy, made: Made) -> list[str]:
    """Say what a report lacks, or keeps from an earlier one, for want of the game's code."""
    kept, name, notes = kept_from_code(study, made), study.game.name, []
    if kept.parts:
        note = f"These parts are kept from an earlier report, since they need the game's code: {', '.join(kept.parts)}."
        if kept.tables:
            note += " Its tables are only among the data files."
        if kept.results != _hash_of_results(study):
            note = f"OUT OF DATE: the folder has gained trials, patches or labels. {note}"
        notes.append(f"{note} To make them again, add --game {name}.")
    return [*notes, *missing_notes(study, kept.parts)]


def missing_notes(study: StoredStudy, present: Sequence[str] = ()) -> list[str]:
    """Say which of the game's parts are left out, if any are."""
    if missing := [part for part in study.missing_parts if part not in ("rubric", *present)]:
        listed = ", ".join(missing)
        return [f"These parts are left out, since they need the game's code: {listed}. Add --game {study.game.name}."]
    return []


def _hash_of_results(study: StoredStudy) -> str:
    labels = [hash_of_labels(sample.all_labels()) for sample in study.samples()]
    return digest([study.summary_rows, labels, [row["trial"] for row in study.patch_rows()]]).hex()
