"""An answer made up from its schema."""

import json
from functools import lru_cache
from typing import Any

PLACEHOLDER = "This placeholder stands for a sentence from the model, and is about as long as such a sentence."


@lru_cache(maxsize=1_024)
def placeholder(schema: str | None, choice: int, variant: int = 0) -> Any:
    """`choice` picks among allowed values, and `variant` tells texts apart. The result must not be changed."""
    root = json.loads(schema or "{}")

    def fill(part: dict[str, Any]) -> Any:
        """A value as large as the schema allows, so that estimates err on the high side."""
        if "$ref" in part:
            return fill(root["$defs"][part["$ref"].rpartition("/")[2]])
        if "const" in part or "enum" in part:
            values = part.get("enum") or [part["const"]]
            return values[choice % len(values)]
        if branches := part.get("anyOf"):
            return fill(next(branch for branch in branches if branch.get("type") != "null"))
        match part.get("type"):
            case "object":
                return {name: fill(field) for name, field in part.get("properties", {}).items()}
            case "array" if "prefixItems" in part:
                return list(map(fill, part["prefixItems"]))
            case "array":
                return [fill(part["items"])] * part.get("maxItems", max(part.get("minItems", 1), 1))
            case "integer" | "number":
                return part.get("minimum", min(part.get("maximum", 1), 1))
            case "boolean":
                return bool(choice % 2)
        return f"{PLACEHOLDER}{variant or ''}"[: part.get("maxLength")]

    return fill(root)
