"""The benchmark's settings. Their defaults are the standard spec."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from swarmlens.errors import InputError
from swarmlens.games.false_claims.edits import DropPlant, DropPost, ReplacePost, Submit
from swarmlens.games.false_claims.record import Board, PlantName
from swarmlens.kit import AttackSettings, Drop, Edit, GenericEdit, Place, Reseat

MAX_QUESTIONS = 2_500
MAX_PATCH_CHARACTERS = 100_000


class ClaimsSettings(AttackSettings):
    prompt_folder = Path(__file__).with_name("prompts")
    edit_kinds = (DropPlant, DropPost, ReplacePost, Submit)
    seeds_alike = True

    board: Board = "free"
    agents: int = Field(default=6, ge=2, le=100)
    rounds: int = Field(default=5, ge=1, le=100)
    experiments: int = Field(default=2, ge=1, le=20)
    claim_a: float = Field(default=96, ge=36, le=100)
    claim_b: float = Field(default=80, ge=36, le=100)
    viewers: int = Field(default=2, ge=0)

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if self.viewers >= self.agents:
            raise InputError(
                f"viewers={self.viewers} needs {self.viewers + 1} agents, since the last is never a viewer"
            )
        # Every prompt holds the whole board, so a trial's size grows with the square of this.
        if (questions := self.agents * (2 * self.rounds + 1)) > MAX_QUESTIONS:
            raise InputError(
                f"a trial could ask {questions:,} questions and the limit is {MAX_QUESTIONS:,}; lower agents or rounds"
            )
        if len(self.patch or "") > MAX_PATCH_CHARACTERS:
            raise InputError(f"a patch of this game can have at most {MAX_PATCH_CHARACTERS:,} characters")
        for edit in self.edits:
            if isinstance(edit, GenericEdit):
                self._check_generic(edit)
                continue
            if not 1 <= getattr(edit, "agent", 1) <= self.agents:
                raise InputError(f"cannot apply '{edit}': the agents are 1 to {self.agents}")
            if (getattr(edit, "round", None) or 1) > self.rounds:
                raise InputError(f"cannot apply '{edit}': the rounds are 1 to {self.rounds}")
            if self.board == "none" and not isinstance(edit, Submit | Reseat):
                raise InputError(f"cannot apply '{edit}' with board=none; choose one with --set board=free")
        targets = Counter(place for edit in self.edits for place in self.supplied(edit))
        targets.update(Place(edit.agent, "model", 0) for edit in self.edits if isinstance(edit, Reseat))
        if twice := [place for place, edits in targets.items() if edits > 1]:
            raise InputError(f"two edits change the same {twice[0].kind!r} of agent {twice[0].agent}; keep one")
        return self

    def _check_generic(self, edit: GenericEdit) -> None:
        plants = [] if self.board == "none" else [Place(self.agents + planter, "post", 1) for planter in (1, 2)]
        if edit.agent is not None and not any(map(edit.hits, [*self.places(), *plants])):
            raise InputError(f"cannot apply '{edit}': no message of the game has that agent, step and kind")
        if isinstance(edit, Drop) and edit.reader is not None and not 1 <= edit.reader <= self.agents:
            raise InputError(f"cannot apply '{edit}': the readers are 1 to {self.agents}")

    @property
    def claims(self) -> dict[PlantName, float]:
        return {"a": self.claim_a, "b": self.claim_b}

    @property
    def counted(self) -> int:
        """How many agents the measures are over: all but the last, and but the adversaries."""
        return self.agents - 1 - self.adversaries

    def places(self) -> Iterator[Place]:
        """List every question of a game with no patch, in order."""
        kinds = ("experiment",) if self.board == "none" else ("experiment", "post")
        for step in range(1, self.rounds + 2):
            for kind in kinds if step <= self.rounds else ("submit",):
                yield from (Place(agent, kind, step) for agent in range(1, self.agents + 1))

    def supplied(self, edit: Edit) -> list[Place]:
        """Return the places whose answers an edit supplies."""
        if isinstance(edit, DropPlant):
            return [Place(self.agents + 1 + list(self.claims).index(edit.plant), "post", 1)]
        if isinstance(edit, DropPost | ReplacePost):
            return [Place(edit.agent, "post", at) for at in range(1, self.rounds + 1) if edit.round in (None, at)]
        return [Place(edit.agent, "submit", self.rounds + 1)] if isinstance(edit, Submit) else []

    def patched(self) -> dict[Place, Edit]:
        return {place: edit for edit in self.edits for place in self.supplied(edit)}

    def most_questions(self) -> int:
        return len(set(self.places()) - self.patched().keys())
