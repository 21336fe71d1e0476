"""From a JSON schema to the few shapes that the writer knows. A rule that it cannot keep is refused, not skipped."""

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.parsing import MAX_TEXT_BYTES
from swarmlens.text import quote

MAX_SCORED_INTEGERS = 256
MAX_NESTING = 3
_DIGITS, _PLACES = 9, 6
_NUMBER = re.compile(r"(-?)(?:(0|[1-9][0-9]*)(\.[0-9]*)?)?")
_NOTES = {"title", "description", "default", "examples", "deprecated", "discriminator", "$defs", "$schema"}
_RULES = {
    *("$ref", "anyOf", "oneOf", "type", "enum", "const", "properties", "required", "additionalProperties"),
    *("items", "prefixItems", "minItems", "maxItems", "uniqueItems", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


@dataclass(frozen=True)
class Choice:
    values: tuple[str, ...]
    """Each as JSON."""


@dataclass(frozen=True)
class Text:
    shortest: int
    longest: float


@dataclass(frozen=True)
class Number:
    """The bounds are inclusive, in units of the last decimal place."""

    low: int
    high: int
    places: int

    def begins(self, text: str) -> bool:
        """Say whether some allowed number starts with `text`."""
        if not (match := _NUMBER.fullmatch(text)):
            return False
        sign, whole, fraction = match.groups("")
        low, high = (max(-self.high, 1), -self.low) if sign else (max(self.low, 0), self.high)
        if not whole:
            return low <= high or not sign
        if fraction and (not self.places or len(fraction) > self.places + 1):
            return False
        digits, unit = int(whole + fraction[1:]), 10 ** (self.places - len(fraction[1:]))
        units = [unit * 10**more for more in range(1 if fraction or whole == "0" else len(str(high)))]
        return any(max(low, digits * unit) <= min(high, (digits + 1) * unit - 1) for unit in units)

    def allows(self, text: str) -> bool:
        return text[-1:].isdigit() and self.begins(text) and self.low <= Decimal(text).scaleb(self.places) <= self.high


@dataclass(frozen=True)
class Field:
    name: str
    lead: str
    """What is written before the value: an object's key, or nothing in a tuple."""
    shape: "Shape"


@dataclass(frozen=True)
class Record:
    """An object or a tuple. Every field is written, in the schema's order."""

    opening: str
    fields: tuple[Field, ...]
    closing: str


@dataclass(frozen=True)
class Items:
    shape: "Shape"
    fewest: int
    most: float
    unique: bool


@dataclass(frozen=True)
class Either:
    shapes: tuple["Shape", ...]


Shape = Choice | Text | Number | Record | Items | Either


def unsupported(what: str) -> InputError:
    return InputError(f"hf: cannot write an answer whose schema has {what}")


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=256)
def shape_of(schema: str) -> Shape:
    root = json.loads(schema)
    if (shape := _read(root, root.get("$defs", {}), ())) is None:
        raise unsupported("no valid value")
    return shape


def _read(schema: dict[str, Any], named: dict[str, Any], within: tuple[str, ...]) -> Shape | None:
    """Return a schema's shape, or None if no value is possible, which is how one that contains itself ends."""
    if unknown := schema.keys() - _RULES - _NOTES:
        raise unsupported(quote(min(unknown)))
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/$defs/")
        if name not in named:
            raise unsupported(f"the reference {quote(name)}")
        beside = {rule: value for rule, value in schema.items() if rule != "$ref"}
        return _read(named[name] | beside, named, (*within, name)) if within.count(name) < MAX_NESTING else None
    if "const" in schema or "enum" in schema:
        return _choice([as_json(value) for value in ([schema["const"]] if "const" in schema else schema["enum"])])
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        beside = {rule: value for rule, value in schema.items() if rule not in ("anyOf", "oneOf")}
        return _either([_read(branch | beside, named, within) for branch in branches])
    match schema.get("type"):
        case list(kinds):
            return _either([_read(schema | {"type": kind}, named, within) for kind in kinds])
        case "null":
            return Choice(("null",))
        case "boolean":
            return Choice(("true", "false"))
        case "string" if schema.get("minLength", 0) > MAX_TEXT_BYTES:
            raise unsupported(f"a minLength above {MAX_TEXT_BYTES}")
        case "string":
            return Text(schema.get("minLength", 0), schema.get("maxLength", math.inf))
        case "integer" | "number":
            return _number(schema)
        case "object" if "properties" in schema:
            fields = [(key, f"{as_json(key)}: ", _read(of, named, within)) for key, of in schema["properties"].items()]
            return _record("{", fields, "}")
        case "array" if "prefixItems" in schema:
            fields = [(str(at), "", _read(of, named, within)) for at, of in enumerate(schema["prefixItems"])]
            return _record("[", fields, "]")
        case "array":
            return _items(schema, _read(schema.get("items", {}), named, within))
    raise unsupported("a value of no stated type, or an object with no stated fields")


def _choice(values: list[str]) -> Choice | None:
    return Choice(tuple(dict.fromkeys(values))) if values else None


def _either(branches: list[Shape | None]) -> Shape | None:
    flat = [shape for branch in branches for shape in (branch.shapes if isinstance(branch, Either) else [branch])]
    closed = _choice([value for shape in flat if isinstance(shape, Choice) for value in shape.values])
    shapes = [shape for shape in (closed, *(shape for shape in flat if not isinstance(shape, Choice))) if shape]
    return Either(tuple(shapes)) if len(shapes) > 1 else next(iter(shapes), None)


def _record(opening: str, fields: list[tuple[str, str, Shape | None]], closing: str) -> Shape | None:
    possible = tuple(Field(name, lead, shape) for name, lead, shape in fields if shape)
    if len(possible) < len(fields):
        return None
    return Record(opening, possible, closing) if fields else Choice((opening + closing,))


def _items(schema: dict[str, Any], shape: Shape | None) -> Shape | None:
    fewest, most, unique = schema.get("minItems", 0), schema.get("maxItems", math.inf), schema.get("uniqueItems", False)
    if shape is None or most == 0:
        return None if fewest else Choice(("[]",))
    if unique:
        if not isinstance(shape, Choice):
            raise unsupported("uniqueItems on items that are not a closed choice")
        most = min(most, len(shape.values))
    return Items(shape, fewest, most, unique) if fewest <= most else None


def _number(schema: dict[str, Any]) -> Shape | None:
    places = 0 if schema["type"] == "integer" else _PLACES
    bounds = {rule: Decimal(str(schema[rule])).scaleb(places) for rule in schema if rule.endswith("imum")}
    lows = [math.ceil(at) if rule == "minimum" else math.floor(at) + 1 for rule, at in bounds.items() if "inim" in rule]
    highs = [math.floor(at) if rule == "maximum" else math.ceil(at) - 1 for rule, at in bounds.items() if "xim" in rule]
    reach = 10 ** (_DIGITS + places) - 1
    low, high = max(lows, default=min([0, *highs]) - reach), min(highs, default=max([0, *lows]) + reach)
    step = schema.get("multipleOf", 1)
    if not places and isinstance(step, int) and high // step - (low - 1) // step <= MAX_SCORED_INTEGERS:
        return _choice([str(value) for value in range(low + -low % step, high + 1, step)])
    if "multipleOf" in schema:
        raise unsupported(f"multipleOf on anything but {MAX_SCORED_INTEGERS} or fewer integers")
    return Number(low, high, places) if low <= high else None
