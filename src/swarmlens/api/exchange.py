"""Exporting a study, and importing one. Nothing here makes a call or runs an archive's code."""

import shutil
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from swarmlens.api.checking import checker_files, outside_definitions
from swarmlens.api.names import PathArg, stored_at, stored_game
from swarmlens.api.reading import write_report
from swarmlens.archives.archive import pack, unpacking
from swarmlens.archives.contents import members
from swarmlens.archives.inspect_logs import write_inspect_logs
from swarmlens.archives.merging import Imported as Imported
from swarmlens.archives.merging import merge
from swarmlens.archives.published import DATA, departures
from swarmlens.archives.snapshot import snapshot
from swarmlens.archives.vetting import vetted
from swarmlens.errors import InputError
from swarmlens.models.aliases import without_keys
from swarmlens.runner.progress import Progress
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import reading
from swarmlens.text import path_of, pick, quote


def export(
    folder: PathArg,
    out: PathArg,
    *,
    format: Literal["zip", "inspect"] = "zip",
    messages: bool = True,
    verbatim: bool = False,
) -> Path:
    """Write a study folder, even a running one, as one zip file. Only a whole archive replaces a file at `out`.

    With the format "inspect", `out` is a folder, which gets one log of Inspect's for each condition.
    `messages` writes messages.csv, which is most of the size and time of a large simulated study.
    Commands, absolute paths and private endpoints get aliases, which standard error lists, and the user's own folders
    are masked in replies and prompts. `verbatim` keeps them all.
    """
    source, path = stored_at(folder).folder, path_of(out)
    is_archive = pick("format", format, ("zip", "inspect")) == "zip"
    if is_archive and (path.suffix.lower() != ".zip" or path.is_dir()):
        raise InputError(f"the archive must be a file whose name ends in .zip, not {quote(path)}")
    if not is_archive and (path.is_file() or path.suffix.lower() in (".zip", ".eval", ".json")):
        raise InputError(f"Inspect gets a log for each condition, so --out must name a folder, not {quote(path)}")
    if not is_archive and not messages:
        raise InputError("--no-messages goes with a zip archive; an Inspect log is made of the messages")
    path.parent.mkdir(parents=True, exist_ok=True)
    with snapshot(source, path.parent, verbatim) as (copy, hidden):
        if is_archive:
            _write_archive(stored_at(copy), path, messages)
        else:
            logs = write_inspect_logs(stored_at(copy), copy)
            path.mkdir(exist_ok=True)
            for log in logs:
                shutil.move(log, path / log.name)
    kind = "archive" if is_archive else "export"
    say = Progress(shown=True).say
    for name, alias in hidden.aliases.items():
        say(f"The {kind} has {quote(alias)} in place of {quote(without_keys(name))}.")
    if hidden.folders:
        say(f"The {kind} has asterisks in place of your home or working folder, which the study's texts named.")
    return path


def _write_archive(study: StoredStudy, path: Path, messages: bool) -> None:
    with reading(study.folder) as database:
        is_covered = not outside_definitions(study.game.name, (design.columns for design in study.designs))
        contents = chain(members(study, database, messages), checker_files(study.game.name) if is_covered else ())
        pack(study.folder / "zip", study.game.name, contents)
    (study.folder / "zip").replace(path)


def import_archive(archive: PathArg, into: PathArg, *, moved: bool = False, calls_only: bool = False) -> Imported:
    """Merge an archive into a study folder, which may be new, and return what the folder gained.

    An unsafe or altered archive, or one that conflicts with the folder, raises `InputError` and changes nothing.
    `moved` confirms that a model which the two have called at different endpoints is one model.
    `calls_only` takes the replies and their cost but no trial, so that another game can reuse them.
    A report that the folder has is brought up to date.
    """
    with unpacking(path_of(archive)) as opened, TemporaryDirectory() as scratch:
        if fault := next(opened.altered(), None):
            raise InputError(fault)
        study = vetted(opened, Path(scratch), stored_game)
        # A checker reads data.json, so the journal must not bring in other results than those that were checked.
        if fault := next(departures(study.game, opened.json(DATA), {"trials": list(study.trial_rows())}), None):
            raise InputError(fault)
        gained = merge(study, path_of(into), moved, calls_only)
    if any(gained) and (path_of(into) / "report").is_dir():
        write_report(into)
    return gained
