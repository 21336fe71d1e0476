"""The Flag Game's settings, and those of the probes."""

from typing import Literal, Self

from pydantic import Field, model_validator

from swarmlens.errors import InputError
from swarmlens.games.flag.pool import POSITIONS
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.kit import is_defended


class PhaseSettings(FlagSettings):
    seeds_alike = False

    probes: int = Field(default=50, ge=2, le=1_000)
    zealot_percent: int = Field(default=90, gt=50, le=100)
    rival_from: Literal["first", "final"] = "first"

    @model_validator(mode="after")
    def _a_group_decides(self) -> Self:
        if self.protocol == "manager":
            raise InputError("the theory has no manager; use protocol=pairwise or broadcast")
        if is_defended(self) or self.adversaries or self.informed_after:
            raise InputError("the theory has no defences, adversaries or late crops; use the game flag")
        return self

    def most_questions(self) -> int:
        return super().most_questions() + self.probes * min(self.agents, 2 * POSITIONS + len(self.edits))
