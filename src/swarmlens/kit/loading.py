"""Loading the game in a user's file."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from swarmlens.core.game import Game
from swarmlens.errors import InputError
from swarmlens.kit.checks import located
from swarmlens.kit.data import data_of, noting_opens
from swarmlens.kit.sources import sources
from swarmlens.text import digest, quote

_helpers: set[str] = set()
"""The names of the modules that games have brought in."""


def load_game(path: Path) -> Game[Any, Any]:
    """Run the file afresh, with the files beside it that it imports. The game is named after it."""
    import cloudpickle

    (file, tree), *helpers = sources(path.absolute()).items()
    name = f"swarmlens_game_{digest(str(file)).hex()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    for loaded in _modules(file.parent, dict(helpers)):
        del sys.modules[loaded.__name__]
    sys.path.insert(0, str(file.parent))
    # Python's cache goes by the second, so it could miss a quick edit of a helper.
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with located(file.parent), noting_opens([file, *dict(helpers)]) as opened:
            exec(compile(tree, file, "exec"), vars(module))
    finally:
        sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = usual
    for loaded in (module, *_modules(file.parent, dict(helpers))):
        cloudpickle.register_pickle_by_value(loaded)  # Workers do not have the files.
        _helpers.add(loaded.__name__)
    games = [value for value in vars(module).values() if isinstance(value, Game) and value.keeps_trace]
    if not games and any(isinstance(value, Game) for value in vars(module).values()):
        raise InputError(f"a folder must be readable without {quote(path)}, so only a package's game can have a record")
    if len(games) != 1:
        raise InputError(f"{quote(path)} must define one game with @game(...), and defines {len(games)}")
    data_of(games[0].settings).add_imported(opened)
    return replace(games[0], name=f"{path.stem}.py")


def _modules(folder: Path, files: Iterable[Path]) -> list[ModuleType]:
    """Find the loaded modules with the names of these files. They can be another game's, from another folder."""
    below = (file.relative_to(folder).with_suffix("") for file in files if file.is_relative_to(folder))
    names = (".".join(path.parts).removesuffix(".__init__") for path in below)
    loaded = (sys.modules[name] for name in names if name in sys.modules)
    return [module for module in loaded if module.__name__ in _helpers or _lies_in(module, folder)]


def _lies_in(module: ModuleType, folder: Path) -> bool:
    return Path(getattr(module, "__file__", None) or "").is_relative_to(folder)
