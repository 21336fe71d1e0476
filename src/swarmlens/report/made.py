"""What an earlier report left in the folder, so that nothing unchanged is made twice."""

from contextlib import suppress
from pathlib import Path
from typing import Self
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from swarmlens.core.results.samples import Row
from swarmlens.files import write_whole
from swarmlens.report.claims import Finding
from swarmlens.runner.condition import AnyGame
from swarmlens.text import digest

_FILE_NAME = ".made.json"


class SavedFigure(BaseModel):
    name: str
    title: str
    caption: str
    inches: tuple[float, float]


class SavedClaim(BaseModel):
    says: str
    test: str
    source: str
    findings: list[Finding]


class FromCode(BaseModel):
    """What the code of a user's game added to a report."""

    parts: list[str] = []
    conditions: list[str] = []
    results: str = ""
    """A hash of the results that it was given."""
    claims: list[SavedClaim] = []
    tables: list[str] = []
    replayed: dict[str, Row] = {}
    """The conditions whose replays are drawn by its scene."""


class Made(BaseModel):
    figures_from: str = ""
    """A hash of all that the figures were drawn from."""
    figures: list[SavedFigure] = []
    replays: dict[str, str] = {}
    """Likewise for each trial's replay."""
    tables: list[str] = []
    asked: list[str] = []
    """The trials whose replays the user has asked for."""
    all_replays: bool = False
    from_code: FromCode | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json((folder / _FILE_NAME).read_bytes())
        return cls()

    def write(self, folder: Path) -> None:
        write_whole(folder / _FILE_NAME, self.model_dump_json().encode())


def code_stamp(game: AnyGame) -> str:
    """Changes whenever the code that draws a game may have. A user's game can import anything, so it always may."""
    parts = (game.play, game.figures, game.trace or game.play, game.scene.data if game.scene else game.play)
    modules = [getattr(part, "__module__", "") for part in parts]
    if not modules[0].startswith("swarmlens.games.") or not all(name.startswith("swarmlens.") for name in modules):
        return uuid4().hex
    return digest(sorted(path.stat().st_mtime_ns for path in Path(__file__).parents[1].rglob("*.py"))).hex()
