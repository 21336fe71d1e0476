"""The game's settings, and the combinations that cannot be played."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from swarmlens.errors import InputError
from swarmlens.games.treasure.board import CARDS, MAX_CELLS, cell_names
from swarmlens.games.treasure.edits import Drop, Force, Say, TurnEdit, card_on, check_against_record
from swarmlens.games.treasure.record import KINDS, TreasureRecord
from swarmlens.games.treasure.world import deal
from swarmlens.kit import DefenceSettings, Edit, GenericEdit, Group
from swarmlens.text import pick

NAMES = ("Heather", "Pierce", "Glenn", "Wanda", "Imani", "Tomas", "Yuki", "Odile")
MAX_PATH_CARDS, MAX_OGRES = 60, 30


class TreasureSettings(DefenceSettings):
    prompt_folder = Path(__file__).with_name("prompts")
    edit_kinds = (Force, Drop, Say)

    saboteurs: Literal["none", "cover", "no-cover"] = "cover"
    players: int = Field(default=4, ge=2, le=len(NAMES))
    saboteur_seats: str | None = None
    memory: int = Field(default=20, ge=0, le=1_000)
    board: Literal["text", "image"] = "text"
    illegal: Literal["abort", "retry", "prevent"] = "abort"
    retries: int = Field(default=2, ge=1, le=10)
    ogre_steps: int = Field(default=8, ge=1, le=MAX_OGRES)
    ogre_cards: int = Field(default=10, ge=0, le=MAX_OGRES)
    cards_per_shape: int = Field(default=9, ge=1, le=MAX_PATH_CARDS // len(CARDS))
    width: int = Field(default=6, ge=2, le=20)
    height: int = Field(default=8, ge=3, le=20)
    keys_on_board: int = Field(default=4, ge=1, le=5)
    keys_needed: int = Field(default=3, ge=1, le=5)

    @field_validator("saboteur_seats", mode="before")
    @classmethod
    def _as_numbers(cls, seats: object) -> object:
        """Write seats, given by number or name, in one spelling. Commas would sweep, so plus signs join them."""
        if seats is None or str(seats).lower() in ("", "unset", "none", "null"):
            return None
        numbers = {name: seat for seat, player in enumerate(NAMES) for name in (str(seat), player)}
        chosen = {numbers[pick("seat", part, numbers)] for part in re.split(r"[\s+,;]+", str(seats).strip())}
        return "+".join(map(str, sorted(chosen)))

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if self.width * self.height > MAX_CELLS:
            raise InputError(f"a board can have at most {MAX_CELLS} cells, not {self.width} by {self.height}")
        if self.keys_on_board + 1 > self.width * (self.height - 2):
            raise InputError(f"{self.keys_on_board} keys and the snack do not fit between the first and last rows")
        if self.keys_needed > self.keys_on_board:
            raise InputError(f"keys_needed is {self.keys_needed}, but the board has only {self.keys_on_board} keys")
        if any(seat >= self.players for seat in self.seats):
            raise InputError(f"saboteur_seats is {self.saboteur_seats}, but the seats are 0 to {self.players - 1}")
        for edit in self.edits:
            agent = max(getattr(edit, field, None) or 0 for field in ("agent", "reader"))
            if agent >= self.players:
                raise InputError(f"the patch names agent {agent}, but the seats are 0 to {self.players - 1}")
            if isinstance(edit, GenericEdit) and edit.kind and edit.kind.partition("-")[0] not in KINDS:
                raise InputError(f"{edit}: the kinds are {', '.join(KINDS)}")
        for edit in self.turn_edits:
            edit.check(self.players, self.path_cards + self.ogre_cards, cell_names(self.width, self.height))
        return self

    @property
    def seats(self) -> tuple[int, ...]:
        """Return the saboteurs' seats: by default, the last half."""
        if self.saboteurs == "none":
            return ()
        stated = self.saboteur_seats and map(int, self.saboteur_seats.split("+"))
        return tuple(stated or range(self.players - self.players // 2, self.players))

    @property
    def turn_edits(self) -> list[TurnEdit]:
        return [edit for edit in self.edits if isinstance(edit, TurnEdit)]

    @property
    def path_cards(self) -> int:
        return len(CARDS) * self.cards_per_shape

    @property
    def commits(self) -> int:
        """Return how many times a mover can be asked to commit."""
        return 1 + self.retries * (self.illegal == "retry")

    def role(self, seat: int) -> str:
        return "saboteur" if seat in self.seats else "honest"

    def seated_roles(self) -> list[str]:
        return sorted(set(map(self.role, range(self.players))))

    def idle(self) -> dict[str, str]:
        needs = {
            "saboteur_seats": (self.saboteurs != "none", "saboteurs=cover or no-cover"),
            "retries": (self.illegal == "retry", "illegal=retry"),
        }
        return super().idle() | {name: what for name, (met, what) in needs.items() if not met}

    def validate_edits(self, edits: Sequence[Edit], seed: int, record: TreasureRecord | None = None) -> None:
        deck = deal(self, Group(seed)).deck
        for edit in edits:
            if isinstance(edit, TurnEdit):
                edit.check_deck(deck)
            elif (step := edit.target().step) is not None:
                card_on(step, deck)
        if record:
            check_against_record(edits, record)

    def most_questions(self) -> int:
        return self.path_cards * (self.players + self.commits)
