"""What a user's game is handed: the agents, and the seed's random streams."""

import asyncio
import json
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from pydantic import ValidationError

from swarmlens.errors import InputError
from swarmlens.kit.edits import Aimed, Mute, Overrule, Show
from swarmlens.kit.record import SeenView, Turn, plain
from swarmlens.models.parsing import Answer, schema_of
from swarmlens.text import pick, quote
from swarmlens.trials.edits import Edit, Reseat
from swarmlens.trials.settings import Settings
from swarmlens.trials.streams import Stream
from swarmlens.trials.trial import A, Place, Trial

T = TypeVar("T")
_RESERVED = {"template", "pictures", "problem", "answer_schema"}
_after_cone: ContextVar[Trial | None] = ContextVar("after_cone", default=None)
"""The replicate in which this line of the game has had a redrawn answer. All that it asks next could depend on it."""


class Group:
    def __init__(self, settings: Settings, trial: Trial) -> None:
        self._settings, self._trial = settings, trial
        self._turns: dict[Place, Turn | None] = {}
        self._applied: set[Edit] = set()
        self._failure: Exception | None = None

    def stream(self, name: str) -> Stream:
        """Random numbers that depend on the seed and the name alone, so that all conditions share a world."""
        return self._trial.stream(f"world/{name}")

    async def ask(
        self, agent: int, step: int, form: type[A], kind: str = "turn", role: str | None = None, **seen: object
    ) -> A | None:
        """An agent's answer to the template `kind`, filled in with `seen`; or None if it gives no valid one.

        `step` is the game's clock. With the agent and the kind, it tells this question from all others.
        """
        try:
            place = Place(plain(agent), kind, plain(step))
            seated = pick("role", role or next(iter(self._trial.team)), self._trial.team)
            return await self._ask(place, seated, form, seen)
        except Exception as error:
            self._failure = self._failure or error
            raise

    async def _ask(self, place: Place, role: str, form: type[A], seen: Mapping[str, object]) -> A | None:
        self._check(place, form, seen)
        self._turns[place] = None
        edits = [edit for edit in self._settings.edits if isinstance(edit, Aimed) and edit.hits(place)]
        shown = {**plain(seen), "answer_schema": schema_of(form)}
        for edit in (edit for edit in edits if isinstance(edit, Show) and edit.field in seen):
            shown[edit.field] = edit.to if isinstance(shown[edit.field], str) else _readings(edit.to)[-1]
            self._applied.add(edit)
        muted = {edit for edit in edits if isinstance(edit, Mute)}
        if place in self._trial.cone:
            _after_cone.set(self._trial)
        trial = self._trial.redrawn() if _after_cone.get() is self._trial else self._trial
        answer = None if muted else await trial.ask(role, place, SeenView(place, shown), form)
        for fix in (edit for edit in edits if isinstance(edit, Overrule) and edit.field in form.model_fields):
            answer = answer and _overruled(answer, fix)
            self._applied.add(fix)
        self._applied |= muted
        fields = None if answer is None else answer.model_dump(mode="json")
        self._turns[place] = Turn(**place._asdict(), seen=shown, answer=fields)
        return answer

    async def together(self, questions: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Ask several questions at once, and return their answers in order."""
        lines = [(question, copy_context()) for question in questions]
        async with asyncio.TaskGroup() as tasks:
            asked = [tasks.create_task(question, context=context) for question, context in lines]
        if any(context.get(_after_cone) is self._trial for _, context in lines):
            _after_cone.set(self._trial)
        return [task.result() for task in asked]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A game that catches a stop, such as the cap's, must not be scored as if agents had merely not answered."""
        try:
            yield
        except Exception:
            if not self._failure:
                raise
        if self._failure:
            raise self._failure
        if None in self._turns.values():
            raise InputError("the game ended, or gave up on a question, before its answer came; await every question")

    def _check(self, place: Place, form: type[Answer], seen: Mapping[str, object]) -> None:
        if not (isinstance(form, type) and issubclass(form, Answer)):
            raise InputError(f"the form of an answer is a subclass of swarmlens.kit.Answer, not {quote(form)}")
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
