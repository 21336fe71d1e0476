"""A simulated agent that is one function, from what it is shown and a random number to its answer."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from swarmlens.core.chat import Chat
from swarmlens.core.questions import Agent, PlainText, Question
from swarmlens.core.settings import Settings, Value
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.models.placeholder import PLACEHOLDER, placeholder
from swarmlens.models.request import ToolCall
from swarmlens.text import digest

_Said = Mapping[str, Any] | str | None
Rule = Callable[[dict[str, Any], float], _Said | Awaitable[_Said]]
"""It takes the template's variables and a number in [0, 1), and returns an answer's fields, prose, or None."""


@dataclass(frozen=True)
class RuleAgent(Agent):
    """Its code is part of the game's version."""

    rule: Rule

    def identity(self) -> dict[str, Value]:
        return {}

    def seat(self, settings: Settings, seed: int) -> Agent:
        return self

    async def answer(self, question: Question) -> Answer | None:
        seen = dict(question.view.variables())
        if chat := question.chat:
            seen["memory"] = seen.get("memory", chat.memory)
            seen["tools"] = seen.get("tools", {name: partial(_call, chat, question, name) for name in chat.tools})
        said = self.rule(seen, question.uniform())
        if not isinstance(said, dict | str) and inspect.isawaitable(said):
            said = await said
        if said is None:
            return None
        if question.response_model is PlainText and isinstance(said, str):
            return PlainText(text=said)
        try:
            return question.response_model.model_validate(said)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(
                f"a simulated agent's answer to {question.place.kind} is no valid {question.response_model.__name__}: "
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
            ) from None


async def _call(chat: Chat, question: Question, name: str, /, **arguments: object) -> str:
    """Use a tool as a model would, and return the text that a model would be shown."""
    return (await chat.use_tool(question, ToolCall("simulated", name, json.dumps(arguments)))).text


def at_random(seen: dict[str, Any], uniform: float) -> _Said:
    """Draw each field on its own: any of its choices, or any number between its bounds."""
    if not seen["answer_schema"]:
        return PLACEHOLDER
    schema, fields = json.loads(seen["answer_schema"]), dict[str, Any]()
    for name, field in schema["properties"].items():
        number = int.from_bytes(digest([uniform, name])[:6])
        low, high = field.get("minimum"), field.get("maximum")
        if None in (low, high):
            # Any count of choices up to 16 divides this.
            fields[name] = placeholder(json.dumps({"$defs": schema.get("$defs")} | field), number % 720_720)
        elif field["type"] == "integer":
            fields[name] = low + number % (high - low + 1)
        else:
            fields[name] = low + number / 2**48 * (high - low)
    return fields
