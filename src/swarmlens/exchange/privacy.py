"""What an archive would tell of its sender's machine: removed where it can be, and otherwise named."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from swarmlens.store.database import Database
from swarmlens.studies.twinned import TWIN
from swarmlens.text import quote

_ROOT = r"(/[^/\s]|[A-Za-z]:[\\/]|\\\\)"
_LOCAL = re.compile(rf"""^command:|(^|[\s:='"]){_ROOT}""")
# The edit that seats another agent, with its name as `shlex.quote` spells it.
_RESEAT = re.compile(r"""((?:^|; )model agent=\d+ to=)((?:[\w@%+=:,./-]|'[^']*'|"'")+)""")


def without_folders(stored: str) -> dict[str, Any]:
    """A design in which each file that is stored by its contents has `...` for the folders of an absolute path.

    No call's key holds such a path, so the trials replay and their replies are reused as before.
    """
    design: dict[str, Any] = json.loads(stored)
    settings, aside = design["settings"], design.get("aside", {})
    for name in settings.keys() & design["files"].keys():
        settings[name] = _shortened(settings[name])
    for model in (model for model in design["team"].values() if "twin" in model):
        model["name"] = _shortened(model["name"], TWIN)
    for holder, edits in ((settings, "patch"), (aside, "before"), (aside, "edits")):
        if holder.get(edits):
            holder[edits] = _RESEAT.sub(_reseated, holder[edits])
    return design


def _reseated(edit: re.Match[str]) -> str:
    return edit[1] + shlex.quote(_shortened(shlex.split(edit[2])[0], TWIN))


def _shortened(name: str, prefix: str = "") -> str:
    # Windows's paths take both separators, so an archive is read alike on every system.
    return f"{prefix}.../{PureWindowsPath(name).name}" if re.match(prefix + _ROOT, name) else name


def remove_folders(copy: Database) -> None:
    """Conditions keep their ids, so that the archive merges back into its sender's folder."""
    designs = copy.sql.execute("SELECT id, design FROM conditions").fetchall()
    changed = [(json.dumps(new), id) for id, old in designs if (new := without_folders(old)) != json.loads(old)]
    if changed:
        copy.sql.executemany("UPDATE conditions SET design = ? WHERE id = ?", changed)
        copy.sql.commit()
        copy.sql.execute("VACUUM")  # Or the old text would stay in the file's free space.


def disclosures(database: Database) -> list[str]:
    """The endpoints, commands and absolute paths that a journal holds. Calls and twins are identified by them."""
    endpoints = database.sql.execute("SELECT DISTINCT endpoint FROM calls WHERE endpoint LIKE '%://%' ORDER BY 1")
    found = [f"the endpoint {quote(endpoint)}" for (endpoint,) in endpoints]
    # A twin's fit leaves calls whose model need be in no condition.
    holders: list[object] = [model for (model,) in database.sql.execute("SELECT DISTINCT model FROM bills")]
    twins: dict[str, None] = {}
    for (stored,) in database.sql.execute("SELECT design FROM conditions"):
        design = json.loads(stored)
        holders += design["settings"], design["team"], design.get("aside")
        twins |= dict.fromkeys(design["files"].get("twins", {}).values())
    holders += ({part: json.loads(database.get(twin))[part] for part in ("model", "seats")} for twin in twins)
    for text in filter(_LOCAL.search, dict.fromkeys(_texts(holders))):
        command = text.startswith("command:")
        found.append(f"{quote(text)}, with all that it printed" if command else f"a local path, in {quote(text)}")
    return found


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
