"""The copy of a study from which an archive is made."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from swarmlens.errors import InputError
from swarmlens.runner.privacy import Hidden, hide, hide_keys
from swarmlens.store.database import FILE_NAME, Database, as_damage, bring_up_to_date, reading
from swarmlens.text import quote

_PREFIX, _IN_USE = ".swarmlens-", ".exporting"


@contextmanager
def snapshot(folder: Path, beside: Path, verbatim: bool) -> Iterator[tuple[Path, Hidden]]:
    """Copy a study as it stands at one moment into a temporary folder. Yield that, and what the copy hides.

    Private names are hidden before the copy has a name on the disk, so a kill cannot leave them behind.
    """
    _remove_abandoned(beside)
    with ExitStack() as stack:
        # With no name, a database lies in a file that the system removes however the process ends.
        with closing(sqlite3.connect("")) as unnamed:
            try:
                with reading(folder) as database:
                    database.sql.backup(unnamed)
                    # Still inside `reading`, which tells whether a failure comes from a damaged original.
                    bring_up_to_date(unnamed, folder / FILE_NAME)
                    copy = Database(unnamed, folder, writable=True)
                    hidden = hide_keys(copy) if verbatim else hide(copy, folder)
                scratch = Path(stack.enter_context(TemporaryDirectory(prefix=_PREFIX, dir=beside)))
                stack.enter_context(FileLock(scratch / _IN_USE))
                # A plain copy would carry the old text in its free space.
                unnamed.execute("VACUUM INTO ?", (str(scratch.absolute() / FILE_NAME),))
            except sqlite3.DatabaseError as error:
                failed = InputError(f"cannot copy the study in {quote(folder)}: {error}")
                raise as_damage(folder / FILE_NAME, error) or failed from None
        yield scratch, hidden


def _remove_abandoned(beside: Path) -> None:
    """Remove what killed exports have left. A running one takes its lock before it writes its journal."""
    for journal in beside.glob(f"{_PREFIX}{'[a-z0-9_]' * 8}/{FILE_NAME}"):
        with suppress(OSError), FileLock(journal.with_name(_IN_USE), timeout=0):  # A lock's time-out is an OSError.
            shutil.rmtree(journal.parent)
