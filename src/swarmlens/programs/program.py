"""A program as the user has just stated it. No part of this is ever taken from a study folder."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from swarmlens.errors import InputError
from swarmlens.programs.keys import Suspect, hash_of_values, suspects_in, without_suspects
from swarmlens.programs.workspace import Workspace
from swarmlens.text import as_typed, digest, quote

ROLE, JUDGE = "a", "judge"
DEFAULT_TIMEOUT = 600
MAX_JOBS = 256
Ranges = Mapping[str, tuple[float, float]]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    folder: Path
    """The study's folder."""
    check: str | None = None
    ignore: Sequence[str] = ()
    ranges: Ranges = field(default_factory=dict)
    jobs: int = 1
    timeout: float | None = None
    max_output: int | None = None
    may_vary: bool = False
    """Whether a later run may go on although its requests differ from the recorded ones before any edit has acted."""
    model_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    agent_numbers: dict[str, int] = field(default_factory=dict)
    """The number that each agent first had in this study."""

    def __post_init__(self) -> None:
        if os.name != "posix":
            raise InputError("a program can be recorded on Linux and macOS; on Windows, use WSL")
        if not self.command or not self.command[0]:
            raise InputError("state the program after two dashes, as in -- python team.py")
        if type(self.jobs) is not int or not 1 <= self.jobs <= MAX_JOBS:
            raise InputError(f"--jobs takes a number from 1 to {MAX_JOBS}, not {quote(self.jobs)}")
        if self.timeout is not None and not 0 < self.timeout < 10**7:
            raise InputError(f"--timeout takes a number of seconds above 0, not {quote(self.timeout)}")
        if self.max_output is not None and self.max_output < 1:
            raise InputError(f"--max-output takes a number of tokens from 1, not {quote(self.max_output)}")

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.command, self.folder)

    @property
    def placeholders(self) -> set[str]:
        return {name for word in (*self.command, self.check or "") for name in _PLACEHOLDER.findall(word)}

    @cached_property
    def columns(self) -> dict[str, str | None]:
        """The settings that say which program this is, without any key."""
        command, check = without_suspects(shlex.join(self.command)), self.check and without_suspects(self.check)
        hashed = hash_of_values(self.suspects({}), digest([command, check]))
        return {"command": command, "command_hash": hashed.hex()[:16], "check": check}

    def suspects(self, values: Mapping[str, object]) -> list[Suspect]:
        """Return what may be a key in the command or the check, once these values are filled in."""
        typed = {name: as_typed(value) for name, value in values.items()}
        command = shlex.join(_fill(word, typed) for word in self.command)
        return [*suspects_in(command), *suspects_in(self.check_arguments(values)[-1])]

    def check_no_key_in(self, values: Mapping[str, object]) -> None:
        """Refuse a key as the value of a `{NAME}`, since every such value is stored and printed."""
        for suspect in Counter(self.suspects(values)) - Counter(self.suspects({})):
            if suspect.is_ordinary:
                continue
            spelled = {name: as_typed(value) for name, value in values.items()}
            names = [name for name, value in spelled.items() if value in suspect.value or suspect.value in value]
            name = max(names or spelled, key=lambda name: len(spelled[name]))
            raise InputError(
                f"the value of {name} looks like a key, and what --set fills in is stored and printed. Give a key in "
                f"an environment variable, or write it in the command in place of {{{name}}}, where it is never "
                "stored. If it is no key, sweep a short label for it, under an option whose name suggests none"
            )

    def arguments(self, values: Mapping[str, object]) -> list[str]:
        """Return the command with each `{NAME}` filled in."""
        typed = {name: as_typed(value) for name, value in values.items()}
        return [_fill(self.workspace.locate(word), typed) for word in self.command]

    def check_arguments(self, values: Mapping[str, object]) -> list[str]:
        quoted = {name: shlex.quote(as_typed(value)) for name, value in values.items()}
        return ["sh", "-c", _fill(self.check or "", quoted)]


def _fill(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def spell_ranges(ranges: Ranges) -> str:
    return json.dumps({name: list(ends) for name, ends in sorted(ranges.items())})


def widest_ranges(spelled: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Return ranges that hold all of some which were spelled."""
    widest: dict[str, tuple[float, float]] = {}
    for name, (low, high) in (item for text in spelled for item in json.loads(text).items()):
        lowest, highest = widest.get(name, (low, high))
        widest[name] = min(low, lowest), max(high, highest)
    return widest
