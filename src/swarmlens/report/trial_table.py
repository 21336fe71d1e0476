"""The rows of the overview's table of trials, in parts that the page loads as it needs them."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from swarmlens.core.model_agent import TALLIES
from swarmlens.core.results.failures import failed_replies
from swarmlens.core.results.refits import REFITTED
from swarmlens.report.marks import mark_of
from swarmlens.report.scripts import Scripts
from swarmlens.runner.stored import StoredStudy

MOST_ROWS, _ROWS_IN_A_PART = 100_000, 250
_FAILED = "failed_replies"


def trial_columns(study: StoredStudy) -> list[str]:
    """Name the columns that follow a trial's settings: its labels, its headline measures and its failed replies."""
    declared = [measure.name for measure in study.game.measures]
    firsts = (next(iter(sample.trials.values())) for sample in study.samples())
    labels = dict.fromkeys(name for first in firsts for name in first if name not in (*declared, *TALLIES, REFITTED))
    columns = [*labels, *([measure.name for measure in study.game.measures if measure.headline] or declared)]
    return [*columns, _FAILED] if study.spending else columns


def write_trial_table(study: StoredStudy, scripts: Scripts, columns: Sequence[str]) -> int:
    """Write the rows, and return their number. Past MOST_ROWS, they are the first seeds of each condition."""
    planned = sum(map(len, study.trials.values()))
    each = None if planned <= MOST_ROWS else max(MOST_ROWS // len(study.designs), 1)

    def rows() -> Iterator[list[object]]:
        for number, design in enumerate(study.designs):
            for trial in islice(study.trials[design.id], each):
                status = "left out" if trial.measures and not trial.counted else trial.status
                values = trial.measures and {_FAILED: failed_replies([trial.measures]), **trial.measures}
                yield [number, trial.seed, status, *map(values.get, columns)]

    for stale in (scripts.folder / "trials").glob("*.js"):
        stale.unlink()
    listed, remaining = 0, rows()
    for number in count():
        if not (part := list(islice(remaining, _ROWS_IN_A_PART))):
            break
        scripts.write("trials", number, part)
        listed += len(part)
    conditions = [{"id": d.id, "swept": study.swept[d.id], "mark": mark_of(d.columns)} for d in study.designs]
    whole = planned == sum(row["trials"] for row in study.summary_rows)
    index = {"columns": columns, "conditions": conditions, "rows": listed, "part": _ROWS_IN_A_PART, "whole": whole}
    scripts.write("trials", "index", index)
    return listed
