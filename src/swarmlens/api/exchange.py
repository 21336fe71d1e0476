"""Exporting a study, and importing one. Nothing here makes a call or runs an archive's code."""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from swarmlens.api.checking import checker_files, outside_definitions
from swarmlens.api.names import PathArg, stored_at, stored_game
from swarmlens.api.reading import write_report
from swarmlens.archives.archive import pack, unpacking
from swarmlens.archives.contents import members
from swarmlens.archives.merging import Imported as Imported
from swarmlens.archives.merging import merge
from swarmlens.archives.published import DATA, departures
from swarmlens.archives.snapshot import snapshot
from swarmlens.archives.vetting import vetted
from swarmlens.errors import InputError
from swarmlens.models.aliases import without_keys
from swarmlens.runner.progress import Progress
from swarmlens.store.database import reading
from swarmlens.text import path_of, quote


def export(folder: PathArg, out: PathArg, *, messages: bool = True, verbatim: bool = False) -> Path:
    """Write a study folder, even a running one, as one zip file. Only a whole archive replaces a file at `out`.

    `messages` writes messages.csv, which is most of the size and time of a large simulated study.
    Commands, absolute paths and private endpoints get aliases, which standard error lists, and the user's own folders
    are masked in replies and prompts. `verbatim` keeps them all.
    """
    source, path = stored_at(folder).folder, path_of(out)
    if path.suffix.lower() != ".zip" or path.is_dir():
        raise InputError(f"the archive must be a file whose name ends in .zip, not {quote(path)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with snapshot(source, path.parent, verbatim) as (copy, hidden):
        study = stored_at(copy)
        with reading(copy) as database:
            is_covered = not outside_definitions(study.game.name, (design.columns for design in study.designs))
            contents = chain(members(study, database, messages), checker_files(study.game.name) if is_covered else ())
            pack(copy / "zip", study.game.name, contents)
        (copy / "zip").replace(path)
    say = Progress(shown=True).say
    for name, alias in hidden.aliases.items():
        say(f"The archive has {quote(alias)} in place of {quote(without_keys(name))}.")
    if hidden.folders:
        say("The archive has asterisks in place of your home or working folder, which the study's texts named.")
    return path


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
