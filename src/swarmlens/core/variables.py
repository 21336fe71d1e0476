"""The view that `ask` makes of its keyword arguments. They are kept as JSON, so a prompt can be shown again."""

import math
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, Mapping, Set, ValuesView
from dataclasses import dataclass, is_dataclass, replace
from enum import Enum
from typing import Any, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from swarmlens.core.prompts import View
from swarmlens.core.provenance import SourcedFields, SourcedText, with_sources_of
from swarmlens.core.questions import Place
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.models.request import Picture
from swarmlens.text import quote

RESERVED = ("template", "problem", "answer_schema")
"""The variables that SwarmLens itself gives a template."""
FORMAT_NOTE = "Reply with one JSON object and nothing else. It must fit this schema:"
"""It ends every template that is given as text, and is followed by the schema."""
MAX_PICTURE_PIXELS = 50_000_000
_AS_THEY_ARE = frozenset([type(None), bool, int, str, SourcedText])


@dataclass(frozen=True)
class KeywordView(View):
    place: Place
    seen: Mapping[str, Any]

    @classmethod
    def at(cls, place: Place, seen: Mapping[str, Any], pictures: tuple[Picture, ...] = ()) -> Self:
        return cls(f"{place.kind}.txt", pictures, place, seen)

    def variables(self) -> Mapping[str, Any]:
        agent, kind, step = self.place
        return {
            "template": self.template,
            "pictures": self.pictures,
            "agent": agent,
            "kind": kind,
            "step": step,
            **self.seen,
        }

    def with_variables(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, seen={name: changes.get(name, value) for name, value in self.seen.items()})

    def stored(self) -> dict[str, Any]:
        """Return the variables for a record. Long histories become plain strings, which pydantic writes far faster."""
        stored = dict(self.seen)
        for name, value in stored.items():
            if type(value) is list and {*map(type, value)} == {SourcedText}:
                stored[name] = list(map(str, value))
        return stored

    def finish(self, prompt: str) -> str:
        # A template is written before anyone knows what it will be used to ask, and prose has no schema to fit.
        return prompt if self.seen.get("answer_schema") else prompt.removesuffix(FORMAT_NOTE).rstrip()


def to_json(value: object, source_of: Callable[[Answer], Place | None] = lambda answer: None) -> Any:
    """Return a variable as the record will hold it. Words from an answer keep their source."""
    if type(value) in _AS_THEY_ARE:
        return value
    if type(value) is list and _AS_THEY_ARE.issuperset(map(type, value)):  # Long histories are most of what is shown.
        return value.copy()
    match value:
        case int() | str() if not isinstance(value, Enum):
            return value
        case np.ndarray() | np.generic():
            return to_json(value.tolist(), source_of)
        case float() if math.isfinite(value) and not isinstance(value, Enum):
            return value
        case list() | tuple() | range() | deque() | KeysView() | ValuesView() | ItemsView():
            return [to_json(part, source_of) for part in value]
        case Set():  # Its own order differs from one process to the next.
            items = [to_json(part, source_of) for part in value]
            return sorted(items, key=float if all(isinstance(item, int | float) for item in items) else str)
        case Mapping():
            return {_checked_key(key): to_json(part, source_of) for key, part in value.items()}
        case Answer() if source := source_of(value):
            fields = SourcedFields(_serialized(value))
            fields.source_place = source
            return fields
        case _ if isinstance(value, BaseModel) or is_dataclass(value):
            return with_sources_of(value, _serialized(value))
    return _serialized(value)


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise InputError(f"a dict that an agent is shown needs text as keys, not {key!r}; use str() or a list")
    return key


def _serialized(value: object) -> Any:
    try:
        return to_jsonable_python(value, inf_nan_mode="strings")
    except PydanticSerializationError as error:
        raise InputError(f"what an agent is shown must be text, numbers, lists, dicts or answers: {error}") from None


def to_pictures(images: object) -> tuple[Picture, ...]:
    """Return the pictures of a question, from Pillow images or arrays of bytes."""
    pictures = []
    for image in images if isinstance(images, list | tuple) else [images]:
        if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] in ((), (3,), (4,)):
            image = Image.fromarray(image)
        if not isinstance(image, Image.Image):
            raise InputError(f"pictures takes Pillow images or arrays of uint8, not {quote(type(image).__name__)}")
        if not 0 < image.width * image.height <= MAX_PICTURE_PIXELS:
            raise InputError(f"a picture needs from 1 to {MAX_PICTURE_PIXELS:,} pixels, not {image.size}")
        if image.mode.startswith(("I", "F")):
            raise InputError(f"a picture needs 8 bits a colour, and this one has the mode {image.mode}; rescale it")
        on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        pictures.append(Picture(np.asarray(on_white.convert("RGB"))))
    return tuple(pictures)
