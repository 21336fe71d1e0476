"""One spelling of a program, without its comments or layout, that is the same on every Python.

Stored versions of games are hashes of it, so it never changes. It is what `ast.unparse` writes on Python 3.11. Later
Pythons choose other quotes for f-strings and know more characters, so those two things are spelled here.
"""

import ast
import copy
import re
import unicodedata
from collections.abc import Sequence

_QUOTES = ("'", '"', '"""', "'''")
_ESCAPE = re.compile(r"\\\\|\\u[0-9a-f]{4}|\\U[0-9a-f]{8}")


def spell(tree: ast.Module) -> str:
    """Return a program's source in the one spelling."""
    return _ESCAPE.sub(_unescape_unknown, ast.unparse(_Strings(nested=False).visit(copy.deepcopy(tree))))


def _unescape_unknown(escape: re.Match[str]) -> str:
    """Write a character that is newer than this Python, such as a recent emoji, as a newer Python would."""
    if escape[0] == "\\\\":
        return escape[0]
    character = chr(int(escape[0][2:], 16))
    return character if unicodedata.category(character) == "Cn" else escape[0]


class _Strings(ast.NodeTransformer):
    """Replaces each f-string, and each string inside one, by a name that holds its finished text."""

    def __init__(self, nested: bool) -> None:
        self._nested = nested

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if self._nested and isinstance(node.value, str):
            return ast.Name(_quoted([(node.value, False)]))
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = [(_part(value), isinstance(value, ast.Constant)) for value in node.values]
        if self._nested:
            parts = [("".join(text for text, _ in parts), False)]
        return ast.Name("f" + _quoted(parts))


def _part(node: ast.expr) -> str:
    """Spell a stretch of an f-string: plain text, a field in braces, or a field's format."""
    if isinstance(node, ast.Constant):
        return str(node.value).replace("{", "{{").replace("}", "}}")
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_part, node.values))
    assert isinstance(node, ast.FormattedValue)
    value = ast.unparse(_Strings(nested=True).visit(node.value))
    if isinstance(node.value, ast.IfExp | ast.Lambda):
        value = f"({value})"
    if value.startswith("{"):
        value = f" {value}"
    if node.conversion != -1:
        value += f"!{chr(node.conversion)}"
    if node.format_spec:
        value += f":{_part(node.format_spec)}"
    return f"{{{value}}}"


def _quoted(parts: Sequence[tuple[str, bool]]) -> str:
    """Join texts inside the first kind of quote that none of them holds. Each says if its line breaks are escaped."""
    quotes, whole = list(_QUOTES), ""
    for text, escapes_breaks in parts:
        kept = "" if escapes_breaks else "\n\t"
        escaped = "".join(letter if letter in kept else _escaped(letter) for letter in text)
        free = [quote for quote in quotes if quote not in escaped and (len(quote) == 3 or "\n" not in escaped)]
        if not free:
            mark, escaped = repr(text)[0], repr(text)[1:-1]
            free = [next((quote for quote in quotes if mark in quote), mark)]
        elif escaped:
            # A text must not run into its closing quote.
            free.sort(key=lambda quote: quote[0] == escaped[-1])
            if free[0][0] == escaped[-1]:
                escaped = f"{escaped[:-1]}\\{escaped[-1]}"
        quotes, whole = free, whole + escaped
    return f"{quotes[0]}{whole}{quotes[0]}"


def _escaped(letter: str) -> str:
    return letter if letter.isprintable() and letter != "\\" else letter.encode("unicode_escape").decode()
