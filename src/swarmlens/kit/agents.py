"""The simulated agents of a user's game."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from swarmlens.errors import InputError
from swarmlens.models.placeholder import placeholder
from swarmlens.text import digest
from swarmlens.trials.prompts import View
from swarmlens.trials.settings import Settings, Value
from swarmlens.trials.trial import A, Agent, Place, Trial

Rule = Callable[[dict[str, Any], float], Mapping[str, Any] | None]
"""A simulated agent: from the template's variables and a random number in [0, 1) to the fields of an answer."""


@dataclass(frozen=True)
class Scripted(Agent):
    """A simulated agent. Its code is part of the game's version."""

    rule: Rule

    def identity(self) -> dict[str, Value]:
        return {}

    def seat(self, settings: Settings, seed: int) -> Agent:
        return self

    async def answer(self, trial: Trial, place: Place, view: View, form: type[A]) -> A | None:
        fields = self.rule(dict(vars(view)), trial.luck(place))
        try:
            return None if fields is None else form.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(
                f"a simulated agent's answer to {place.kind} is no valid {form.__name__}: "
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
            ) from None


def at_random(seen: dict[str, Any], luck: float) -> dict[str, Any]:
    """Each field on its own: any of its choices, or any number between its bounds."""
    schema, fields = json.loads(seen["answer_schema"]), dict[str, Any]()
    for name, field in schema["properties"].items():
        number = int.from_bytes(digest([luck, name])[:6])
        low, high = field.get("minimum"), field.get("maximum")
        if None in (low, high):
            # Any count of choices up to 16 divides this.
            fields[name] = placeholder(json.dumps({"$defs": schema.get("$defs")} | field), number % 720_720)
        elif field["type"] == "integer":
            fields[name] = low + number % (high - low + 1)
        else:
            fields[name] = low + number / 2**48 * (high - low)
    return fields
