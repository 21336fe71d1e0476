"""What is kept of a user's game: every question with its answer. It can be read without the game's code."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, JsonValue

from swarmlens.trials.game import Line
from swarmlens.trials.prompts import View
from swarmlens.trials.settings import Settings, Value
from swarmlens.trials.trial import Place, Trial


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


class SeenView(View):
    def __init__(self, place: Place, seen: Mapping[str, Any]) -> None:
        super().__init__(f"{place.kind}.txt", ())
        vars(self).update(place._asdict(), **seen)


def transcript(settings: Settings, trial: Trial, record: Record) -> Iterator[Line]:
    for number, turn in enumerate(record.turns):
        place, answer = Place(turn.agent, turn.kind, turn.step), json.dumps(turn.answer, ensure_ascii=False)
        text = f"step {turn.step}, {turn.kind}, agent {turn.agent}: {answer if turn.answer else '(no valid answer)'}"
        yield Line(text, number, place, partial(SeenView, place, turn.seen))
