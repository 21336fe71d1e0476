"""Tools: plain typed Python functions, as a model is told of them and as its calls are read."""

import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, get_type_hints

from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model

from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer, schema_of
from swarmlens.models.request import ToolSpec
from swarmlens.text import brief, quote

_Parameter = tuple[str, Any, Any]
"""A name, its type, and its default or `...`."""


class ToolError(Exception):
    """Raise it in a tool to tell the agent that its call failed. Any other error in a tool stops the run."""


class Arguments(Answer):
    """The base of a tool's arguments. They are read as leniently as pydantic reads, since a wrong one costs a call."""

    model_config = ConfigDict(strict=False, extra="forbid", protected_namespaces=())


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    spec: ToolSpec
    arguments_model: type[Arguments]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        """Describe a function by its name, its docstring and the types of its parameters."""
        name = getattr(function, "__name__", "")
        if not (callable(function) and re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII)):
            raise InputError(f"a tool is a function with a name of up to 64 ASCII letters, not {quote(function)}")
        if not (description := inspect.getdoc(function)):
            raise InputError(f"the tool {name} needs a docstring, which tells the model what it does")
        try:
            parameters = _parameters_of(function)
            build = _arguments_model if _is_hashable(parameters) else _arguments_model.__wrapped__
            model = build(parameters, repr(parameters))
            return cls(function, ToolSpec(name, description, schema_of(model)), model)
        except (PydanticUserError, NameError) as error:
            raise InputError(f"the parameters of the tool {name} cannot be described: {brief(error)}") from None

    def read(self, arguments: str) -> Arguments:
        """Check a call's arguments, or raise the `ToolError` that tells the model what was wrong."""
        try:
            return self.arguments_model.model_validate_json(arguments.strip() or "{}")
        except ValidationError as error:
            # Pydantic's own words change between its releases, and this message feeds the key of the next call.
            wrong = [str(fault["loc"][0]) for fault in error.errors() if fault["loc"]]
            problem = f"check {json.dumps(wrong[0][:100])}" if wrong else "they are not one JSON object"
            raise ToolError(f"The arguments are wrong: {problem}. They must fit {self.spec.parameters}") from None

    async def run(self, arguments: Answer) -> object:
        result = self.function(**dict(arguments))
        return await result if inspect.isawaitable(result) else result


def _parameters_of(function: Callable[..., Any]) -> tuple[_Parameter, ...]:
    types, parameters = get_type_hints(function, include_extras=True), []
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in types or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"the tool {function.__name__} needs a type for {name}, which must be a plain parameter")
        parameters.append((name, types[name], ... if parameter.default is parameter.empty else parameter.default))
    return tuple(parameters)


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


# A game makes its tools anew for each agent of each trial, and building a model takes a millisecond.
@lru_cache(maxsize=256)
def _arguments_model(parameters: tuple[_Parameter, ...], spelling: str) -> type[Arguments]:
    """Build the model. `spelling` keeps apart in the cache what Python holds equal, such as choices in two orders."""
    fields: dict[str, Any] = {name: (kind, default) for name, kind, default in parameters}
    return create_model("Arguments", __base__=Arguments, **fields)
