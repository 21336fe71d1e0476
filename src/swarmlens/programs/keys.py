"""Telling the keys that a program is given from ordinary values, such as that of `--answer-key`."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from swarmlens.errors import InputError
from swarmlens.models.keys import REMOVED, key_spans, keys_in_environment
from swarmlens.models.routes.transport import is_secret, redact

_NAME_BEFORE = re.compile(r"""(://[^\s/:@]*|[\w-]+)["'=:\s]+$""")
_LONGEST_NAME = 100
_NAMES_A_KEY = re.compile(
    r"(api|access|refresh|client|private|secret)[-_]?(key|token|secret)|auth(?!or(?!iz))|credential|^bearer$|^basic$|^://",
    re.IGNORECASE,
)
_MAY_NAME_A_KEY = re.compile(r"key|token|secret|pass", re.IGNORECASE)
_MAY_NAME_A_WORD_THAT_IS_A_KEY = re.compile(r"pass(w|phrase)|^-*(key|token)$", re.IGNORECASE)
_MAKERS_PREFIX = re.compile(r"(sk-|gsk_|hf_|xai-|AIza)[\w-]{16}")
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")
_SHORTEST_RANDOM, _LONGEST_WORD, _LONGEST_PHRASE = 16, 15, 20


class Suspect(NamedTuple):
    """A value that may be a key, with the option or variable that holds it. No file gets one."""

    name: str
    value: str

    @property
    def is_key(self) -> bool:
        """Whether its name or its form leaves no doubt."""
        if _NAMES_A_KEY.search(self.name) or _MAKERS_PREFIX.match(self.value):
            return True
        return bool(_MAY_NAME_A_KEY.search(self.name)) and self.is_random

    @property
    def is_random(self) -> bool:
        runs = re.findall(rf"[A-Za-z\d+/-]{{{_SHORTEST_RANDOM},}}", self.value)
        return any(re.search(r"\d\D+\d|[A-Za-z]\d{4}", run) for run in runs)

    @property
    def is_ordinary(self) -> bool:
        """Whether it is a number or a few words, under a name that need not mean a key."""
        if self.is_key or _MAY_NAME_A_WORD_THAT_IS_A_KEY.search(self.name):
            return False
        if not is_secret(self.value) or _NUMBER.fullmatch(self.value):
            return True
        words = re.split(r"[ _.,-]+", re.sub(r"\d", "", self.value, count=1))  # One digit is allowed, as in f1_score.
        return len(self.value) <= _LONGEST_PHRASE and all(map(_is_word, filter(None, words)))


def _is_word(word: str) -> bool:
    return word.isalpha() and len(word) <= _LONGEST_WORD and word in (word.lower(), word.upper(), word.title())


def suspects_in_environment() -> list[Suspect]:
    values = set(keys_in_environment())
    return [Suspect(name, value) for name, value in os.environ.items() if value in values and is_secret(value)]


def suspects_in(command: str) -> list[Suspect]:
    """Return what may be a key in a command line, in order."""
    held_keys = {suspect.value: suspect for suspect in suspects_in_environment() if suspect.is_key}
    found = []
    for start, end in key_spans(command):
        named, value = _NAME_BEFORE.search(command[max(start - _LONGEST_NAME, 0) : start]), command[start:end]
        found.append(held_keys.get(value) or Suspect(named[1] if named else "", value))
    return found


def without_suspects(command: str) -> str:
    for start, end in reversed(key_spans(command)):
        command = command[:start] + REMOVED + command[end:]
    return command


def hash_of_values(suspects: Iterable[Suspect], salt: bytes) -> bytes:
    """Hash the values that are not surely keys, since another value makes another program. A key may be changed."""
    if not (values := [suspect.value for suspect in suspects if not suspect.is_key]):
        return salt
    # The hash is slow, since it is published and a value may be a password.
    return hashlib.pbkdf2_hmac("sha256", os.fsencode("\0".join(values)), salt, 200_000)


def hide(text: str, suspects: Iterable[Suspect]) -> str:
    """Remove the values from a text, longest first, since one can hold another."""
    return redact(text, sorted((suspect.value for suspect in suspects), key=len, reverse=True))


def for_judge(printed: str, transcript: str, suspects: Sequence[Suspect]) -> str:
    """Return a program's output without its keys. Hiding any other value could change the verdict."""
    # What an agent has said is before the judge already.
    unsaid = [suspect for suspect in suspects if not suspect.is_ordinary and hide(transcript, [suspect]) == transcript]
    printed = hide(printed, (suspect for suspect in unsaid if suspect.is_key or suspect.is_random))
    for suspect in unsaid:
        if hide(printed, [suspect]) != printed:
            raise InputError(
                f"the program printed the value of {suspect.name or 'an argument'}, which may be a key, and the judge "
                "would read it. If it is a key, do not print it; if not, give it a name without key, token, secret or "
                "password. Calls that were made are not paid for again"
            )
    return printed
