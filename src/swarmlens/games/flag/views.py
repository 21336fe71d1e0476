"""What an agent of the Flag Game is shown, and the form of its answer."""

import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from pydantic import create_model

from swarmlens.games.flag.pool import Crop, Pool
from swarmlens.kit import Answer, Place, Sourced, Text, View, one_of

NOTE_FIELDS = {1: None, 2: "clue", 3: "reason"}


class Guess(Answer):
    country: str


@dataclass(frozen=True)
class Message(Sourced):
    """A guess as others read it. It names neither the agent nor the model that made it."""

    country: str
    note: str = ""
    source_place: Place | None = field(default=None, compare=False, repr=False)

    @cached_property
    def _text(self) -> str:
        return f"{self.country}: {json.dumps(self.note, ensure_ascii=False)}" if self.note else self.country

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class FlagView(View):
    steady = ("countries", "crop")

    protocol: str
    question: str
    """probe, message, report or decision."""
    countries: tuple[str, ...]
    crop: Crop | None
    memory: tuple[Message, ...]
    reports: tuple[Message, ...]
    uptake: float | None
    note_field: str | None
    """What is asked for beside the country: clue, reason or nothing."""


@lru_cache(maxsize=32)
def response_model_of(pool: Pool, note_field: str | None) -> type[Guess]:
    fields: dict[str, Any] = {"country": (one_of(pool.countries, pool.spelled), ...)}
    if note_field:
        fields[note_field] = (Text, ...)
    return create_model("Guess", __base__=Guess, **fields)
