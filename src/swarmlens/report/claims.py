"""The source's claims beside what a run measured."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swarmlens import stats
from swarmlens.report.listing import Listing
from swarmlens.report.marks import REAL, mark_of
from swarmlens.report.tables import across, spelled
from swarmlens.studies.stored import MIXED, StoredStudy
from swarmlens.trials.claims import Check, Claim, Evidence, Verdict
from swarmlens.trials.game import Row
from swarmlens.trials.model_agent import FAILURES

RULE = (
    "A claim is supported when every 95% interval lies inside the range that the claim needs, and contradicted when "
    "any lies wholly outside it. Otherwise it is unresolved at this sample size. A seed is one observation. The tests "
    "are of this run's models, settings and prompts, which need not be the source's. They are not adjusted for their "
    "number."
)
NO_TEST = "Simulated agents and twins are no test of a claim about language models."


class Finding(NamedTuple):
    """A claim's verdict for one group of conditions. With no checks, the run lacks what the test compares."""

    where: str
    played_by: Row
    verdict: Verdict
    checks: list[Row]
    failed_replies: int

    @property
    def mark(self) -> str:
        return mark_of(self.played_by)


def findings(study: StoredStudy) -> Iterator[tuple[Claim, list[Finding]]]:
    """The claims of the study that was last run, then any others that the folder's conditions can test."""
    samples, name = study.samples(), study.heading.name
    for claim in sorted(study.game.claims, key=lambda claim: name not in claim.studies) if samples else ():
        if found := [_finding(evidence) for evidence in claim.tested(samples)]:
            yield claim, found
        elif name in claim.studies:
            yield claim, [_finding(Evidence(samples, []))]


def _finding(evidence: Evidence) -> Finding:
    first, *others = samples = evidence.samples
    shared = {name: value for name, value in first.swept.items() if all(s.swept.get(name) == value for s in others)}
    played_by = {
        "model": " + ".join(dict.fromkeys(name for s in samples for name in s.summary["model"].split(" + "))),
        "simulated": any(sample.summary["simulated"] for sample in samples),
    }
    return Finding(
        ", ".join(filter(None, [spelled(shared), evidence.note])),
        played_by,
        evidence.verdict,
        list(map(_row, evidence.counted)),
        sum(sample.summary[name] for sample in samples for name in FAILURES) if evidence.checks else 0,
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
        | (check | {"failed_replies": found.failed_replies, "test": claim.test, "source": claim.source})
        | {"studies": " ".join(claim.studies)}
        for claim, several in judged
        for found in several
        for check in found.checks or [{"check": "this run lacks the conditions"}]
    ]
    notes = [NO_TEST] * any(mark_of(row) != REAL for row in rows) + [RULE]
    notes += [MIXED] * any(row.get("measured") is not None and row["measured_low"] is None for row in rows)
    shown = ["claim", *["where"] * any(row["where"] for row in rows), "verdict", "check", "seeds", "measured", "needs"]
    shown += ["failed_replies"] * any(row["failed_replies"] for row in rows)
    return Listing(rows, lambda: across(rows, shown, notes))
