"""From the names that users type to games and study folders."""

from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from swarmlens.catalog import GAMES, STUDIES, registered
from swarmlens.core.game import Game
from swarmlens.defences.loading import name_stored_defence
from swarmlens.errors import InputError
from swarmlens.kit.defining import described
from swarmlens.kit.loading import load_game
from swarmlens.kit.reported import with_reported_parts
from swarmlens.programs.game import NAME as PROGRAM
from swarmlens.programs.game import stored_program
from swarmlens.programs.logs.game import GAME as LOG_GAME
from swarmlens.runner.condition import AnyGame
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.study import Study, read_study
from swarmlens.store.database import FILE_NAME, previewing
from swarmlens.store.ledger import Ledger
from swarmlens.text import path_of, pick, quote

PathArg = str | PathLike[str]


def is_game_file(name: PathArg) -> bool:
    return str(name).lower().endswith(".py")


def game_named(name: PathArg) -> AnyGame:
    """A built-in game, one that a package has registered, or the one in a file that the user names."""
    if is_game_file(name):
        return load_game(path_of(name))
    name = pick("game", name, GAMES if name in GAMES else [*GAMES, *registered()])
    game = import_module(GAMES[name]).GAME if name in GAMES else registered()[name].load()
    if not isinstance(game, Game):
        raise InputError(f"the entry point {name} is not a game")
    return game if game.name == name else replace(game, name=name)


def study_named(study: PathArg) -> Study:
    """A game with no study of its own is played with its defaults."""
    path = path_of(study)
    if is_game_file(study):
        return Study.of_game(path.stem, str(path))
    if str(study) not in STUDIES and (path.suffix.lower() == ".toml" or path.is_file()):
        stated = read_study(path)
        return replace(stated, game=str(stated.root / path_of(stated.game))) if is_game_file(stated.game) else stated
    names = list(STUDIES) if study in STUDIES else [*STUDIES, *registered()]
    if study not in names and (path / FILE_NAME).is_file():
        raise InputError(
            f"{quote(study)} is a study's folder; to continue it, name the study, with this folder after --out"
        )
    name = pick("study", study, names)
    return read_study(STUDIES[name]) if name in STUDIES else Study.of_game(name, name)


def game_for(name: PathArg, folder: Path) -> AnyGame:
    """Return the game to play into a folder, which may be new."""
    game = game_named(name)
    if game.former_version in (None, game.version):
        return game
    with previewing(folder) as database:
        return _as_numbered(game, list(Ledger(database).designs().values()))


def _as_numbered(game: AnyGame, designs: list[dict[str, Any]]) -> AnyGame:
    """Give a game the version number under which these designs know its rules."""
    if game.former_version is not None and any(design["version"] == game.former_version for design in designs):
        return replace(game, version=game.former_version)
    return game


def stored_game(name: str, designs: list[dict[str, Any]]) -> AnyGame:
    """A folder can come from anyone, so a file that it names is never run."""
    if name == PROGRAM:
        return stored_program(designs)
    if name == LOG_GAME.name:
        return LOG_GAME
    return described(name, designs) if is_game_file(name) else _as_numbered(game_named(name), designs)


def stored_at(folder: PathArg, game: PathArg | None = None) -> StoredStudy:
    """`game` is the file of a user's game, for playing its trials again."""
    if game is None:
        return StoredStudy(path_of(folder), stored_game)
    study = StoredStudy(path_of(folder), lambda _, designs: _as_numbered(game_named(game), designs))
    if study.game.name != study.heading.game:
        raise InputError(f"the folder holds the game {study.heading.game}, not {study.game.name}")
    return study


def reported_at(folder: PathArg, game: PathArg | AnyGame | None) -> StoredStudy:
    """Open a folder to read, with the figures, claims, tables, scene and rubric of a user's game, if it is given.

    Its rules may have been edited since, so the settings and measures are those that the folder describes.
    """

    def game_of(name: str, designs: list[dict[str, Any]]) -> AnyGame:
        stored = stored_game(name, designs)
        if game is None:
            return stored
        code = game if isinstance(game, Game) else game_named(game)
        if code.name != name:
            raise InputError(f"the folder holds the game {name}, not {code.name}")
        return stored if stored.has_code else with_reported_parts(stored, code)

    return StoredStudy(path_of(folder), game_of)


def allow_defence(study: StoredStudy, defence: PathArg | None) -> None:
    """Take the file of a user's defence, for playing its trials again. The folder's own copy is never run."""
    if defence is not None:
        name_stored_defence(str(defence), {design.settings.get("defence_hash") for design in study.designs})
