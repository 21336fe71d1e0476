"""The code that a game is made of: its file, and the files beside it that it imports."""

import ast
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.text import digest, quote, read_text

MAX_GAME_BYTES = 1_000_000


def sources(path: Path) -> dict[str, ast.Module]:
    """By module name, with the game's own file first."""
    found: dict[str, ast.Module] = {}
    waiting = [path]
    for file in waiting:
        try:
            found[file.stem] = tree = ast.parse(read_text(file, MAX_GAME_BYTES), str(file))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{quote(file)} is not valid Python: {error}") from None
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)):
            names = [*(alias.name for alias in node.names), getattr(node, "module", None) or ""]
            beside = (path.with_name(f"{name.rpartition('.')[2]}.py") for name in names)
            waiting += [other for other in dict.fromkeys(beside) if other.is_file() and other not in waiting]
    return found


def version_of(path: Path, stated: int) -> int:
    """Changes with the code, and not with its comments or layout, so that edited rules are never pooled."""
    return int.from_bytes(digest([stated, *map(ast.unparse, sources(path).values())])[:4]) % 10**9
