"""The code that a game is made of: its file, and the files beside and below it that it imports."""

import ast
from collections.abc import Callable, Iterator
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.kit.spelling import spell
from swarmlens.text import digest, quote, read_text

MAX_GAME_BYTES = 1_000_000
_REPORT_WORDS = ("definitions", "description")


def sources(path: Path) -> dict[Path, ast.Module]:
    """Parse each of a game's files, its own first."""
    found: dict[Path, ast.Module] = {}
    waiting = [path]
    for file in waiting:
        try:
            found[file] = tree = ast.parse(read_text(file, MAX_GAME_BYTES), str(file))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{quote(file)} is not valid Python: {error}") from None
        for module in _imported(tree, file, path.parent):
            others = (module.parent / f"{module.name}.py", module / "__init__.py")
            waiting += [other for other in others if other.is_file() and other not in waiting]
    return found


def _imported(tree: ast.Module, file: Path, folder: Path) -> Iterator[Path]:
    """Yield where each module that a file imports, and each package above it, would lie if it were the game's."""
    # A game in a package names its neighbours from above that package.
    packages = next(n for n, above in enumerate([folder, *folder.parents]) if not (above / "__init__.py").is_file())
    roots = [folder, *folder.parents[packages - 1 : packages]]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            starts, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            starts = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names if not name.startswith("swarmlens.")):
            yield from (start.joinpath(*parts[: n + 1]) for start in starts for n in range(len(parts)))


def version_of(path: Path, stated: int) -> int:
    """Hash a game's code without its comments or layout, so that edited rules are never pooled."""
    return _version(path, stated, spell)


def former_version_of(path: Path, stated: int) -> int | None:
    """Return the version that release 0.2.0 gave the same code on this Python, which could spell it otherwise."""
    try:
        return _version(path, stated, ast.unparse)
    except ValueError:  # Python 3.11 cannot spell every f-string.
        return None


def _version(path: Path, stated: int, spelling: Callable[[ast.Module], str]) -> int:
    trees = map(_without_report_words, sources(path).values())
    return int.from_bytes(digest([stated, *map(spelling, trees)])[:4]) % 10**9


def _without_report_words(tree: ast.Module) -> ast.Module:
    """Take out the options of `@game` that only a report reads, so that rewording them starts no new conditions."""
    for function in tree.body:
        for call in function.decorator_list if isinstance(function, ast.AsyncFunctionDef) else ():
            if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "game":
                call.keywords = [keyword for keyword in call.keywords if keyword.arg not in _REPORT_WORDS]
    return tree
