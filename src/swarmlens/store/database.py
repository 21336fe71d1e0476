"""The SQLite file of a study folder: its format, its readers and its one writer."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from swarmlens.errors import InputError, Stopped, first_of
from swarmlens.store.schema import APPLICATION_ID, FORMAT, SCHEMA, tables_added_after
from swarmlens.text import brief, quote, with_cure

T = TypeVar("T")

FILE_NAME = "swarmlens.db"


class Damaged(sqlite3.DatabaseError, InputError):
    """A stored value is missing or cannot be read. SQLite itself checks only the structure around the values."""


def stored_json(text: str | bytes) -> Any:
    """Parse JSON that was read from the file."""
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        raise Damaged(f"a value in {FILE_NAME} is not JSON") from None


def blob_name(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


class _Writer(sqlite3.Connection):
    """A connection that writes nothing more after a failure.

    SQLite may undo the whole transaction when a write fails, and later rows would refer to those that were undone.
    """

    failure: sqlite3.DatabaseError | None = None

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        return self._guarded(super().execute, statement, values)

    def executemany(self, statement: str, rows: Iterable[Any], /) -> sqlite3.Cursor:
        return self._guarded(super().executemany, statement, rows)

    def commit(self) -> None:
        self._guarded(super().commit)

    def _guarded(self, method: Callable[..., T], *arguments: object) -> T:
        try:
            return method(*arguments)
        except sqlite3.DatabaseError as error:
            if self.failure is None:
                self.failure = error
                self.rollback()
                super().execute("PRAGMA query_only = ON")
            raise


class Database:
    def __init__(self, connection: sqlite3.Connection, folder: Path, writable: bool, format: int = FORMAT) -> None:
        self.sql = connection
        self.folder = folder
        self.writable = writable
        self.format = format
        """The format of the file. The tables that an older one lacks read as empty."""
        self.lost_replies = 0
        """Replies that arrived and could be saved nowhere."""
        self._stored: set[str] = set()

    def put(self, data: bytes, name: str | None = None) -> str:
        """Store bytes once, under their hash or the given one, and return that name."""
        name = name or blob_name(data)
        if name not in self._stored:
            self.sql.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (name, data))
            self._stored.add(name)
        return name

    def get(self, name: str) -> bytes:
        row = self.sql.execute("SELECT data FROM blobs WHERE hash = ?", (name,)).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise Damaged(f"the stored file {name} is missing")
        # A picture is named by its pixels, and not by its bytes.
        if not (row[0].startswith(b"\x89PNG") or blob_name(row[0]) == name):
            raise Damaged(f"the stored file {name} does not have that hash")
        return row[0]


MASK = ContextVar[Callable[[Database], None]]("mask", default=lambda database: None)
"""Prepares each view that `reading` opens. It may put temporary tables and views in front of the stored ones."""


@contextmanager
def reading(folder: Path) -> Iterator[Database]:
    """Open one consistent view of a study, even while it is being written."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(
            f"{quote(folder)} is not a study folder: it has no {FILE_NAME}; give the folder that a run or an import "
            "wrote, which by default is runs/STUDY"
        )
    try:
        # Not `mode=ro`: a reader must be able to finish the recovery that a killed writer left undone.
        with closing(sqlite3.connect(path, timeout=30)) as connection, _diagnosing(connection):
            connection.executescript("PRAGMA cache_size = -20000; BEGIN")  # In kB. Keys are looked up at random.
            database = Database(connection, folder, writable=False, format=_format_of(connection, path))
            for name, columns in tables_added_after(database.format).items():
                connection.execute(f"CREATE TEMP TABLE {name} {columns}")
            MASK.get()(database)
            yield database
    except sqlite3.DatabaseError as error:
        raise as_damage(path, error) or InputError(f"cannot read {quote(path)}: {error}") from None


@contextmanager
def previewing(folder: Path) -> Iterator[Database]:
    """Open a study as `reading` does. One that does not exist yet reads as empty, and is not created."""
    if (folder / FILE_NAME).is_file() and (folder / FILE_NAME).stat().st_size:
        with reading(folder) as database:
            yield database
    else:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(SCHEMA)
            yield Database(connection, folder, writable=False)


@contextmanager
def writing(folder: Path) -> Iterator[Database]:
    """Create or open a study as its only writer. What was written is committed however the block ends."""
    path = folder / FILE_NAME
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(folder))
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=30, factory=_Writer)))
            with _diagnosing(connection):
                bring_up_to_date(connection, path)
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.DatabaseError) as error:
            cause = with_cure(error) if isinstance(error, OSError) else error
            raise as_damage(path, error) or InputError(f"cannot write a study to {quote(folder)}: {cause}") from None
        database = Database(connection, folder, writable=True)
        try:
            with _diagnosing(connection):
                try:
                    yield database
                finally:
                    connection.commit()
        except sqlite3.DatabaseError as error:
            raise _why_writing_failed(database, connection.failure or error) from None
        except BaseException:
            if database.lost_replies and connection.failure:  # No other reason to stop may hide that.
                raise _why_writing_failed(database, connection.failure) from None
            raise
        finally:
            # One plain file can be copied, and read from a read-only disk. An open reader prevents it, harmlessly.
            with suppress(sqlite3.DatabaseError):
                connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The operating system drops it when its process dies, so a kill leaves none behind."""
    path = folder / ".lock"
    try:
        held = FileLock(path).acquire(timeout=0)
    except Timeout:
        message = f"another run is writing to {quote(folder)}; wait for it, or use another --out"
        # Where a file system has no locks, the file names its holder. Only that host can see whether it has died.
        if len(holder := path.read_text(errors="replace").split()) >= 2:
            message += f". If process {brief(holder[0])} on {brief(holder[1])} has ended, delete {quote(path)}"
        raise InputError(message) from None
    with held:
        yield


def bring_up_to_date(connection: sqlite3.Connection, path: Path) -> None:
    """Create the tables that the file lacks. No format has changed a table of an earlier one."""
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        connection.executescript(SCHEMA)
    if missing := tables_added_after(_format_of(connection, path)):
        tables = "".join(f"CREATE TABLE {name} {columns};" for name, columns in missing.items())
        connection.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT}; COMMIT")


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{quote(path)} is not a SwarmLens store")
    if not 1 <= (found := connection.execute("PRAGMA user_version").fetchone()[0]) <= FORMAT:
        raise InputError(f"{quote(path)} has format {found} and this SwarmLens reads {FORMAT}; upgrade SwarmLens")
    return int(found)


@contextmanager
def _diagnosing(connection: sqlite3.Connection) -> Iterator[None]:
    """Blame an unexpected error on the file if SQLite finds it damaged. Checking first would read the whole file."""
    try:
        yield
    except (InputError, Stopped, sqlite3.DatabaseError):
        raise
    except Exception as error:
        if isinstance(first := first_of(error), sqlite3.DatabaseError):
            raise first from None
        try:
            (verdict,) = connection.execute("PRAGMA main.integrity_check(1)").fetchone()
        except UnicodeDecodeError:  # SQLite's complaint quotes the damaged bytes.
            verdict = "its list of tables cannot be read"
        if verdict != "ok":
            raise Damaged(verdict.splitlines()[-1]) from None
        raise


def _code_of(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", None) or ""


def as_damage(path: Path, error: Exception) -> InputError | None:
    """Return the error to show if the file's contents are at fault, and not its disk."""
    # Text that is not UTF-8 is Python's own complaint, so it has no code.
    undecodable = isinstance(error, sqlite3.OperationalError) and not _code_of(error)
    unreadable = undecodable or isinstance(error, Damaged) or "malformed JSON" in str(error)
    if not (unreadable or _code_of(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))):
        return None
    return InputError(
        f"{quote(path)} is damaged ({brief(error)}); copy the whole folder again from its source or a backup, or "
        "import an archive of it into a new folder"
    )


def _why_writing_failed(database: Database, error: sqlite3.DatabaseError) -> InputError | Stopped:
    path = database.folder / FILE_NAME
    if damage := as_damage(path, error):
        return damage
    message = f"cannot write to {quote(path)}: {error}"
    if _code_of(error).startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        message += "; free some space on its disk"
    if database.lost_replies:
        message += f". {database.lost_replies:,} replies could not be saved, and will be asked for again"
    stop = Stopped(message)
    stop.saved_every_reply = not database.lost_replies
    return stop
