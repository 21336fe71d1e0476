"""Checking an archive. Nothing here makes a call or runs an archive's code."""

from collections.abc import Iterator
from hashlib import sha256
from importlib import import_module
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swarmlens.api.names import PathArg, game_named, is_game_file, stored_at, stored_game
from swarmlens.archives.archive import Archive, unpacking
from swarmlens.archives.published import DATA, departures, tables_of
from swarmlens.archives.vetting import vetted
from swarmlens.blocking import block_on
from swarmlens.catalog import GAMES
from swarmlens.errors import CheckFailed, InputError
from swarmlens.programs.game import NAME as PROGRAM
from swarmlens.programs.logs.game import GAME as LOG_GAME
from swarmlens.runner.defence_tables import is_contested
from swarmlens.runner.replay import replay_study
from swarmlens.text import path_of

_MOST_MISMATCHES = 1_000


def check(archive: PathArg) -> str:
    """Check an archive, and say what was checked.

    A game's independent checker is the installed copy. For a game with none, the journal is replayed and the tables
    are computed again. Raises `CheckFailed` with one line for each mismatch, and `InputError` for an unreadable file.
    """
    with unpacking(path_of(archive)) as opened:
        game, contested = opened.manifest.game, _contested_conditions(opened)
        package = _checker_package(game)
        if package and not contested:
            mismatches = [*_run_checker(package, opened), *_replaced_files(opened)]
            done = "The independent checker finds that every number follows from the transcripts, which keep the rules."
        else:
            mismatches = list(islice(chain(opened.altered(), _recompute(opened)), _MOST_MISMATCHES))
            done = f"The journal replays, and gives every number of {DATA}. The game {game} has no independent checker."
            if package:
                done = (
                    f"The journal replays, and gives every number of {DATA}. This is NOT the standard benchmark: it "
                    "holds a defence or adversaries, which the definitions do not cover, so the independent checker "
                    "was not run on any of its rows."
                )
            if any(columns.get("defence_hash") for columns in contested):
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


def _contested_conditions(archive: Archive) -> list[dict[str, Any]]:
    """Return the columns of each condition of a built-in game that has a defence or adversaries."""
    about = archive.json("study.json")
    conditions = about.get("conditions") if isinstance(about, dict) else None
    if archive.manifest.game not in GAMES or not isinstance(conditions, list):
        return []
    stated = (condition.get("columns") for condition in conditions if isinstance(condition, dict))
    game = game_named(archive.manifest.game)
    return [columns for columns in stated if isinstance(columns, dict) and is_contested(game, columns)]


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
