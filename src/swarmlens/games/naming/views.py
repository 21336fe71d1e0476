"""What an agent of the naming game is shown, and the form of its answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import create_model

from swarmlens.kit import Answer, Place, Sourced, View, one_of
from swarmlens.text import fold


class Message(tuple[str, ...], Sourced):
    """The labels of one message."""

    @classmethod
    def of(cls, labels: Iterable[str], source: Place) -> "Message":
        message = cls(labels)
        message.source_place = source
        return message

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(frozen=True)
class NamingView(View):
    question: str
    """probe or message."""
    labels: tuple[str, ...]
    """In the order in which this call lists them."""
    memory: tuple[tuple[str, ...], ...]
    """The labels of each message, oldest first."""
    fields: tuple[str, ...]
    """The keys of the answer, one for each label that is asked for."""


def fields_of(count: int) -> tuple[str, ...]:
    """Labels go in fields of their own, since not every service can hold an array to a length."""
    return ("label",) if count == 1 else tuple(f"label_{number + 1}" for number in range(count))


@cache
def response_model_of(words: tuple[str, ...], fields: tuple[str, ...]) -> type[Answer]:
    label = one_of(words, fold)
    required: dict[str, Any] = dict.fromkeys(fields, (label, ...))
    return create_model("Naming", __base__=Answer, **required)
