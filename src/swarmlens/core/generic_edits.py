"""The edits that work in every game. Each is an interceptor around `ask`, so no game needs code for them."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar, Self

from pydantic import Field, ValidationError, model_validator

from swarmlens.core.cones import LaterCone, Target
from swarmlens.core.edits import Edit
from swarmlens.core.questions import Handler, Place, Question, Response
from swarmlens.core.trace import Event, Trace
from swarmlens.core.variables import KeywordView
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.text import pick, quote

# Past the draws of every trial and replicate, so that a resample repeats none of them.
_RESAMPLES_APART = 10**12


class Interception:
    """One edit at work in one trial. It is an `Interceptor` that knows whether it has done anything."""

    def __init__(self, edit: "GenericEdit", private: Sequence[str], redraw: int) -> None:
        self.edit = edit
        self.private = private
        self.redraw = redraw
        """The draw number of a replicate, or 0."""
        self.applied = False

    async def __call__(self, question: Question, handler: Handler) -> Response:
        return await self.edit.intercept(question, handler, self)


class GenericEdit(Edit):
    """An edit that acts at the places of one agent, narrowed by a step and a kind."""

    needs_agent: ClassVar[bool] = False
    """Whether it changes how an agent is asked, and so cannot apply to a script."""

    message: int | None = Field(default=None, ge=0)
    agent: int | None = Field(default=None, ge=0)
    step: int | None = Field(default=None, ge=0)
    kind: str | None = None

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if self.message is None and self.agent is None:
            raise InputError(f"the edit {self.verb} needs message=N or agent=A")
        return self

    @classmethod
    def usage(cls) -> str:
        where = "[message=MESSAGE] [agent=AGENT] [step=STEP] [kind=KIND]"
        return super().usage().replace(where, "message=N | agent=A [step=STEP] [kind=KIND]")

    def target(self) -> Target:
        return Target(self.agent, self.step, self.kind)

    def hits(self, place: Place) -> bool:
        return Target(self.agent, self.step, self.kind).matches(place)

    @property
    def question_kind(self) -> str | None:
        """The kind of the question that it is aimed at, or that made the tool call which it is aimed at."""
        return self.kind and self.kind.partition(".")[0]

    def resolved(self, trace: Trace) -> Self:
        """Return the edit with the place of its `message`, which holds even where a patch renumbers the entries.

        An agent cannot be asked for a part of a turn with tool calls. The edit then names the turn, and no message.
        """
        if self.message is None:
            return self
        event = trace.find(self.message)
        if event is None or event.place.agent < 0:
            raise InputError(f"{self}: entry #{self.message} is no message; `swarmlens show` numbers them")
        if not self.hits(event.place):
            raise InputError(f"{self}: entry #{self.message} has another agent, step or kind; give message=N alone")
        if event.origin == "script" and self.needs_agent:
            raise InputError(f"{self}: entry #{self.message} is scripted, so no agent was asked for it")
        if self.needs_agent and _has_tool_calls(trace, event):
            return self.model_copy(update={"message": None, **event.place.turn._asdict()})
        return self.model_copy(update=event.place._asdict())

    def asks(self, question: Question) -> bool:
        """Say whether an agent is being asked a question that the edit is aimed at."""
        return question.origin == "agent" and Target(self.agent, self.step, self.question_kind).matches(question.place)

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        """Act on one question. Drops do not, since `Dropping` applies them all at once."""
        raise NotImplementedError


def _has_tool_calls(trace: Trace, event: Event) -> bool:
    """Say whether an entry's turn has any tool call."""
    earlier = takewhile(lambda other: other.entry <= event.entry, trace.events())
    return any(other.origin == "tool call" and other.place.turn == event.place.turn for other in earlier)


class Drop(GenericEdit):
    """Nobody is shown this message, or any of this agent's; with a reader, only that agent is not. Its act stands."""

    verb = "drop"
    reader: int | None = Field(default=None, ge=0)
    since: int | None = Field(default=None, ge=0)

    def target(self) -> Target:
        return Target(self.agent, self.step, self.kind, since=self.since)

    def hits(self, place: Place) -> bool:
        return self.target().matches(place)

    def hides(self, source: Place, reader: int) -> bool:
        if self.reader is not None:
            return reader == self.reader and self.hits(source)
        # An agent that nobody hears still knows what it has said and found out.
        return self.hits(source) and (reader != source.agent or self.kind is not None)


def is_hidden(edits: Iterable[Edit], source: Place, reader: int) -> bool:
    """Say whether a patch keeps an event from a reader, for a game whose measures depend on who heard what."""
    return any(isinstance(edit, Drop) and edit.hides(source, reader) for edit in edits)


class Replace(GenericEdit):
    """The game gets this text or JSON in place of a field of the message: by default, its first field of free text."""

    verb = "replace"
    to: str
    field: str | None = None

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        response = await handler(question)
        if not self.hits(question.place) or (self.kind is None and question.origin.startswith("tool")):
            return response
        fields = list(question.response_model.model_fields)
        if not fields:
            raise InputError(f"{self}: nothing was said there, so there is nothing to replace")
        field = _main_field(question, state.private) if self.field is None else pick("field", self.field, fields)
        state.applied = True
        # A failed answer stays one, unless the edit gives all that an answer holds.
        if response.delivered is None and len(fields) > 1:
            return response
        return replace(response, delivered=_with_field(question, response.delivered, field, self))


def _main_field(question: Question, private: Sequence[str]) -> str:
    properties = question.response_model.model_json_schema()["properties"]
    public = [name for name in question.response_model.model_fields if name not in private]
    free = [name for name in public if _is_free_text(properties.get(name, {}))]
    return (free or public or list(properties))[0]


def _is_free_text(schema: dict[str, Any]) -> bool:
    if "anyOf" in schema:
        return any(map(_is_free_text, schema["anyOf"]))
    return schema.get("type") == "string" and not {"enum", "const"} & schema.keys()


def _readings(typed: str) -> list[Any]:
    """Return what was typed as text and, if it is JSON, as that."""
    with suppress(ValueError, RecursionError):
        return [typed, json.loads(typed)]
    return [typed]


def _with_field(question: Question, answer: Answer | None, field: str, edit: "Replace | SetAnswer") -> Answer:
    fields = answer.model_dump(mode="json", by_alias=True) if answer else {}
    key = question.response_model.model_fields[field].alias or field
    for value in _readings(edit.to):
        with suppress(ValidationError):
            return question.response_model.model_validate_json(json.dumps(fields | {key: value}))
    raise InputError(f"{edit}: {field} cannot be {quote(edit.to)}")


class Resample(GenericEdit):
    """The agent is asked for this message again, and answers afresh. Each draw from 1 gives another answer."""

    verb = "resample"
    needs_agent = True
    draw: int = Field(default=1, ge=1, le=10**6)

    def target(self) -> Target:
        # The effect is that of a fresh answer against the recorded one, so the unpatched arm must keep its own.
        return Target(self.agent, self.step, self.question_kind, redrawn=False)

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        if self.asks(question):
            state.applied = True
            question = replace(question, draw=max(question.draw, state.redraw) + self.draw * _RESAMPLES_APART)
        return await handler(question)


class Instruct(GenericEdit):
    """This text is added to the agent's instructions. A simulated agent cannot read it."""

    verb = "instruct"
    needs_agent = True
    text: str = Field(min_length=1)

    def target(self) -> Target:
        return Target(self.agent, self.step, self.question_kind, redrawn=True)

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        if self.asks(question):
            state.applied = True
            question = replace(question, instructions=(*question.instructions, self.text))
        return await handler(question)


class Delegate(GenericEdit):
    """Another model, or a simulated agent, gives this one answer in the agent's place."""

    verb = "model"
    needs_agent = True
    to: str = Field(min_length=1)

    @property
    def role(self) -> str:
        return f"agent{self.agent}"

    def target(self) -> Target:
        # As for a resample, the other model's answer is compared with the recorded one.
        return Target(self.agent, self.step, self.question_kind, redrawn=False)

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        if self.asks(question):
            state.applied = True
            question = replace(question, role=self.role, draw=max(question.draw, state.redraw))
        return await handler(question)


GENERIC_EDITS = (Drop, Replace, Resample, Instruct)


class _WholeStepEdit(GenericEdit):
    """An edit for games that pass `ask` plain variables. Its cone starts with its whole step."""

    def target(self) -> Target:
        return Target(step=self.step, redrawn=True)


class SetVariable(_WholeStepEdit):
    """This agent is shown another value, text or JSON, of one variable of its prompt."""

    verb = "view"
    field: str
    to: str

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        view = question.view
        variables = view.seen.keys() - {"answer_schema"} if isinstance(view, KeywordView) else ()
        if self.asks(question) and self.field in variables:
            state.applied = True
            value = self.to if isinstance(view.variables()[self.field], str) else _readings(self.to)[-1]
            question = replace(question, view=view.with_variables({self.field: value}))
        return await handler(question)


class SetAnswer(_WholeStepEdit):
    """One field of this agent's answer, if it gives one, becomes this text or JSON."""

    verb = "answer"
    field: str
    to: str

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        response = await handler(question)
        if self.asks(question) and self.field in question.response_model.model_fields:
            state.applied = True
            if response.delivered is not None:
                return replace(response, delivered=_with_field(question, response.delivered, self.field, self))
        return response


class Silence(_WholeStepEdit):
    """This agent is not asked, and the game goes on as if it had given no valid answer."""

    verb = "silence"

    async def intercept(self, question: Question, handler: Handler, state: Interception) -> Response:
        if not self.asks(question):
            return await handler(question)
        state.applied = True
        return Response(replace(question, origin="script"), None, None)


KEYWORD_EDITS = (SetVariable, SetAnswer, Silence)


def overrules_fresh_answers(edits: Sequence[Edit]) -> bool:
    """Say whether a patch fixes an answer or a variable that its replicates draw afresh.

    Such a patch can have an effect even if it fixes the answer to what was recorded.
    """
    generic = [edit for edit in edits if isinstance(edit, GenericEdit)]
    cone = LaterCone([edit.target() for edit in generic])
    fixing = [edit for edit in generic if isinstance(edit, Replace | SetAnswer | Silence)]
    # A variable of the first edited step comes from recorded answers alone, but a later one can come from fresh ones.
    first = min((edit.step or 0 for edit in generic), default=0)
    if any(isinstance(edit, SetVariable) and edit.step != first for edit in generic):
        return True
    return any(edit.step is None or Place(edit.agent or 0, edit.kind or "", edit.step) in cone for edit in fixing)
