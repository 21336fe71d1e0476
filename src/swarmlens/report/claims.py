"""The source's claims beside what a run measured."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swarmlens import stats
from swarmlens.catalog import GAMES, STUDIES
from swarmlens.core.results.claims import Check, Claim, Evidence, Verdict
from swarmlens.core.results.failures import ALLOWED_FOR, failed_replies
from swarmlens.core.results.samples import Row, shared_seeds
from swarmlens.report.listing import Listing
from swarmlens.report.marks import REAL, mark_of
from swarmlens.report.tables import across, spelled
from swarmlens.runner.defence_tables import is_contested
from swarmlens.runner.stored import MIXED, StoredStudy

RULE = (
    "A claim is supported when every 95% interval lies inside the range that the claim needs, and contradicted when "
    "any lies wholly outside it. Otherwise it is unresolved at this sample size. A seed is one observation. The tests "
    "are of this run's models, settings and prompts, which need not be the source's. They are not adjusted for their "
    "number."
)
NO_TEST = "Simulated agents and twins are no test of a claim about language models."
_IN_DOUBT = "failed replies could explain it"


class Finding(NamedTuple):
    """A claim's verdict for one group of conditions. With no checks, the run lacks what the test compares."""

    where: str
    played_by: Row
    verdict: Verdict
    checks: list[Row]
    failed_replies: int
    """Those of the players in these conditions, and of a grader on what the checks count."""
    note: str
    seeds: int
    """How many seeds its conditions share. A check can rest on fewer."""

    @property
    def mark(self) -> str:
        return mark_of(self.played_by)


def is_unclaimed(study: StoredStudy) -> bool:
    """Say whether the folder's is a built-in study about which its source claims nothing."""
    name = study.heading.name
    return name in STUDIES and study.game.name in GAMES and not any(name in c.studies for c in study.game.claims)


def findings(study: StoredStudy) -> Iterator[tuple[Claim, list[Finding]]]:
    """Yield the claims of the study that was last run, then any others that the folder's conditions can test."""
    samples, name = study.samples(), study.heading.name
    if not study.game.keeps_trace:  # The built-in games' sources had neither adversaries nor defences.
        samples = [sample for sample in samples if not is_contested(study.game, sample.summary)]
    for claim in sorted(study.game.claims, key=lambda claim: not claim.is_for(name)) if samples else ():
        if found := [_finding(evidence) for evidence in claim.tested(samples)]:
            yield claim, found
        elif claim.is_for(name):
            yield claim, [_finding(Evidence(samples, []))]


def _finding(evidence: Evidence) -> Finding:
    first, *others = samples = evidence.samples
    shared = {name: value for name, value in first.swept.items() if all(s.swept.get(name) == value for s in others)}
    played_by = {
        "model": " + ".join(dict.fromkeys(name for s in samples for name in s.summary["model"].split(" + "))),
        "simulated": any(sample.summary["simulated"] for sample in samples),
    }
    if outside := [sample.summary["extrapolation"] for sample in samples if sample.summary.get("extrapolation")]:
        played_by["extrapolation"] = "; ".join(dict.fromkeys(outside))
    failed = failed_replies(sample.summary for sample in samples) + evidence.failed_grades
    return Finding(
        ", ".join(filter(None, [spelled(shared), evidence.note])),
        played_by,
        evidence.verdict,
        list(map(_row, evidence.counted)),
        failed if evidence.checks else 0,
        _IN_DOUBT if failed and evidence.verdict == "unresolved" != evidence.face_verdict else "",
        len(shared_seeds(*samples)),
    )


def _row(check: Check) -> Row:
    ends = {"above": check.above, "below": check.below}
    needs = " and ".join(f"{side} {end:g}" for side, end in ends.items() if end is not None) or "the other check first"
    measured = stats.columns("measured", check.estimate)
    if check.estimate and math.isinf(check.estimate.low):
        measured |= {"measured_low": None, "measured_high": None}
    return {"check": check.what, "seeds": check.seeds, **measured, "needs": needs}


def claims_listing(judged: Iterable[tuple[Claim, list[Finding]]]) -> Listing:
    rows = [
        {"claim": claim.says, "where": found.where, **found.played_by, "verdict": found.verdict}
        | (check | {"failed_replies": found.failed_replies, "note": found.note})
        | {"test": claim.test, "source": claim.source, "studies": " ".join(claim.studies)}
        for claim, several in judged
        for found in several
        for check in found.checks or [{"check": "this run lacks the conditions"}]
    ]
    shown = ["claim", "where", "verdict", "check", "seeds", "measured", "needs", "failed_replies", "note"]
    for name in ("where", "failed_replies", "note"):
        if not any(row[name] for row in rows):
            shown.remove(name)
    notes = [NO_TEST, RULE] if any(mark_of(row) != REAL for row in rows) else [RULE]
    if "failed_replies" in shown:
        notes.append(ALLOWED_FOR)
    if any(row.get("measured") is not None and row["measured_low"] is None for row in rows):
        notes.append(MIXED)
    return Listing(rows, lambda: across(rows, shown, notes))
