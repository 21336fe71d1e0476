"""The names under which commands, paths and endpoints are published."""

import re
import shlex
from collections.abc import Callable
from pathlib import PureWindowsPath

from swarmlens.text import digest

_PATH = re.compile(r"([a-z]{2,}:)?((?:/[^/]|~[^/\\]*[/\\]|[A-Za-z]:[\\/]|\\\\).*)", re.DOTALL)
# Only a program, or the script that follows it, is certain to be no secret.
_PLAIN = r"[\w.~/+-]*"
_COMMAND = re.compile(rf"command:(?:{_PLAIN} (?=(?!-){_PLAIN}\.(?:py|sh|js)(?: |$)))?(?:{_PLAIN}/)?([\w.-]+)(?: |$)")
_ALIAS = re.compile(r"([a-z]+:)?\.\.\./[^/]*#[0-9a-f]{8}")
# The edit that seats another agent, with its name as `shlex.quote` spells it.
_RESEAT = re.compile(r"""((?:^|; )model agent=\d+ to=)((?:[\w@%+=:,./-]|'[^']*'|"'")+)""")


def is_alias(name: str) -> bool:
    return bool(_ALIAS.fullmatch(name))


def alias(name: str) -> str:
    """A command, an absolute path or an address as `.../LAST#HASH`, after any prefix. Other names are their own."""
    if is_alias(name):
        return name
    if name.startswith("command:"):
        program = _COMMAND.match(name)
        return _spelled("command:", program[1] if program else "", name)
    if name.startswith(("http://", "https://")):
        return _spelled("", "", name)
    # Windows's paths take both separators, so a name has one alias on every system.
    path = _PATH.fullmatch(name)
    return _spelled(path[1] or "", PureWindowsPath(path[2]).name, path[2]) if path else name


def respelled(patch: str, spell: Callable[[str], str]) -> str:
    """A patch with another name for each agent that it seats."""
    return _RESEAT.sub(lambda edit: edit[1] + shlex.quote(spell(shlex.split(edit[2])[0])), patch)


def aliased(value: object) -> object:
    """JSON with aliases throughout. Its hash is the same in a folder and in a copy that knows only aliases."""
    if isinstance(value, dict):
        return {key: aliased(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(aliased, value))
    return respelled(alias(value), alias) if isinstance(value, str) else value


def _spelled(prefix: str, last: str, whole: str) -> str:
    return f"{prefix}.../{last}#{digest(whole).hex()[:8]}"
