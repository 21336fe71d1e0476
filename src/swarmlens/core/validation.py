"""Pydantic's findings, as one line for the user."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from swarmlens.errors import InputError
from swarmlens.text import quote

M = TypeVar("M", bound=BaseModel)


def validate(kind: type[M], values: Mapping[str, Any], context: object = None) -> M:
    try:
        return kind.model_validate(values, context=context)
    except ValidationError as error:
        first = error.errors()[0]
        rule = first["msg"].replace("Input should", "it should").partition(", unable")[0]
        raise InputError(f"{first['loc'][0]} cannot be {quote(first['input'])}: {rule}") from None
