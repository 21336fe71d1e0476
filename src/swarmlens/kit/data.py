"""The data files that a user's game reads. Their hash is part of each condition, so edited data is never pooled.

They are the files that the game opens while it is imported, and those that its code spells out. A trial that opens
any other file, or during which one of them changes, is an error and is not stored.
"""

import glob
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from swarmlens.core.settings import FILES_HASH, Settings, Value
from swarmlens.errors import InputError
from swarmlens.kit.paths import SETTING, UNKNOWN, only_writes_sql, paths_read
from swarmlens.kit.sources import sources
from swarmlens.store.database import FILE_NAME
from swarmlens.text import digest, path_of, quote

S = TypeVar("S", bound=Settings)

_SYSTEM = ("/dev", "/proc", "/sys", "/etc", "/usr/share", "/usr/lib", sysconfig.get_path("stdlib"))
_LIBRARIES = ("site-packages", "dist-packages")
_CODE_AND_LOGS = (".py", ".pyc", ".ipynb", ".log", ".out", ".err")


class Opened(NamedTuple):
    """The files that some code has opened."""

    code: Collection[str]
    read: set[Path]
    databases: set[Path]
    written: set[Path]


_opened: ContextVar[Opened | None] = ContextVar("opened", default=None)


@contextmanager
def noting_opens(code: Iterable[Path]) -> Iterator[Opened]:
    """Note each file that these source files open, themselves or through a library."""
    _install_hook()
    opened = Opened(set(map(str, code)), set(), set(), set())
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)


@cache
def _install_hook() -> None:
    sys.addaudithook(_note_open)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect") or not (opened := _opened.get()):
        return
    if not isinstance(arguments[0], str | os.PathLike) or not _called_from(opened.code, sys._getframe(1)):
        return
    if event == "sqlite3.connect":
        opened.databases.add(Path(_without_scheme(str(arguments[0]))).absolute())
    elif arguments[2] & (os.O_WRONLY | os.O_CREAT):
        opened.written.add(Path(str(arguments[0])).absolute())
    else:
        opened.read.add(Path(str(arguments[0])).absolute())


def _called_from(code: Collection[str], frame: FrameType | None) -> bool:
    """Return whether the game asked for this, and not SwarmLens or a library that is being imported."""
    while frame:
        # Code that is sent to a worker loses its file's name, and keeps its module's.
        if frame.f_globals.get("__file__") in code:
            return True
        if str(frame.f_globals.get("__name__")).startswith(("swarmlens.", "importlib._bootstrap", "_frozen_importlib")):
            return False
        frame = frame.f_back
    return False


def _without_scheme(name: str) -> str:
    """Return the path in a database's address, such as file:items.db?mode=ro. Any other name is kept."""
    address = re.fullmatch(r"(?:file:(?://)?|sqlite:///?)([^?]*).*", name)
    return address[1] if address else name


class _Contents(NamedTuple):
    hash: str
    stamp: tuple[int, int]
    """The size and time of change, which save hashing the file after every trial."""


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_ctime_ns


def _contents(path: Path) -> _Contents:
    try:
        stamp = _stamp(path)
        with path.open("rb") as file:
            return _Contents(hashlib.file_digest(file, "sha256").hexdigest(), stamp)
    except OSError as error:
        raise InputError(f"cannot read {quote(path)}: {error.strerror}") from None


class GameData:
    """The data of one game, as it was when the game was loaded."""

    def __init__(self, file: Path, settings: Collection[str]) -> None:
        code = sources(file.absolute())
        self._folder, self._code, self._logs_sql = file.absolute().parent, list(code), only_writes_sql(code)
        self._patterns = sorted(paths_read(code, settings))
        self._imported: set[Path] = set()
        self._written: set[Path] = set()
        self._found: dict[tuple[str, ...], dict[Path, _Contents]] = {}
        self._hashed: dict[Path, _Contents] = {}

    def add_imported(self, opened: Opened) -> None:
        self._imported |= self._data_among(opened)

    def hash(self, settings: Settings) -> str | None:
        """Return the hash of what the game reads under these settings, or None if it reads nothing."""
        files = self._files(settings)
        self._check_unchanged(files)
        return digest([(path.name, contents.hash) for path, contents in files.items()]).hex()[:16] if files else None

    @contextmanager
    def watching(self, settings: Settings) -> Iterator[None]:
        """Check that a trial reads no other data than that which its condition stands for."""
        files = self._files(settings)
        with noting_opens(self._code) as opened:
            yield
        self._written |= {path.resolve() for path in opened.written}
        self._check_unchanged(files)
        for path in sorted(self._data_among(opened) - files.keys() - self._written):
            # A worker on another machine can have the same file at another path.
            if _contents(path).hash not in {contents.hash for contents in files.values()}:
                raise InputError(
                    f"the game reads {quote(path)} by a path that cannot be told from its code, so edits to it would "
                    "go unnoticed; write out its name or its folder's, or read it at the top of the game's file"
                )

    def _check_unchanged(self, files: dict[Path, _Contents]) -> None:
        # A worker on another machine may lack a file that was read at import, and needs none.
        for path, known in files.items():
            if path not in self._written and path.is_file() and _stamp(path) != known.stamp:
                if (now := _contents(path)).hash != known.hash:
                    raise InputError(
                        f"{quote(path)} has changed since the game was loaded; run again, in a new Python if the "
                        "game is in a package, and the new data will get rows of its own"
                    )
                files[path] = now

    def _files(self, settings: Settings) -> dict[Path, _Contents]:
        def value(setting: re.Match[str]) -> str:
            return str(getattr(settings, setting[1]))

        patterns = tuple(re.sub(rf"{SETTING}(\w+){SETTING}", value, pattern) for pattern in self._patterns)
        if patterns not in self._found:
            paths = {path.resolve() for pattern in patterns for path in self._matches(pattern)} | self._imported
            # SQLite keeps the latest changes beside the database while anyone has it open.
            logs = (path.with_name(f"{path.name}-wal") for path in paths)
            paths |= {log for log in logs if log.is_file() and log.stat().st_size}
            paths -= {file.resolve() for file in self._code}
            self._hashed |= {path: _contents(path) for path in paths - self._hashed.keys()}
            self._found[patterns] = {path: self._hashed[path] for path in sorted(paths)}
        return self._found[patterns]

    def _matches(self, pattern: str) -> Iterator[Path]:
        """Yield the files that a pattern names, and those in the folders that it names."""
        if not re.search(r"\w", pattern) or re.search(r"[\0\n]", pattern):
            return
        homes, pattern = (self._folder, Path.cwd()), str(path_of(_without_scheme(pattern)))
        first, *rest = Path(pattern).parts or ("",)
        # A folder that is found only during play is most likely the game's own, or the working one.
        spellings = [str(home.joinpath(*rest)) for home in homes] if first == UNKNOWN else [pattern]
        any_name = Path(pattern).name in (UNKNOWN, "*")
        for spelling in spellings:
            wild = re.sub(f"{UNKNOWN}+", "*", spelling)
            # Brackets can be a set of characters, or part of a name.
            for name in {*_glob(wild), *_glob(wild.replace("[", "[[]"))}:
                path = Path(name).resolve()
                if path.is_file():
                    if not self._is_output(path) and not (any_name and path.suffix in _CODE_AND_LOGS):
                        yield path
                # The game's own folder, and any above it, hold much else.
                elif not any(home.resolve().is_relative_to(path.parent if any_name else path) for home in homes):
                    yield from _files_below(path)

    def _data_among(self, opened: Opened) -> set[Path]:
        """Leave out what libraries read for themselves: their own files, the system's, and caches."""
        paths = map(Path.resolve, opened.read if self._logs_sql else opened.read | opened.databases)
        files = (path for path in paths if path.is_file() and path.suffix != ".py")
        return {
            file
            for file in files
            if not any(map(file.is_relative_to, _SYSTEM))
            and not any(part.name.startswith(".") or part.name in _LIBRARIES for part in self._steps_to(file))
        }

    def _steps_to(self, file: Path) -> list[Path]:
        """Return a file and the folders above it, but for those that the game lies in too."""
        folder = self._folder.resolve()
        return [step for step in (file, *file.parents) if not folder.is_relative_to(step)]

    def _is_output(self, file: Path) -> bool:
        """Return whether a file belongs to a study folder, which every run changes."""
        return file.name.startswith(FILE_NAME) or any((step / FILE_NAME).exists() for step in self._steps_to(file)[1:])


def _glob(pattern: str) -> list[str]:
    return glob.glob(pattern, recursive=True)  # noqa: PTH207 (pathlib's takes no absolute pattern)


def _files_below(folder: Path) -> Iterator[Path]:
    for above, folders, names in os.walk(folder):
        if FILE_NAME in names or "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(above, name) for name in names if not name.startswith(".") and not name.endswith(_CODE_AND_LOGS))
        yield from (file for file in files if file.is_file())


class _WithData(Settings):
    __data__: ClassVar[GameData]

    def columns(self) -> dict[str, Value]:
        columns = super().columns()
        if hashed := self.__data__.hash(self):
            columns[FILES_HASH] = hashed
        return columns


def with_data(settings: type[S], file: Path) -> type[S]:
    """Return settings whose columns, and so whose conditions, hold the hash of the game's data."""
    members = {"__data__": GameData(file, settings.model_fields), "__module__": settings.__module__}
    bases = (_WithData,) if settings is Settings else (settings, _WithData)  # A game may have no settings of its own.
    return cast(type[S], type(settings.__name__, bases, members))


def data_of(settings: Settings | type[Settings]) -> GameData:
    return cast(_WithData, settings).__data__
