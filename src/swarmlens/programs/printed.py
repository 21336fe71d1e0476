"""Finding the JSON object with which a program's output ends."""

import json
import re
from contextlib import suppress
from typing import Any

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Read backwards, a quotation mark inside a string is followed by a backslash, and the one that opens it is not.
_BRACE_OR_STRING_BACKWARDS = re.compile(r'[{}]|"(?:[^"]++|"\\)*+"')
_INSIDE_ANOTHER = re.compile(r"""(["']\s*:|\[|\}\s*,)\s*$""")
_OPENS_A_LINE = re.compile(r"""^\ufeff?\{\s*["']""", re.MULTILINE)
_FIELD = re.compile(r"""["']\s*:""")
_NEAR = 2_000


def last_object(stdout: str) -> dict[str, Any] | None:
    """Return the object that ends some output, on however many lines, or None if there is none or it is no JSON."""
    text = _COLOUR.sub("", stdout).rstrip()
    start = _start_of_last_braces(text)
    if start is None or _INSIDE_ANOTHER.search(text[max(start - _NEAR, 0) : start]):
        return None
    with suppress(ValueError, RecursionError):
        found: dict[str, Any] = json.loads(text[start:])
        return found
    return None


def _start_of_last_braces(text: str) -> int | None:
    depth = 0
    for token in _BRACE_OR_STRING_BACKWARDS.finditer(text[::-1]) if text.endswith("}") else ():
        depth += {"}": 1, "{": -1}.get(token[0], 0)
        if depth == 0:
            return len(text) - token.end()
    return None


def has_unread_object(stdout: str) -> bool:
    """Say whether output has what looks like a result, though it does not end with a JSON object."""
    if last_object(stdout) is not None:
        return False
    text = _COLOUR.sub("", stdout).rstrip()
    return bool(_OPENS_A_LINE.search(text) or (text.endswith("}") and _FIELD.search(text[-_NEAR:])))
