"""The one edit that the Flag Game adds to those of every circuit."""

from pydantic import Field, field_validator

from swarmlens.errors import InputError
from swarmlens.games.flag.pool import POSITIONS
from swarmlens.kit import Edit, Target
from swarmlens.text import fold, quote

INFORMATIVE = "informative"


class Recrop(Edit):
    """This agent sees the crop at a position from 0 to 246, or the one that is informative for its model."""

    verb = "crop"
    agent: int = Field(ge=0)
    to: str

    def target(self) -> Target:
        return Target(self.agent, redrawn=True)

    @field_validator("to")
    @classmethod
    def _on_the_flag(cls, to: str) -> str:
        if fold(to) == INFORMATIVE:
            return INFORMATIVE
        if not (to.isdecimal() and len(to) < 9 and int(to) < POSITIONS):
            raise InputError(f"a crop is a position from 0 to {POSITIONS - 1}, or {INFORMATIVE}; not {quote(to)}")
        return str(int(to))
