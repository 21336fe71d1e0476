"""The files of a program. They tell one version of it from another, and each run gets a fresh copy of them."""

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.store.database import FILE_NAME
from swarmlens.text import digest, quote

MAX_FILES, MAX_BYTES = 20_000, 500_000_000
_LEFT_OUT = {".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store"}

Manifest = dict[str, str]
"""The hash of each file's contents, by the hash of its name. A published study thus names no file."""


class Workspace:
    """The current folder, less study folders, environments and what git ignores."""

    def __init__(self, command: Sequence[str], study: Path) -> None:
        self._root, self._study = Path.cwd(), study.resolve()
        self._ignored = _ignored_by_git()
        self._folders: list[Path] = []
        self._links: list[Path] = []
        """Environments, and links to folders. A copy points to them, and they are no part of a version."""
        self._files = list(_within_limits(self._walk(Path())))
        copied = set(self._files)
        self._outside = {word for word in command if _is_file(word) and Path(word) not in copied}
        """The words of the command that name a file which is not copied."""
        # An interpreter is part of the environment, but a script that lies elsewhere is part of the program.
        hashed = [word for word in self._outside if word != command[0] or _is_script(word)]
        self._hashes = {path: _hash_file(path) for path in (*self._files, *_within_limits(map(Path, hashed)))}

    def _walk(self, folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path.name in _LEFT_OUT:
                continue
            if path.is_dir() and _is_environment(path):
                self._links.append(path)
            elif path in self._ignored:
                continue
            elif path.is_file():
                if not _is_our_output(path):
                    yield path
            elif not path.is_dir() or path.resolve() == self._study or (path / FILE_NAME).exists():
                continue
            elif path.is_symlink():
                self._links.append(path)
            else:
                self._folders.append(path)
                yield from self._walk(path)

    def manifest(self, left_out: Collection[Path]) -> bytes:
        kept = {_hash_name(path): contents for path, contents in self._hashes.items() if path not in left_out}
        return json.dumps(kept).encode()

    def in_none_of(self, versions: Sequence[Manifest]) -> list[Path]:
        """Return the files that no recorded version had."""
        known = {name for manifest in versions for name in manifest}
        return [path for path in self._files if _hash_name(path) not in known]

    def change_since(self, manifest: Manifest) -> str | None:
        """Say how the files differ from a recorded version, if they do. Files that are newer than it do not count."""
        now = {_hash_name(path): path for path in self._hashes}
        for name, contents in manifest.items():
            if name in now and self._hashes[now[name]] != contents:
                return f"{quote(now[name])} has changed"
        if missing := manifest.keys() - now.keys():
            return f"this folder lacks {len(missing):,} of its {len(manifest):,} files"
        return None

    def copy(self, manifest: Manifest, target: Path) -> None:
        """Fill an empty folder with the files of one version."""
        for folder in self._folders:
            (target / folder).mkdir()
        for link in self._links:
            (target / link).symlink_to(self._root / link)
        for path in self._files:
            if (contents := manifest.get(_hash_name(path))) is None:
                continue
            shutil.copy2(self._root / path, target / path)
            if _hash_file(target / path) != contents:
                raise InputError(f"{quote(path)} changed while the program was being run; start the command again")

    def locate(self, word: str) -> str:
        """Return a word of the command as it must be spelled inside a copy."""
        return str(self._root / word) if word in self._outside else word


def _ignored_by_git() -> set[Path]:
    if not shutil.which("git"):
        return set()
    command = ["git", "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]
    listed = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False).stdout
    return {Path(os.fsdecode(name)) for name in listed.split(b"\0") if name}


def _within_limits(files: Iterator[Path]) -> Iterator[Path]:
    size = 0
    for number, path in enumerate(files, start=1):
        size += path.stat().st_size
        if number > MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"each run gets a copy of this folder, which may hold {MAX_FILES:,} files and {MAX_BYTES // 10**6} MB, "
                f"and {quote(path)} is past that; start from a folder that holds only the program, or have git "
                "ignore the rest"
            )
        yield path


def _is_environment(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_our_output(path: Path) -> bool:
    """Say whether this process prints into a file, as with `> results.txt`, which would make each run a new version."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False


def _is_file(word: str) -> bool:
    return os.path.isfile(word)  # noqa: PTH113 (pathlib's raises for a word too long to be a path)


def _is_script(word: str) -> bool:
    with Path(word).open("rb") as file:
        return file.read(2) == b"#!"


def _hash_name(path: Path) -> str:
    return digest(path.as_posix()).hex()[:16]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
