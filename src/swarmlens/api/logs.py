"""Importing the logs of swarms that ran elsewhere. Nothing here makes a call."""

from collections.abc import Iterable, Mapping
from os import PathLike

from swarmlens.api.names import PathArg
from swarmlens.api.reading import write_report
from swarmlens.archives.logs import ImportedLog as ImportedLog
from swarmlens.archives.logs import import_files
from swarmlens.errors import InputError
from swarmlens.programs.logs.columns import COLUMNS
from swarmlens.text import fold, path_of, pick


def import_logs(
    files: PathArg | Iterable[PathArg], into: PathArg, *, columns: Mapping[str, str] | None = None
) -> list[ImportedLog]:
    """Add logs to a study folder, which may be new, and return what it gained from each file.

    A file is a table of messages (JSON Lines, JSON or CSV, which may be gzipped), an Inspect log or OTLP JSON.
    `columns` maps our names to a table's own, as in `{"text": "content"}`; an empty name leaves a column unused.
    A column that plainly stands for the trial, the time or the recipients is used unasked, and the result says so.
    A file that cannot be read raises `InputError` and changes nothing. A report that the folder has is brought up to
    date.
    """
    paths = [path_of(file) for file in ([files] if isinstance(files, str | PathLike) else files)]
    for ours, theirs in (columns or {}).items():
        if fold(ours) not in COLUMNS and theirs in COLUMNS:
            raise InputError(f"--column takes our name first and the log's own second, as in --column {theirs}={ours}")
    named = {pick("column", ours, COLUMNS): theirs.strip() for ours, theirs in (columns or {}).items()}
    if not paths:
        raise InputError("name at least one file to import")
    if "" in (named.get("text"), named.get("agent")):
        raise InputError("the columns text and agent are always needed, so they cannot be left unused")
    gained = import_files(paths, path_of(into), named)
    if any(log.trials for log in gained) and (path_of(into) / "report").is_dir():
        write_report(into)
    return gained
