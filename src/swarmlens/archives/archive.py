"""The zip file: its manifest, and the limits on one that comes from someone else."""

import hashlib
import json
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from posixpath import commonpath
from tempfile import TemporaryDirectory
from typing import Any, Literal
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from pydantic import BaseModel, ValidationError

from swarmlens.errors import InputError
from swarmlens.native import seldom_collecting
from swarmlens.text import quote

MANIFEST = "manifest.json"
MAX_MEMBERS = 1_000_000
MAX_JSON_BYTES = 1_000_000_000
MAX_BYTES = 50_000_000_000
_FREE_BYTES, _MAX_RATIO = 100_000_000, 250
_CHUNK = 1 << 20
# Nothing is ever unpacked by its name, but whoever receives the archive next may do so.
_UNSAFE_NAME = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)|[\x00-\x1f]")
# Folders, and what macOS and Windows leave in them.
_LITTER = re.compile(r"/$|(^|/)(__MACOSX/|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$)")


class Manifest(BaseModel):
    format: Literal[1] = 1
    game: str
    files: dict[str, str]
    """The SHA-256 of every other member."""


def chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, _CHUNK), b"")


def pack(path: Path, game: str, members: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    """Write members, each a name and its contents in pieces. Nothing is written that `unpacking` would refuse.

    Members have no date, so one study always gives one archive.
    """
    manifest = Manifest(game=game, files={})
    # A higher level takes three times as long, to save a fifth of the size.
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive, seldom_collecting(200_000):
        for name, pieces in members:
            found = hashlib.sha256()
            with archive.open(name, "w", force_zip64=True) as member:
                for piece in pieces:
                    found.update(piece)
                    member.write(piece)
            manifest.files[name] = found.hexdigest()
        with archive.open(MANIFEST, "w") as member:
            member.write(manifest.model_dump_json(indent=1).encode())
        for entry in archive.infolist():
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
    if fault := _fault(archive.infolist(), path.stat().st_size):
        raise InputError(f"the study cannot be exported, since its archive would have {fault}; copy the folder instead")


def _name(entry: ZipInfo) -> str:
    """Some programs of Windows write its own separator."""
    return entry.filename.replace("\\", "/")


class Archive:
    """An export, which may have been unzipped and zipped again, in a folder of its own."""

    def __init__(self, zipped: ZipFile) -> None:
        self._zipped = zipped
        kept = {name: entry for entry in zipped.infolist() if not _LITTER.search(name := _name(entry))}
        top = f"{commonpath(list(kept))}/" if kept else ""
        self.members = {name.removeprefix(top): entry for name, entry in kept.items()}
        if MANIFEST not in self.members:
            raise InputError(f"it has no {MANIFEST} beside its other files; `swarmlens export` writes an archive")
        try:
            self.manifest = Manifest.model_validate_json(self._read(MANIFEST))
        except ValidationError:
            raise InputError(f"its {MANIFEST} is damaged, or is from a newer SwarmLens") from None

    def chunks(self, name: str) -> Iterator[bytes]:
        if name not in self.members:
            raise InputError(f"it has no {name}")
        try:
            with self._zipped.open(self.members[name]) as member:
                yield from iter(partial(member.read, _CHUNK), b"")
        except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
            raise InputError(f"its member {quote(name)} is damaged") from None

    @contextmanager
    def as_exported(self) -> Iterator[Path]:
        """A zip file with each member under the name that it was exported with, and nothing else."""
        if list(self.members) == self._zipped.namelist():
            yield Path(str(self._zipped.filename))
            return
        with TemporaryDirectory() as scratch:
            with ZipFile(path := Path(scratch, "zip"), "w", ZIP_DEFLATED, compresslevel=1) as plain:
                for name in self.members:
                    with plain.open(name, "w", force_zip64=True) as member:
                        member.writelines(self.chunks(name))
            yield path

    def _read(self, name: str) -> bytes:
        return b"".join(self.chunks(name))

    def json(self, name: str) -> Any:
        try:
            return json.loads(self._read(name))
        except (ValueError, RecursionError):
            raise InputError(f"its {name} is not JSON") from None

    def altered(self) -> Iterator[str]:
        """How the members differ from the manifest."""
        listed = dict(self.manifest.files)
        for name in (name for name in self.members if name != MANIFEST):
            found = hashlib.sha256()
            for piece in self.chunks(name):
                found.update(piece)
            if (expected := listed.pop(name, None)) != found.hexdigest():
                yield f"{quote(name)} {'is not in' if expected is None else 'does not have its hash in'} the manifest"
        yield from (f"{quote(name)} is in the manifest and not in the archive" for name in listed)


@contextmanager
def unpacking(path: Path) -> Iterator[Archive]:
    """Open an archive. Its limits are judged from the zip's directory, before anything is unpacked."""
    if path.is_dir():
        cure = "zip it again" if (path / MANIFEST).is_file() else "`swarmlens export` writes one from a study"
        raise InputError(f"{quote(path)} is a folder, not a zip file; {cure}")
    try:
        zipped = ZipFile(path)
    except OSError as error:
        raise InputError(f"cannot read {quote(path)}: {error.strerror}") from None
    except (BadZipFile, NotImplementedError, ValueError):
        raise InputError(f"{quote(path)} is not a whole zip file; `swarmlens export` writes one") from None
    with zipped:
        try:
            if fault := _fault(zipped.infolist(), path.stat().st_size):
                raise InputError(f"it has {fault}")
            yield Archive(zipped)
        except InputError as error:
            raise InputError(f"cannot use {quote(path)}: {error}") from None


def _fault(entries: list[ZipInfo], size: int) -> str | None:
    if len(entries) > MAX_MEMBERS:
        return f"more than {MAX_MEMBERS:,} members"
    if sum(entry.file_size for entry in entries) > (limit := min(MAX_BYTES, _FREE_BYTES + _MAX_RATIO * size)):
        return f"more than {limit:,} bytes when unpacked, the limit for a zip of its size"
    seen = set()
    for entry in entries:
        name = _name(entry)
        if _UNSAFE_NAME.search(entry.orig_filename) or stat.S_ISLNK(entry.external_attr >> 16):
            return f"a link or an unsafe path, {quote(name)}"
        if name in seen:
            return f"two members named {quote(name)}"
        # Python unpacks other methods with no bound on memory.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or entry.flag_bits & 1:
            return f"a member that is encrypted or packed by a method other than deflate, {quote(name)}"
        if (name.endswith(".json") or name == "trials.csv") and entry.file_size > MAX_JSON_BYTES:
            return f"more than {MAX_JSON_BYTES:,} bytes in {quote(name)}"
        seen.add(name)
    return None
