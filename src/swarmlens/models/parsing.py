"""From a reply's text to a typed answer, with no guessing."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE | re.ASCII)
_BLANK = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{WORD JOINER}\N{ZERO WIDTH NO-BREAK SPACE}"


def _closed_object(schema: dict[str, Any]) -> None:
    schema.pop("title", None)
    schema.pop("description", None)
    schema["additionalProperties"] = False


class Answer(BaseModel):
    """The base of every answer. Fields that were not asked for are discarded, so they can reach nobody."""

    model_config = ConfigDict(frozen=True, strict=True, extra="ignore", json_schema_extra=_closed_object)


A = TypeVar("A", bound=Answer)
MAX_TEXT_BYTES = 1_000


def _one_line(text: str) -> str:
    # Whoever reads the text pays for it, and a line break in it could pose as another agent's message.
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ValueError("too long")
    return " ".join(text.split())


Text = Annotated[str, AfterValidator(_one_line)]
"""Free text in an answer."""


def one_of(choices: Sequence[str], meant: Callable[[str], str | None]) -> Any:
    """The type of a field that holds one of the choices. `meant` says which of them another spelling stands for."""
    exact = frozenset(choices)

    def chosen(given: str) -> str:
        choice = given if given in exact else meant(given)
        if choice is None or choice not in exact:
            raise ValueError("not a choice")
        return choice

    return Annotated[str, AfterValidator(chosen), WithJsonSchema({"type": "string", "enum": list(choices)})]


class Unreadable(Exception):
    """The reply holds no valid answer. The message goes back to the model, and quotes nothing of the reply."""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def schema_of(form: type[Answer]) -> str:
    return json.dumps(form.model_json_schema(schema_generator=_Untitled))


def parse(text: str, form: type[A]) -> A:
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
        return form.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        fault = "was missing" if first["type"] == "missing" else "had a value that is not allowed"
        raise Unreadable(f'the field "{first["loc"][0]}" {fault}') from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise Unreadable("it gave one field twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
