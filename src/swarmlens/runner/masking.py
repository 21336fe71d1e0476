"""Masking the user's own folders wherever a reply, a prompt or a record tells of them.

`/home/zelda/ask.py` becomes `/****/*****/ask.py`. A mask has as many bytes as what it hides, so a game's limits on
length treat both alike and a masked trial still replays.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

_MASK = re.compile(rb"(?<=[/\\])\*+|\*{8,}")
_ESCAPE = re.compile(r"\\{1,4}u(?!00[0-7])([0-9a-f]{4})")
_SCRIPT = re.compile(r"""(?<=[\s:=])(?:"(/[^"]+)|'(/[^']+)|(/\S+))/[^/\s]+\.(?:py|sh|js|ts|rb|pl|jl|R)\b""")
_SHORTEST_KEY = 8


def own_folders(study: Path, commands: Iterable[str]) -> set[PurePath]:
    """Return the user's home, and the folders that they work in as far as a study shows them.

    A study can be exported from elsewhere than where it ran, so those above it and its scripts count too.
    """
    scripts = (Path(found[found.lastindex or 0]) for command in commands for found in _SCRIPT.finditer(command))
    working = {Path.cwd(), study.absolute().parent, study.resolve().parent, *scripts}
    # A folder at the top, such as /tmp, tells of nobody.
    folders = {above for folder in working for above in (folder, *folder.parents) if len(above.parts) > 2}
    return {folder for folder in (*folders, Path.home(), Path.home().resolve()) if len(folder.parts) > 1}


class Mask:
    """Hides some folders and keys, in plain text and in JSON."""

    def __init__(self, folders: Iterable[PurePath], keys: Iterable[str] = ()) -> None:
        folders = sorted(folders, key=lambda folder: len(folder.parts), reverse=True)
        # An ordinary word that follows `--key` may be a field of every reply.
        keys = [key for key in keys if len(key) >= _SHORTEST_KEY and not re.fullmatch("[a-z_]+", key)]
        words = [*keys, *(name for folder in folders for name in folder.parts[1:])]
        self._sizes = {response_model: _size(word) for word in words for response_model in _forms(word)}
        self._words = re.compile("|".join(map(re.escape, sorted(self._sizes, key=len, reverse=True))))
        self._pattern = re.compile("|".join([*map(_folder_pattern, folders), *map(_any_form, keys)]) or "(?!)")
        self.signs = {_plain_start(word) for word in (*(folder.parts[1] for folder in folders), *keys)}
        """Any text that needs masking holds one of these, which is found far sooner than a pattern."""

    def __call__(self, text: str) -> str:
        if not any(sign in text for sign in self.signs):
            return text
        return self._pattern.sub(lambda found: self._words.sub(self._stars, found[0]), text)

    def _stars(self, word: re.Match[str]) -> str:
        return "*" * self._sizes[word[0]]


def has_mask(text: str) -> bool:
    return bool(_MASK.search(text.encode(errors="surrogatepass")))


def same_unless_masked(one: str, other: str) -> bool:
    """Say whether two texts are equal wherever neither is masked."""
    if one == other:
        return True
    first, second = _unescaped(one), _unescaped(other)
    if len(first) != len(second):
        return False
    left, right = bytearray(first), bytearray(second)
    for found in (*_MASK.finditer(first), *_MASK.finditer(second)):
        left[found.start() : found.end()] = right[found.start() : found.end()] = found[0]
    return left == right


def _unescaped(text: str) -> bytes:
    """Spell out the letters that JSON escapes, since a mask is as long as the letters themselves."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).encode(errors="surrogatepass")


def _size(word: str) -> int:
    return len(word.encode(errors="surrogatepass"))


def _forms(word: str) -> set[str]:
    """Return a word as it is, in JSON, and in JSON inside JSON, as a stored reply has it."""
    escaped = json.dumps(word)[1:-1]
    return {word, escaped, json.dumps(escaped)[1:-1]}


def _any_form(word: str) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(_forms(word))))})"


def _folder_pattern(folder: PurePath) -> str:
    # JSON may escape a slash, and always escapes Windows's separator.
    separator = r"(?:/|\\{1,8})" if folder.drive else r"\\{0,3}/"
    # A home such as /root must start its path, perhaps after an escaped line break, or "square/root" would be masked.
    start = r"(?:(?<!\w)|(?<=\\[nrt]))" if len(folder.parts) == 2 else ""
    first = r"[/\\]" if folder.drive else "/"
    return start + first + separator.join(map(_any_form, folder.parts[1:])) + r"(?![^\W_])"


def _plain_start(word: str) -> str:
    return re.split(r"[^\w.-]", word, maxsplit=1, flags=re.ASCII)[0]
