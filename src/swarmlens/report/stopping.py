"""Stopping rules in words."""

from swarmlens.analysis.stopping import is_met, watched_rows
from swarmlens.runner.decisions import StoppingRule
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import as_typed

ALWAYS_VALID = (
    "A stopping rule watched the measure named in always_valid, so its interval is a confidence sequence, which stays "
    "valid however often it is looked at. The other intervals make no allowance for the rule."
)


def describe_rule(study: StoredStudy, rule: StoppingRule) -> str:
    """State a rule and whether it was met, for the methods paragraph."""
    rows = watched_rows(study, rule)
    ends = []
    if rule.resolved:
        ends.append("excluded 0")
    if rule.width is not None:
        ends.append(f"was at most {rule.width:g} wide")
    which = "the" if len(rows) == 1 else "every"
    return (
        f"Seeds were added, up to {rule.most_seeds:,}, until the interval of {which} difference in {rule.measure} from "
        f"{rule.by} = {as_typed(rows[0]['baseline'])} {' or '.join(ends)}. That rule is "
        f"{'met' if is_met(rule, rows) else 'not met'} at {min(row['pairs'] for row in rows):,} seeds. Such an "
        "interval is a 95% confidence sequence (Waudby-Smith and Ramdas, arXiv:2010.09686), which stays valid however "
        "often it is looked at; the other intervals make no allowance for the rule."
    )
