"""From a reply's text to a typed answer, with no guessing."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from swarmlens.text import brief

MAX_TEXT_BYTES = 1_000
_LIMIT = f"at most {MAX_TEXT_BYTES:,} bytes, or about {MAX_TEXT_BYTES * 3 // 20} English words"
_LIMIT_IN_RETRY = f" (its text may take {_LIMIT})"
# Marks a `Text` field while a schema is built. A description put there so early would be replaced by the field's own.
_LIMITED = "x-limited"

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE | re.ASCII)
_BLANK = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{WORD JOINER}\N{ZERO WIDTH NO-BREAK SPACE}"


def _close_object(schema: dict[str, Any]) -> None:
    schema.pop("title", None)
    schema.pop("description", None)
    schema["additionalProperties"] = False


class Answer(BaseModel):
    """The base of every answer. Fields that were not asked for are discarded, so they can reach nobody."""

    model_config = ConfigDict(frozen=True, strict=True, extra="ignore", json_schema_extra=_close_object)


A = TypeVar("A", bound=Answer)


class _TooLong(ValueError):
    pass


def _to_one_line(text: str) -> str:
    # Whoever reads the text pays for it, and a line break in it could pose as another agent's message.
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise _TooLong("too long")
    return " ".join(text.split())


Text = Annotated[str, AfterValidator(_to_one_line)]
"""Free text in an answer."""


def one_of(choices: Sequence[str], meant: Callable[[str], str | None]) -> Any:
    """Return the type of a field that holds one of the choices. `meant` says which of them another spelling means."""
    exact = frozenset(choices)

    def chosen(given: str) -> str:
        choice = given if given in exact else meant(given)
        if choice is None or choice not in exact:
            raise ValueError("not a choice")
        return choice

    return Annotated[str, AfterValidator(chosen), WithJsonSchema({"type": "string", "enum": list(choices)})]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _MarkingText(_Untitled):
    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> JsonSchemaValue:
        generated = super().function_after_schema(schema)
        if schema["function"]["function"] is _to_one_line:
            generated[_LIMITED] = True
        return generated


@cache
def schema_of(response_model: type[Answer]) -> str:
    """Return an answer's JSON schema. It feeds call keys and users' prompts, so its spelling never changes."""
    return json.dumps(response_model.model_json_schema(schema_generator=_Untitled))


@cache
def described_schema_of(response_model: type[Answer]) -> str:
    """Return an answer's JSON schema with the limit of each `Text` field in its description."""
    marked = json.dumps(response_model.model_json_schema(schema_generator=_MarkingText))
    return json.dumps(json.loads(marked, object_hook=_describe_limit))


def _describe_limit(schema: dict[str, Any]) -> dict[str, Any]:
    # A character takes up to four bytes, so a field with a short maxLength cannot reach the limit.
    if schema.pop(_LIMITED, False) and 4 * schema.get("maxLength", MAX_TEXT_BYTES) > MAX_TEXT_BYTES:
        schema["description"] = f"{schema.get('description', '')} Write {_LIMIT}.".strip()
    return schema


def without_limit_note(prompt: str) -> str:
    """Return a retry's prompt less its note on `Text`'s limit. The question is the same, so the call's key is too."""
    return prompt.replace(_LIMIT_IN_RETRY, "")


class Unreadable(Exception):
    """The reply holds no valid answer. The message goes back to the model that wrote the reply, and to no other."""


def parse(text: str, response_model: type[A]) -> A:
    """Read a reply that is one whole JSON object, perhaps in a code fence, perhaps after a `<think>` block."""
    text = text.rpartition("</think>")[2].strip(_BLANK)
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip(_BLANK)
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict) or "<think>" in text:
        raise Unreadable("it was not one JSON object with nothing around it")
    try:
        return response_model.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
    # Strict validation takes an Enum, a tuple, a set or a date only when pydantic reads the JSON itself. That cannot
    # come first, since its reader rejects a whole reply for half a character in a field that nobody asked for.
    try:
        return response_model.model_validate_json(json.dumps(value))
    except ValidationError as error:
        if error.errors()[0]["type"] != "json_invalid":
            fault = error.errors()[0]
    raise Unreadable(_describe_fault(fault))


def parse_text(text: str) -> str:
    """Read a reply in plain text, of any length. Its `<think>` block is private, and is left out."""
    text = text.rpartition("</think>")[2].strip(_BLANK)
    if not text or text.startswith("<think>"):
        raise Unreadable("it held no answer")
    # A model can write half a character, which no file or service would take.
    return text.encode(errors="replace").decode()


def _describe_fault(fault: ErrorDetails) -> str:
    """Say what was wrong. The words feed the keys of retries, so they never change."""
    cause = fault.get("ctx", {}).get("error")
    if not fault["loc"]:
        return f"its fields together broke a rule: {brief(cause or fault['msg'])}"
    field = f'the field "{fault["loc"][0]}"'
    if fault["type"] == "missing":
        return f"{field} was missing"
    note = _LIMIT_IN_RETRY if isinstance(cause, _TooLong) else ""
    return f"{field} had a value that is not allowed{note}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise Unreadable("it gave one field twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
