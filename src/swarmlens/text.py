"""Matching, quoting and hashing the text that users and models write."""

import base64
import difflib
import errno
import hashlib
import json
import math
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from swarmlens.errors import InputError

# Accents, invisible formatting, spaces, hyphens and underscores.
_IGNORED = {"Mn", "Cf", "Zs", "Cc", "Pd", "Pc"}
_LISTED_CHOICES = 10
_CURES = {
    errno.ENOENT: "check the path",
    errno.EEXIST: "a file stands where a folder is needed, so choose another name",
    errno.ENOTDIR: "a part of the path is a file, so choose another path",
    errno.EISDIR: "name a file, and not a folder",
    errno.EACCES: "change its permissions, or choose another place",
    errno.EROFS: "choose a place that can be written to",
    errno.ENOSPC: "free some space, and try again",
}
to_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def fold(name: str) -> str:
    """Drop the differences of case, accent and spacing, and no others."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return "".join(letter for letter in letters if unicodedata.category(letter) not in _IGNORED)


def pick(what: str, given: object, choices: Iterable[str]) -> str:
    """Return the choice that `given` spells. Anything else is an error that names the nearest one."""
    choices = list(choices)
    if given in choices:
        return str(given)
    folded = {fold(choice): choice for choice in choices}
    if (match := folded.get(fold(str(given)))) is None:
        raise unknown(what, given, choices)
    return match


def unknown(what: str, given: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices."""
    folded = {fold(choice): choice for choice in choices}
    message = f"unknown {what} {quote(given)}"
    for nearest in difflib.get_close_matches(fold(str(given))[:100], folded, n=1, cutoff=0):
        message += f"; the nearest is {quote(folded[nearest])}"
    if 1 < len(folded) <= _LISTED_CHOICES:
        message += f" (choices: {', '.join(folded.values())})"
    return InputError(message)


def quote(value: object) -> str:
    """A value as it should appear inside a one-line message."""
    shown = repr(str(value))
    return shown if len(shown) <= 200 else f"{shown[:200]}...'"


def with_cure(error: OSError) -> str:
    """Say why the system refused a file, and what to do about it."""
    cause = error.strerror or str(error)
    return f"{cause}; {_CURES[error.errno]}" if error.errno in _CURES else cause


def as_typed(value: object) -> str:
    """A setting's value as a user would write it after --set."""
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def brief(said: object) -> str:
    """What a service said, on one short line. Services echo whole requests, images included, in their errors."""
    return printable(" ".join(str(said)[:300].split()))


def dollars(amount: float | None) -> str:
    """Money to the cent, or with three significant digits where cents would hide it."""
    if amount is None:
        return "unknown"
    small = 1e-9 < amount < 1 and round(amount, 2) != amount
    return f"${amount:z,.{2 - math.floor(math.log10(amount)) if small else 2}f}"


def plural(noun: str, number: int) -> str:
    """Return a noun in the form that fits a number, as with "trial" and "trials", or "entry" and "entries"."""
    if number == 1:
        return noun
    return f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"


def how_many(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 trial" or "1,200 trials"."""
    return f"{number:,} {plural(noun, number)}"


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot act on the terminal that shows it."""
    return text.translate({ord(c): ascii(c)[1:-1] for c in set(text) if not c.isprintable() and c not in "\n\t"})


def digest(value: object) -> bytes:
    """A 16-byte hash of a JSON value. Stored keys depend on it, so it never changes."""
    return digest_of(to_canonical(value))


def digest_of(canonical: str) -> bytes:
    """`digest` of a value that has been spelled already. A hot path can spell its constant parts once."""
    return hashlib.blake2b(canonical.encode(), digest_size=16).digest()


def short_id(hashed: bytes, letters: int = 10) -> str:
    """Spell the start of a hash in letters and digits. Stored ids depend on it, so it never changes."""
    return base64.b32encode(hashed)[:letters].decode().lower()


def path_of(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a user's file, unless it is larger than `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {quote(path)}: {with_cure(error)}") from None
    if len(data) > limit:
        raise InputError(f"{quote(path)} is larger than the limit of {limit / 1e6:g} MB")
    return data


def read_text(path: Path, limit: int) -> str:
    """Read a user's UTF-8 file, with one kind of line ending whatever system saved it."""
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{quote(path)} is not UTF-8 text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
