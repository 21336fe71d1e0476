"""What is kept of a user's game: every question with its answer. It can be read without the game's code."""

import json
from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Set, ValuesView
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel, JsonValue
from pydantic_core import PydanticSerializationError, to_jsonable_python

from swarmlens.errors import InputError
from swarmlens.trials.game import Line
from swarmlens.trials.prompts import View
from swarmlens.trials.settings import Settings, Value
from swarmlens.trials.trial import NO_ANSWER, Place, Trial


class Turn(BaseModel):
    agent: int
    kind: str
    step: int
    seen: dict[str, JsonValue]
    """The template's variables."""
    answer: dict[str, JsonValue] | None


class Record(BaseModel):
    turns: list[Turn]
    measures: dict[str, Value]
    private: list[str] = []
    """The fields of answers that no other agent may be shown."""


class SeenView(View):
    def __init__(self, place: Place, seen: Mapping[str, Any]) -> None:
        super().__init__(f"{place.kind}.txt", ())
        vars(self).update(place._asdict(), **seen)


def plain(value: object) -> Any:
    """A variable as the record will hold it, so that a prompt can be shown again as it was sent."""
    match value:
        case None | int() | str() if not isinstance(value, Enum):
            return value
        case np.ndarray() | np.generic():
            return plain(value.tolist())
        case list() if {*map(type, value)} <= {str, int}:  # Long histories are the bulk of what is shown.
            return value.copy()
        case list() | tuple() | range() | deque() | KeysView() | ValuesView() | ItemsView():
            return list(map(plain, value))
        case Set():  # Its own order differs from one process to the next.
            items = list(map(plain, value))
            return sorted(items, key=float if all(isinstance(item, int | float) for item in items) else str)
        case Mapping():
            for key in (key for key in value if not isinstance(key, str)):
                raise InputError(f"a dict that an agent is shown needs text as keys, not {key!r}; use str() or a list")
            return {key: plain(part) for key, part in value.items()}
    try:
        return to_jsonable_python(value, inf_nan_mode="strings")
    except PydanticSerializationError as error:
        raise InputError(f"what an agent is shown must be text, numbers, lists, dicts or answers: {error}") from None


def transcript(settings: Settings, trial: Trial, record: Record) -> Iterator[Line]:
    for number, turn in enumerate(record.turns):
        place, answer = Place(turn.agent, turn.kind, turn.step), turn.answer or {}
        lead = f"step {turn.step}, {turn.kind}, agent {turn.agent}: "
        text = lead + (json.dumps(answer, ensure_ascii=False) if answer else NO_ANSWER)
        shown = {name: value for name, value in answer.items() if name not in record.private}
        public = lead + json.dumps(shown, ensure_ascii=False) if len(shown) < len(answer) else ""
        yield Line(text, number, place, partial(SeenView, place, turn.seen), public=public)
