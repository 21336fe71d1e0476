"""What a user's game is handed: the agents, and the seed's random streams."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from swarmlens.errors import InputError
from swarmlens.kit.edits import Aimed, Mute, Overrule, Show
from swarmlens.kit.record import SeenView, Turn
from swarmlens.models.parsing import schema_of
from swarmlens.text import pick, quote
from swarmlens.trials.edits import Edit, Reseat
from swarmlens.trials.prompts import View
from swarmlens.trials.settings import Settings, Value
from swarmlens.trials.streams import Stream
from swarmlens.trials.trial import A, Agent, Place, Trial

T = TypeVar("T")
Rule = Callable[[dict[str, Any], float], Mapping[str, Any] | None]
"""A simulated agent: from the template's variables and a random number in [0, 1) to the fields of an answer."""
_RESERVED = {"template", "pictures", "problem", "answer_schema"}


class Group:
    def __init__(self, settings: Settings, trial: Trial) -> None:
        self._settings, self._trial = settings, trial
        self._turns: dict[Place, Turn | None] = {}
        self._applied: set[Edit] = set()

    def stream(self, name: str) -> Stream:
        """Random numbers that depend on the seed and the name alone, so that all conditions share a world."""
        return self._trial.stream(f"world/{name}")

    async def ask(
        self, agent: int, step: int, form: type[A], kind: str = "turn", role: str | None = None, **seen: object
    ) -> A | None:
        """An agent's answer to the template `kind`, filled in with `seen`; or None if it gives no valid one.

        `step` is the game's clock: a question may depend on answers at earlier steps or its own, and not later ones.
        """
        place, role = Place(agent, kind, step), pick("role", role or next(iter(self._trial.team)), self._trial.team)
        self._check(place, seen)
        self._turns[place] = None
        edits = [edit for edit in self._settings.edits if isinstance(edit, Aimed) and edit.hits(place)]
        try:
            shown = {**to_jsonable_python(seen), "answer_schema": schema_of(form)}
        except PydanticSerializationError as error:
            raise InputError(
                f"what an agent is shown must be text, numbers, lists, dicts or answers: {error}"
            ) from None
        for edit in (edit for edit in edits if isinstance(edit, Show) and edit.field in seen):
            shown[edit.field] = edit.to if isinstance(shown[edit.field], str) else _readings(edit.to)[-1]
            self._applied.add(edit)
        muted = {edit for edit in edits if isinstance(edit, Mute)}
        answer = None if muted else await self._trial.ask(role, place, SeenView(place, shown), form)
        for fix in (edit for edit in edits if isinstance(edit, Overrule) and edit.field in form.model_fields):
            answer = answer and _overruled(answer, fix)
            self._applied.add(fix)
        self._applied |= muted
        fields = None if answer is None else answer.model_dump(mode="json")
        self._turns[place] = Turn(**place._asdict(), seen=shown, answer=fields)
        return answer

    async def together(self, questions: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Ask several questions at once, and return their answers in order."""
        async with asyncio.TaskGroup() as tasks:
            asked = [tasks.create_task(question) for question in questions]
        return [task.result() for task in asked]

    def _check(self, place: Place, seen: Mapping[str, object]) -> None:
        if not all(type(number) is int and 0 <= number < 2**24 for number in (place.agent, place.step)):
            raise InputError(f"agents and steps are whole numbers from 0, not {place.agent!r} and {place.step!r}")
        if place in self._turns:
            raise InputError(
                f"agent {place.agent} is asked a {place.kind} twice at step {place.step}; give each its own step"
            )
        if f"{place.kind}.txt" not in self._settings.prompts.files:
            raise InputError(f"the game has no prompt for the kind {quote(place.kind)}")
        for name in _RESERVED & seen.keys():
            raise InputError(f"{name} is SwarmLens's own variable; give yours another name")

    def turns(self) -> list[Turn]:
        """Every question so far, in an order that does not depend on which was answered first."""
        agents = {place.agent for place in self._turns}
        # A replicate can end before an edit's step. The trial itself must not, or a mistyped edit would pass as idle.
        for edit in () if self._trial.redraw else self._settings.edits:
            if not (edit.agent in agents if isinstance(edit, Reseat) else edit in self._applied):
                raise InputError(f"{edit}: no question of this trial has that agent, step, kind and field")
        return sorted(filter(None, self._turns.values()), key=lambda turn: (turn.step, turn.kind, turn.agent))


def _readings(typed: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        return [typed, json.loads(typed)]
    return [typed]


def _overruled(answer: A, edit: Overrule) -> A:
    for value in _readings(edit.to):
        with suppress(ValidationError):
            return answer.model_validate(dict(answer) | {edit.field: value})
    raise InputError(f"{edit}: {edit.field} cannot be {quote(edit.to)}")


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
        return None if fields is None else form.model_validate(fields)
