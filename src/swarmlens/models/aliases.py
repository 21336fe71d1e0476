"""The names under which commands, paths and endpoints are stored and published.

A command that holds a key is stored without it. What is published goes further, and has an alias for every command,
absolute path and private endpoint. Both forms end in the hash of the real name, so one name has one alias.
"""

import re
import shlex
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any

from swarmlens.models.keys import REMOVED, key_spans
from swarmlens.text import digest

_PATH = re.compile(r"([a-z]{2,}:)?((?:/[^/]|~[^/\\]*[/\\]|[A-Za-z]:[\\/]|\\\\).*)", re.DOTALL)
# Only a program, or the script that follows it, is certain to be no secret.
_PLAIN = r"[\w.~/+-]*"
_COMMAND = re.compile(rf"command:(?:{_PLAIN} (?=(?!-){_PLAIN}\.(?:py|sh|js)(?: |$)))?(?:{_PLAIN}/)?([\w.-]+)(?: |$)")
_ALIAS = re.compile(r"([a-z]+:)?\.\.\./[^/]*#[0-9a-f]{8}")
_KEYLESS = re.compile(rf"(?=.*{re.escape(REMOVED)})command:.* #([0-9a-f]{{8}})", re.DOTALL)
# The edit that seats another agent, with its name as `shlex.quote` spells it.
_RESEAT = re.compile(r"""((?:^|; )model (?:(?:message|agent|step|kind)=\S+ )+to=)((?:[\w@%+=:,./-]|'[^']*'|"'")+)""")


def is_alias(name: str) -> bool:
    """Say whether a name lacks part of the real one, so that it cannot be called."""
    return bool(_ALIAS.fullmatch(name) or _KEYLESS.fullmatch(name))


def alias(name: str) -> str:
    """Spell a command, an absolute path or an address as `.../LAST#HASH`, after any prefix. Other names stay."""
    if _ALIAS.fullmatch(name):
        return name
    if name.startswith("command:"):
        program, keyless = _COMMAND.match(name), _KEYLESS.fullmatch(name)
        return f"command:.../{program[1] if program else ''}#{keyless[1] if keyless else _hash(name)}"
    if name.startswith(("http://", "https://")):
        return f".../#{_hash(name)}"
    # Windows's paths take both separators, so a name has one alias on every system.
    if path := _PATH.fullmatch(name):
        return f"{path[1] or ''}.../{PureWindowsPath(path[2]).name}#{_hash(path[2])}"
    return name


def without_keys(name: str) -> str:
    """Spell a command that holds keys as `command:ask --key [key removed] #HASH`. Other names stay."""
    if not name.startswith("command:") or is_alias(name):
        return name
    program = _COMMAND.match(name)
    shown = name
    for start, end in reversed(key_spans(name)):
        if not program or start >= program.end():
            shown = shown[:start] + REMOVED + shown[end:]
    return name if shown == name else f"{shown} #{_hash(name)}"


def respell_patch(patch: str, spell: Callable[[str], str]) -> str:
    """Give another name to each agent that a patch seats."""
    return _RESEAT.sub(lambda edit: edit[1] + shlex.quote(spell(shlex.split(edit[2])[0])), patch)


def respell(value: Any, spell: Callable[[str], str]) -> Any:
    """Copy JSON with each string respelled, and likewise each name inside a patch."""
    if isinstance(value, dict):
        return {key: respell(part, spell) for key, part in value.items()}
    if isinstance(value, list):
        return [respell(part, spell) for part in value]
    return respell_patch(spell(value), spell) if isinstance(value, str) else value


def aliased(value: Any) -> Any:
    """Copy JSON with aliases throughout. Its hash is the same in a folder and in a copy that knows only aliases."""
    return respell(value, alias)


def _hash(name: str) -> str:
    return digest(name).hex()[:8]
