"""The built-in games and studies, by name. Listing them imports no numeric library."""

import tomllib
from pathlib import Path

from swarmlens.text import pick

GAMES = {"flag": "swarmlens.games.flag.game"}
STUDIES = {
    path.stem: path for path in sorted(Path(__file__).parent.glob("games/*/studies/*.toml"), key=lambda p: p.stem)
}


def study_text(name: str) -> str:
    """A game's defaults or a built-in study, as TOML to edit."""
    return STUDIES[pick("study", name, STUDIES)].read_text(encoding="utf-8")


def list_studies() -> dict[str, str]:
    """The name and description of each game and built-in study."""
    return {name: tomllib.loads(study_text(name))["description"] for name in STUDIES}
