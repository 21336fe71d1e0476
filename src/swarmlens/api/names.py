"""From the names that users type to games and study folders."""

from importlib import import_module
from os import PathLike

from swarmlens.catalog import GAMES, STUDIES
from swarmlens.studies.condition import AnyGame
from swarmlens.studies.stored import StoredStudy
from swarmlens.studies.study import Study, read_study
from swarmlens.text import path_of, pick

PathArg = str | PathLike[str]


def game_named(name: str) -> AnyGame:
    game: AnyGame = import_module(GAMES[pick("game", name, GAMES)]).GAME
    return game


def study_named(study: PathArg) -> Study:
    path = path_of(study)
    is_file = str(study) not in STUDIES and (path.suffix.lower() == ".toml" or path.is_file())
    return read_study(path if is_file else STUDIES[pick("study", study, STUDIES)])


def stored_at(folder: PathArg) -> StoredStudy:
    return StoredStudy(path_of(folder), game_named)
