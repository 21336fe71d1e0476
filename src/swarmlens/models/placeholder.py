"""An answer made up from its schema."""

import json
import math
from functools import lru_cache
from typing import Any

PLACEHOLDER = "This placeholder stands for a sentence from the model, and is about as long as such a sentence."
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T12:00:00Z",
    "time": "12:00:00",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


@lru_cache(maxsize=1_024)
def placeholder(schema: str | None, choice: int, variant: int = 0) -> Any:
    """Make up a value that is as large as the schema allows, so that estimates err on the high side.

    `choice` picks among allowed values, and `variant` tells texts apart. With no schema the value is a sentence.
    The result is shared, so it must not be changed.
    """
    root = json.loads(schema or "{}")

    def fill(part: dict[str, Any], choice: int, within: tuple[str, ...]) -> Any:
        if "$ref" in part:
            return fill(root["$defs"][part["$ref"].rpartition("/")[2]], choice, (*within, part["$ref"]))
        if "const" in part or "enum" in part:
            values = part.get("enum") or [part["const"]]
            return values[choice % len(values)]
        # A type that contains itself gets the least that it allows the second time, and so comes to an end.
        nested = len(set(within)) < len(within)
        if branches := part.get("anyOf") or part.get("oneOf"):
            if nested:
                return fill(min(branches, key=lambda branch: "$ref" in branch), choice, within)
            return fill(next(branch for branch in branches if branch.get("type") != "null"), choice, within)
        match part.get("type"):
            case "object":
                return {name: fill(field, choice, within) for name, field in part.get("properties", {}).items()}
            case "array" if "prefixItems" in part:
                return [fill(item, choice, within) for item in part["prefixItems"]]
            case "array":
                fewest = part.get("minItems", 0)
                length = fewest if nested else part.get("maxItems", max(fewest, 1))
                step = 1 if part.get("uniqueItems") else 0
                return [fill(part.get("items", {}), choice + step * at, within) for at in range(length)]
            case "integer" | "number":
                return _make_number(part)
            case "boolean":
                return bool(choice % 2)
            case "null":
                return None
        if part.get("format") in _FORMATS:
            return _FORMATS[part["format"]]
        return f"{PLACEHOLDER}{variant or ''}".ljust(part.get("minLength", 0), ".")[: part.get("maxLength")]

    return fill(root, choice, ())


def _make_number(schema: dict[str, Any]) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
    high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
    number: float = min(high, 1) if low == -math.inf else low
    inward = 1 if schema["type"] == "integer" else min(1, (high - low) / 2)
    if number == schema.get("exclusiveMinimum"):
        number += inward
    elif number == schema.get("exclusiveMaximum"):
        number -= inward
    if step := schema.get("multipleOf"):
        rounded = math.floor if low == -math.inf else math.ceil
        number = rounded(number / step) * step
    return number
