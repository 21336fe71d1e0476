"""What a run says last: what was found, and the commands to try next on its folder."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence

from swarmlens.analysis.compare import main_measure
from swarmlens.report.found import HOW_TO_READ
from swarmlens.report.listing import terminal_width
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import as_typed, printable

_WIDEST = 120


def ending(study: StoredStudy, found: Sequence[str]) -> str:
    width = min(terminal_width(), _WIDEST)

    def wrapped(text: str, first: str) -> str:
        return textwrap.fill(text, width, initial_indent=first, subsequent_indent="  ", break_on_hyphens=False)

    lines = ["", "What was found", *(wrapped(sentence, "- ") for sentence in found)]
    if study.summary_rows:
        lines += [wrapped(HOW_TO_READ, "  "), "", "What to try next"]
        for purpose, arguments in _next_steps(study):
            lines += [f"  # {purpose}", f"  {shlex.join(['swarmlens', *arguments])}"]
    return printable("\n".join(lines))


def _next_steps(study: StoredStudy) -> Iterator[tuple[str, list[str]]]:
    """Yield commands with their purposes. None of them makes a call or needs any code of the user's."""
    folder = str(study.folder)
    if folder.startswith("-"):
        folder = f"./{folder}"
    order = ["--sort", main_measure(study.game).name] if study.game.measures else []
    yield "List the trials.", ["results", folder, "--trials", *order]
    if against := _baseline(study):
        by, value = against
        yield "See each difference, paired by seed.", ["compare", folder, "--by", by, f"--baseline={as_typed(value)}"]
    trial = next(trial.id for design in study.designs for trial in study.counted(design))
    yield "Read one trial.", ["show", folder, "--trial", trial]
    yield "List the edits with which it can be replayed.", ["patch", folder, "--trial", trial]
    if study.game.measures and not study.game.keeps_trace:
        measure = main_measure(study.game).name
        trials = (trial for design in study.designs for trial in study.counted(design))
        if measured := next((trial.id for trial in trials if trial.measures.get(measure) is not None), None):
            purpose = "See what it would cost to find the cause of a trial's outcome."
            yield purpose, ["explain", folder, "--trial", measured, "--dry-run"]
    if not (study.folder / "report").is_dir():
        yield "Write the report, with figures and replays.", ["report", folder]


def _baseline(study: StoredStudy) -> tuple[str, object] | None:
    """Return the first setting that varies among the results, with its first value."""
    rows = study.summary_rows
    for name in dict.fromkeys(name for row in rows for name in study.swept[row["condition"]]):
        values = list(dict.fromkeys(row[name] for row in rows if name in row))
        if len(values) > 1:
            return name, values[0]
    return None
