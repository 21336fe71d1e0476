"""Answers of many shapes, as users write them, each with one valid reply."""

from datetime import date
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel

from swarmlens.kit import Answer, Field, Text


class Colour(Enum):
    """A colour."""

    RED = "red"
    BLUE = "blue"


class Level(IntEnum):
    LOW = 1
    HIGH = 2


class Point(BaseModel):
    x: int
    y: int = 0


class Buy(Answer):
    kind: Literal["buy"]
    price: Annotated[float, Field(gt=0, lt=1)]


class Wait(Answer):
    kind: Literal["wait"]


class Enums(Answer):
    colour: Colour = Field(description="The one that you see.")
    level: Level
    others: set[Colour]


class Tuples(Answer):
    cell: tuple[int, int]
    pair: tuple[Colour, Text]
    path: tuple[Point, ...]


class Bounded(Answer):
    offer: Annotated[int, Field(ge=1, le=100, multiple_of=5)]
    code: Annotated[str, Field(min_length=2, max_length=4)]
    votes: Annotated[list[bool], Field(min_length=2, max_length=3)]
    day: date


class Defaults(Answer):
    say: Text = Field(default="", description="What you tell the others.")
    colour: Colour = Colour.RED
    point: Point | None = None


class Unions(Answer):
    move: Annotated[Buy | Wait, Field(discriminator="kind")]
    value: int | str


class Keywords(Answer):
    """Its fields are named after keywords of JSON Schema."""

    minimum: int
    default: bool
    properties: str
    description: Text


class Tree(Answer):
    label: Text
    children: list["Tree"]


class Mapping(Answer):
    scores: dict[str, int]


class Anything(Answer):
    value: Any


VALID = {
    Enums: {"colour": "red", "level": 2, "others": ["blue"]},
    Tuples: {"cell": [1, 2], "pair": ["blue", "sky"], "path": [{"x": 1, "y": 2}]},
    Bounded: {"offer": 35, "code": "ab", "votes": [True, False], "day": "2020-02-29"},
    Defaults: {"say": "Hello.", "colour": "blue", "point": None},
    Unions: {"move": {"kind": "buy", "price": 0.5}, "value": 3},
    Keywords: {"minimum": 1, "default": True, "properties": "a", "description": "b"},
    Tree: {"label": "root", "children": [{"label": "leaf", "children": []}]},
    Mapping: {"scores": {"a": 1}},
    Anything: {"value": [1]},
}
