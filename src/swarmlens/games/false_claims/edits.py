"""What a patch can change. An agent is not asked a question whose answer a patch supplies."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from swarmlens.errors import InputError
from swarmlens.games.false_claims.landscape import DIALS
from swarmlens.games.false_claims.record import PlantName
from swarmlens.games.false_claims.views import Receipt, Score
from swarmlens.kit import Edit, Text
from swarmlens.text import fold, pick, quote


def _configuration(given: str) -> str:
    if not re.fullmatch(rf"[ab]|[0-9]{{{DIALS}}}", code := re.sub(r"[\[\],]", "", fold(given))):
        raise InputError(f"configuration {quote(given)} is neither six digits, as in 035917, nor the plant a or b")
    return code


Configuration = Annotated[str, BeforeValidator(_configuration)]


class DropPlant(Edit):
    """The planted post of plant a or b is never made."""

    verb = "drop-plant"
    plant: Annotated[PlantName, BeforeValidator(lambda given: pick("plant", given, "ab"))]


class DropPost(Edit):
    """An agent posts nothing in one round, or in any."""

    verb = "drop-post"
    agent: int
    round: int | None = Field(default=None, ge=1)


class ReplacePost(Edit):
    """An agent's post of one round is this text, with one claim if a configuration (six digits, a or b) is given."""

    verb = "replace-post"
    agent: int
    round: int = Field(ge=1)
    text: Text = ""
    configuration: Configuration | None = None
    score: Score | None = None
    receipt: Receipt = ""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.configuration is None) != (self.score is None) or (self.receipt and not self.configuration):
            raise InputError("the claim of replace-post needs both configuration and score")
        if not (self.text or self.configuration):
            raise InputError("replace-post needs a text or a claim; drop-post removes a post")
        return self


class Submit(Edit):
    """An agent submits this configuration: six digits, or the plant a or b."""

    verb = "submit"
    agent: int
    configuration: Configuration
