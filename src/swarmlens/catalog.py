"""The built-in games and studies, by name. Listing them imports no numeric library."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.text import pick

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_FOLDER = Path(__file__).with_name("games")
# A game is a folder with a game.py, and is named by its path: flag/vision is flag-vision.
GAMES = {
    "-".join(folders).replace("_", "-"): ".".join(["swarmlens.games", *folders, "game"])
    for folders in sorted(path.parent.relative_to(_FOLDER).parts for path in _FOLDER.rglob("game.py"))
}
STUDIES = {path.stem: path for path in sorted(_FOLDER.rglob("studies/*.toml"), key=lambda path: path.stem)}


def registered() -> "dict[str, EntryPoint]":
    """The games that installed packages offer. None can take a built-in name."""
    from importlib.metadata import entry_points  # Slow to import, and rarely needed.

    return {entry.name: entry for entry in entry_points(group="swarmlens.games") if entry.name not in STUDIES}


def study_text(name: str) -> str:
    """A game's defaults or a built-in study, as TOML to edit."""
    name = pick("study", name, STUDIES if name in STUDIES else [*STUDIES, *registered()])
    return STUDIES[name].read_text(encoding="utf-8") if name in STUDIES else f'game = "{name}"\n\n[settings]\n'


def list_studies() -> dict[str, str]:
    """The name and description of each game and built-in study."""
    built_in = {name: tomllib.loads(study_text(name))["description"] for name in STUDIES}
    return built_in | {name: f"A game of the package {entry.module}." for name, entry in registered().items()}
