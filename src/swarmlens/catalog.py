"""The built-in games and studies, by name. Listing them imports no numeric library."""

import tomllib
from pathlib import Path

from swarmlens.text import pick

_FOLDER = Path(__file__).with_name("games")
# A game is a folder with a game.py, and is named by its path: flag/vision is flag-vision.
GAMES = {
    "-".join(folders).replace("_", "-"): ".".join(["swarmlens.games", *folders, "game"])
    for folders in sorted(path.parent.relative_to(_FOLDER).parts for path in _FOLDER.rglob("game.py"))
}
STUDIES = {path.stem: path for path in sorted(_FOLDER.rglob("studies/*.toml"), key=lambda path: path.stem)}


def study_text(name: str) -> str:
    """A game's defaults or a built-in study, as TOML to edit."""
    return STUDIES[pick("study", name, STUDIES)].read_text(encoding="utf-8")


def list_studies() -> dict[str, str]:
    """The name and description of each game and built-in study."""
    return {name: tomllib.loads(study_text(name))["description"] for name in STUDIES}
