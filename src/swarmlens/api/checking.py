"""Checking an archive. Nothing here makes a call or runs an archive's code."""

from collections.abc import Iterator
from hashlib import sha256
from importlib import import_module
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from swarmlens.api.names import PathArg, is_game_file, stored_game
from swarmlens.api.reading import replay
from swarmlens.archives.archive import Archive, unpacking
from swarmlens.archives.published import DATA, departures, tables_of
from swarmlens.archives.vetting import vetted
from swarmlens.catalog import GAMES
from swarmlens.errors import CheckFailed, InputError
from swarmlens.programs.game import NAME as PROGRAM
from swarmlens.programs.logs.game import GAME as LOG_GAME
from swarmlens.text import path_of

_MOST_MISMATCHES = 1_000


def check(archive: PathArg) -> str:
    """Check an archive, and say what was checked.

    A game's independent checker is the installed copy. For a game with none, the journal is replayed and the tables
    are computed again. Raises `CheckFailed` with one line for each mismatch, and `InputError` for an unreadable file.
    """
    with unpacking(path_of(archive)) as opened:
        if package := _checker_package(game := opened.manifest.game):
            mismatches = [*_run_checker(package, opened), *_replaced_files(opened)]
            done = "The independent checker finds that every number follows from the transcripts, which keep the rules."
        else:
            mismatches = list(islice(chain(opened.altered(), _recompute(opened)), _MOST_MISMATCHES))
            done = f"The journal replays, and gives every number of {DATA}. The game {game} has no independent checker."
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
                replay(scratch)
        except (CheckFailed, InputError) as error:
            yield str(error)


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
