"""Fitting a JSON schema to the part of the standard that a service takes.

A rule that a service would reject goes into a description, where the model can still read it. Replies are held to the
whole schema either way.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from swarmlens.models.wire.common import Json


class Dialect(NamedTuple):
    keywords: frozenset[str]
    closed: bool
    """Whether every value needs a type and every object a fixed list of fields, which rules out a dict."""
    recursive: bool
    """Whether a type may contain itself."""
    all_required: bool = False
    typed_choices: bool = True
    """Whether a choice keeps the type of its values."""


_SHARED = frozenset(
    {"type", "title", "description", "enum", "anyOf", "$ref", "$defs", "format", "items"}
    | {"properties", "required", "additionalProperties"}
)
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems"})
_FINE_BOUNDS = frozenset({"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"})
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")

OPENAI = Dialect(_SHARED | _BOUNDS | _FINE_BOUNDS | {"const"}, closed=True, recursive=True, all_required=True)
CLAUDE = Dialect(_SHARED | {"const"}, closed=True, recursive=False, typed_choices=False)
GEMINI = Dialect(_SHARED | _BOUNDS | {"prefixItems"}, closed=False, recursive=False)


class _Inexpressible(Exception):
    """Fitting the schema would rule out answers that are valid."""


@lru_cache(maxsize=1_024)
def fit(schema: str, dialect: Dialect) -> Json | None:
    """Return a schema in a dialect, or None if the dialect cannot express it. The result must not be changed."""
    root = json.loads(schema)
    if not dialect.recursive and _contains_itself(root):
        return None
    if "$ref" in root:  # Services want an object at the root.
        root = _resolve(root.pop("$ref"), root) | root
    try:
        return _fit_part(root, dialect)
    except _Inexpressible:
        return None


def _fit_part(part: Json, dialect: Dialect) -> Json:
    part = _respell(part, dialect)
    if dialect.closed:
        _close(part, dialect)
    rejected = {name: value for name, value in part.items() if name not in dialect.keywords}
    if part.get("format", _FORMATS[0]) not in _FORMATS:
        rejected["format"] = part["format"]
    kept = {name: value for name, value in part.items() if name not in rejected}
    if rejected:
        rules = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in rejected.items())
        kept["description"] = f"{kept.get('description', '')} {rules}".strip()
    if "$ref" in kept and len(kept) > 1:  # A reference must stand alone.
        kept["anyOf"] = [{"$ref": kept.pop("$ref")}]
    return _map_children(kept, lambda child: _fit_part(child, dialect))


def _respell(part: Json, dialect: Dialect) -> Json:
    """Return a copy in which rules have the spelling that the dialect knows."""
    part = dict(part)
    part.pop("discriminator", None)
    if "oneOf" in part:
        part["anyOf"] = part.pop("oneOf")
    if "const" in part and "const" not in dialect.keywords and not isinstance(part["const"], bool):
        part["enum"] = [part.pop("const")]
    if not dialect.typed_choices and ("enum" in part or "const" in part):
        part.pop("type", None)
    if "prefixItems" in part and "prefixItems" not in dialect.keywords:
        # A tuple becomes a list of any of its types. Their order ends up in the description.
        kinds = list({json.dumps(item): item for item in part["prefixItems"]}.values())
        part["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return part


def _close(part: Json, dialect: Dialect) -> None:
    if not part.keys() & {"type", "enum", "const", "anyOf", "$ref"}:
        raise _Inexpressible
    if part.get("type") == "object":
        if "properties" not in part:
            raise _Inexpressible
        part["additionalProperties"] = False
        if dialect.all_required:
            part["required"] = list(part["properties"])


def inline_references(schema: str) -> Json:
    """Return a schema with each reference replaced by its definition, unless a type contains itself."""
    root: Json = json.loads(schema)
    if _contains_itself(root):
        return root

    def inline(part: Json) -> Json:
        if "$ref" in part:
            return inline(_resolve(part["$ref"], root) | {name: part[name] for name in part if name != "$ref"})
        return _map_children(part, inline)

    return inline({name: value for name, value in root.items() if name != "$defs"})


def _contains_itself(root: Json) -> bool:
    looping = []

    def visit(part: Json, within: tuple[str, ...]) -> Json:
        if part.get("$ref") in within:
            looping.append(part)
        elif "$ref" in part:
            visit(_resolve(part["$ref"], root), (*within, part["$ref"]))
        return _map_children(part, lambda child: visit(child, within))

    visit(root, ())
    return bool(looping)


def _resolve(reference: str, root: Json) -> Json:
    definition: Json = root["$defs"][reference.removeprefix("#/$defs/")]
    return definition


def _map_children(part: Json, change: Callable[[Json], Json]) -> Json:
    """Return a copy of a schema with each schema that it directly holds changed."""
    changed = dict(part)
    for name, value in part.items():
        if name in ("properties", "$defs"):
            changed[name] = {field: change(child) for field, child in value.items()}
        elif name in ("anyOf", "oneOf", "prefixItems"):
            changed[name] = [change(child) for child in value]
        elif name in ("items", "additionalProperties") and isinstance(value, dict):
            changed[name] = change(value)
    return changed


def write_openai_format(schema: str, dialect: Dialect) -> Json:
    """Return an answer's format for either of OpenAI's wires. What strict mode cannot express is sent without it."""
    strict = fit(schema, dialect)
    return {"name": "answer", "strict": strict is not None, "schema": strict or json.loads(schema)}
