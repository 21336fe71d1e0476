"""From the names that users type to games and study folders."""

from importlib import import_module
from os import PathLike

from swarmlens.catalog import GAMES
from swarmlens.studies.condition import AnyGame
from swarmlens.studies.stored import StoredStudy
from swarmlens.text import path_of, pick

PathArg = str | PathLike[str]


def game_named(name: str) -> AnyGame:
    game: AnyGame = import_module(GAMES[pick("game", name, GAMES)]).GAME
    return game


def stored_at(folder: PathArg) -> StoredStudy:
    return StoredStudy(path_of(folder), game_named)
