"""Whether the spending cap stopped a folder's last run, which a later report must be able to say."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from swarmlens.models.budget import CapReached

_FILE_NAME = ".stopped-at-cap"


@contextmanager
def noting_cap(folder: Path, cap: float | None) -> Iterator[None]:
    """Note the cap if it stops the run in this block, and otherwise forget any earlier one."""
    note = folder / _FILE_NAME
    with suppress(OSError):  # The run itself says why a folder cannot be written.
        note.unlink(missing_ok=True)
    try:
        yield
    except CapReached:
        with suppress(OSError):
            note.write_text(str(cap), encoding="ascii")
        raise


def stopping_cap(folder: Path) -> float | None:
    """Return the cap that stopped the folder's last run, or None if no cap did."""
    with suppress(OSError, ValueError):
        return float((folder / _FILE_NAME).read_bytes())
    return None
