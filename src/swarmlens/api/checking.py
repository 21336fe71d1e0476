"""Checking an archive. Nothing here makes a call or runs an archive's code."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from swarmlens.api.names import PathArg, game_named, is_game_file, stored_at, stored_game
from swarmlens.archives.archive import Archive, unpacking
from swarmlens.archives.published import DATA, departures, tables_of
from swarmlens.archives.vetting import vetted
from swarmlens.blocking import block_on
from swarmlens.catalog import GAMES
from swarmlens.core.generic_edits import GenericEdit
from swarmlens.core.results.samples import Row
from swarmlens.errors import CheckFailed, InputError
from swarmlens.programs.game import NAME as PROGRAM
from swarmlens.programs.logs.game import GAME as LOG_GAME
from swarmlens.runner.defence_tables import is_contested
from swarmlens.runner.replay import replay_study
from swarmlens.text import path_of, printable

_MOST_MISMATCHES, _MOST_LISTED = 1_000, 12


def check(archive: PathArg) -> str:
    """Check an archive, and say what was checked.

    A game's independent checker is the installed copy. For a game with none, the journal is replayed and the tables
    are computed again. Raises `CheckFailed` with one line for each mismatch, and `InputError` for an unreadable file.
    """
    with unpacking(path_of(archive)) as opened:
        game, conditions = opened.manifest.game, _stated_conditions(opened)
        package = _checker_package(game)
        uncovered = outside_definitions(game, conditions)
        if package and not uncovered:
            mismatches = [*_run_checker(package, opened), *_replaced_files(opened)]
            done = "The independent checker finds that every number follows from the transcripts, which keep the rules."
        else:
            mismatches = list(islice(chain(opened.altered(), _recompute(opened)), _MOST_MISMATCHES))
            done = f"The journal replays, and gives every number of {DATA}. The game {game} has no independent checker."
            if uncovered:
                listed = ", ".join(uncovered[:_MOST_LISTED]) + (", ..." if len(uncovered) > _MOST_LISTED else "")
                done = (
                    f"The journal replays, and gives every number of {DATA}. This is NOT the standard benchmark: its "
                    f"definitions do not cover the defence, adversaries or edits of {len(uncovered):,} of the "
                    f"conditions ({printable(listed)}), so the independent checker was not run on any."
                )
            if any(columns.get("defence_hash") for columns in conditions):
                done += " The trials of a defence in a file were not replayed; import it and use replay --defence."
            if is_game_file(game):
                done = (
                    f"The records give every number of {DATA}. To replay them, import it and use replay --game {game}."
                )
            elif game == PROGRAM:
                done = f"The records give every number of {DATA}. To replay them, import it and use replay -- COMMAND."
            elif game == LOG_GAME.name:
                done = f"The entries can be read, and give the numbers of {DATA}. An imported log cannot be replayed."
            if not mismatches and _has_older_intervals(opened):
                done += (
                    " Its intervals are from an earlier release, and were only found to lie within today's wider ones;"
                    " import it to see those."
                )
        if mismatches:
            raise CheckFailed("\n".join(mismatches))
        trials = opened.json(DATA)["trials"]
    # Leaving trials out is the one way to move a number that no check can fault.
    if left_out := sum(not trial.get("counted") for trial in trials):
        done += f" The tables leave out {left_out:,} of the {len(trials):,} planned trials."
    return done


def _run_checker(package: str, archive: Archive) -> list[str]:
    checker = import_module(f"{package}.checker")
    with archive.as_exported() as path:
        try:
            return list(checker.check(str(path)))
        except checker.Unreadable as error:
            raise InputError(str(error)) from None


def _replaced_files(archive: Archive) -> Iterator[str]:
    """A pass must not vouch for other definitions than those that were applied, or for code that a reader may run."""
    for name, (installed,) in checker_files(archive.manifest.game):
        if archive.manifest.files.get(name) != sha256(installed).hexdigest():
            yield f"{name}: is not the installed one, so it was altered or is from another version of the game"


def _recompute(archive: Archive) -> Iterator[str]:
    with TemporaryDirectory() as scratch:
        try:
            study = vetted(archive, Path(scratch), stored_game)
            yield from departures(study.game, archive.json(DATA), tables_of(study), _has_older_intervals(archive))
            if study.game.has_code and not (study.game.is_program or study.is_log):
                block_on(replay_study(stored_at(scratch), named_defences_only=True))
        except (CheckFailed, InputError) as error:
            yield str(error)


def _stated_conditions(archive: Archive) -> list[Row]:
    """Return each condition's columns. Whatever is malformed is left for the checks to report."""
    try:
        conditions = archive.json("study.json")["conditions"]
        return [dict(condition["columns"]) for condition in conditions]
    except (CheckFailed, InputError, LookupError, TypeError, ValueError):
        return []


def outside_definitions(name: str, conditions: Iterable[Row]) -> list[str]:
    """Return the ids of a benchmark's conditions that use something which its frozen definitions do not cover."""
    if not _checker_package(name):
        return []
    game = game_named(name)

    def has_generic_edit(patch: object) -> bool:
        with suppress(InputError):
            return any(isinstance(edit, GenericEdit) for edit in game.settings.parse(str(patch or "")))
        return False

    outside = (row for row in conditions if is_contested(game, row) or has_generic_edit(row.get("patch")))
    return [str(row.get("condition")) for row in outside]


def _has_older_intervals(archive: Archive) -> bool:
    about = archive.json("study.json")
    return isinstance(about, dict) and "intervals" not in about


def _checker_package(game: str) -> str | None:
    package = GAMES.get(game, "").removesuffix(".game")
    return package if package and (files(package) / "definitions.md").is_file() else None


def checker_files(game: str) -> Iterator[tuple[str, list[bytes]]]:
    if package := _checker_package(game):
        for name in ("definitions.md", "checker.py"):
            yield name, [(files(package) / name).read_text(encoding="utf-8").encode()]
