"""Writing a file so that a full disk or a kill never leaves half of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block ends well.

    The draft has a fixed name, so the next attempt overwrites one that a kill left behind.
    """
    target = path.resolve()  # A link stays a link.
    draft = target.with_name(f".{target.name}.part")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    """Write a file, or leave what was there."""
    with replacing(path) as draft:
        draft.write_bytes(data)
