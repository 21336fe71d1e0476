"""From the setting `defence` to defences. A file is run only if the user has named it, and never from a folder."""

import ast
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from swarmlens.core.settings import Source
from swarmlens.defences.defence import NEEDS, Defence
from swarmlens.defences.standard import STANDARD
from swarmlens.errors import InputError, SwarmLensError, first_of
from swarmlens.text import brief, digest, path_of, pick, quote, read_text

NONE = "none"
MAX_DEFENCE_BYTES = 1_000_000


class NamedByUser(Source):
    """A defence whose files were read from the user's own disk. Those that a folder holds are a plain `Source`."""


_named: dict[str, NamedByUser] = {}
"""By hash: the files that the user has named in this process."""


def read_defence(typed: str, root: Path) -> Source:
    """Read names and paths with + between them. Built-in names are put in one order, so each set has one spelling."""
    parts = [typed] if (root / path_of(typed)).is_file() else [part.strip() for part in typed.split("+")]
    paths = list(dict.fromkeys(part for part in parts if _is_file(part)))
    names = {pick("defence", part, [NONE, *STANDARD]) for part in parts if not _is_file(part)}
    # A whole path would name the user's home in every table. The hash tells files apart.
    shown = [path_of(path).name if path_of(path).is_absolute() else path for path in paths]
    spelled = "+".join([*(name for name in STANDARD if name in names), *shown]) or NONE
    files = {path_of(path).name: _read_code(root / path_of(path)) for path in paths}
    if len(files) < len(paths):
        raise InputError(f"two files of defence={typed} have the same name")
    if not files:
        return Source(spelled)
    source = NamedByUser(spelled, files)
    defences_of(source)  # A mistake in a file is found now, before any call.
    _named[source.hash] = source
    return source


def name_stored_defence(typed: str, stored: Collection[object]) -> None:
    """Allow a folder's defence to be played again, from the user's own file. `stored` are the folder's hashes."""
    if read_defence(typed, Path()).hash not in stored:
        raise InputError(f"{quote(typed)} is not the defence that was played; any edit of the file makes it another")


def _is_file(part: str) -> bool:
    return part.lower().endswith(".py")


def _read_code(path: Path) -> bytes:
    text = read_text(path, MAX_DEFENCE_BYTES)
    try:
        tree = ast.parse(text, path.name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{quote(path)} is not valid Python: {error}") from None
    for module in _imported(tree):
        if (path.parent / f"{module}.py").is_file() or (path.parent / module / "__init__.py").is_file():
            raise InputError(f"{quote(path)} imports {module}, whose edits would go unnoticed; a defence is one file")
    return text.encode()


def _imported(tree: ast.Module) -> set[str]:
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names} - {"swarmlens", ""}


def with_named_code(source: Source) -> Source:
    """Return a stored defence with the user's own copy of its files, if the user has named the very same ones."""
    own = _named.get(source.hash)
    return source if own is None else NamedByUser(source.name, own.files)


def lacks_code(source: Source) -> bool:
    return bool(source.files) and not isinstance(source, NamedByUser)


def standard_names(source: Source) -> list[str]:
    return [part for part in source.name.split("+") if part in STANDARD]


def defences_of(source: Source) -> dict[str, Defence]:
    """Return the defences by name, in the order in which they act."""
    if lacks_code(source):
        raise InputError(
            f"playing this again needs the code of defence={source.name}, as it was when the trial was played; "
            "add --defence FILE (in Python, defence=)"
        )
    defences = {name: STANDARD[name] for name in standard_names(source)}
    return defences | {name: _load(name, code) for name, code in sorted(source.files.items())}


@lru_cache(maxsize=64)
def _load(file_name: str, code: bytes) -> Defence:
    module = ModuleType(f"swarmlens_defence_{digest(code.hex()).hex()[:12]}")
    sys.modules[module.__name__] = module
    with located(file_name):
        exec(compile(code.decode(), file_name, "exec"), vars(module))
        classes = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Defence)]
        own = {found for found in classes if found.__module__ == module.__name__}
        if len(own) != 1:
            raise InputError(f"{file_name} must define one subclass of swarmlens.kit.Defence, and defines {len(own)}")
        defence = own.pop()()
    if isinstance(defence.needs, str) or not set(defence.needs) <= set(NEEDS):
        raise InputError(f"in {file_name}, needs must be a tuple of some of {', '.join(map(repr, NEEDS))}")
    methods = ("instruct", "review", "screen")
    if all(getattr(type(defence), name) is getattr(Defence, name) for name in methods):
        raise InputError(f"the defence in {file_name} would do nothing; give it a method: {', '.join(methods)}")
    return defence


@contextmanager
def located(file_name: str) -> Iterator[None]:
    """Raise an error in a defence's file as bad input, with its line."""
    try:
        yield
    except Exception as raised:
        error = first_of(raised)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file_name]
        if isinstance(error, SwarmLensError) or not lines:
            raise
        raise InputError(f"{file_name}, line {lines[-1]}: {type(error).__name__}: {brief(error)}") from error
