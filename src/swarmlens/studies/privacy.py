"""Hiding what a journal tells of its author's machine, and putting it back for whoever knows it already.

Only names change. Calls keep their keys and conditions their ids, so nothing is paid for or counted twice.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swarmlens.models.aliases import alias
from swarmlens.models.routes import ROUTES, route_class
from swarmlens.store.database import FILE_NAME, Database, reading, writing
from swarmlens.store.labels import Labels
from swarmlens.studies.plan import Plan

_Spelling = Callable[[str], str]
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/v1)?")
# The edit that seats another agent, with its name as `shlex.quote` spells it.
_RESEAT = re.compile(r"""((?:^|; )model agent=\d+ to=)((?:[\w@%+=:,./-]|'[^']*'|"'")+)""")
_ROUTE = re.compile(r"^(?!command:|https?:)[a-z]{2,}:")
_HOLDERS = {
    "model": ("calls", "bills", "endpoints", "prices", "batches"),
    "endpoint": ("calls", "endpoints"),
}


def private_names(database: Database) -> dict[str, str]:
    """The alias of each command and absolute path."""
    names = [model for (model,) in database.sql.execute("SELECT DISTINCT model FROM bills")]
    # A local server names its model by a path, and `hf:` adds a revision.
    servers = database.sql.execute("SELECT DISTINCT served_by FROM bills WHERE served_by != ''")
    names += (re.sub(r"@\w+$", "", server) for (server,) in servers)

    def note(name: str) -> str:
        names.append(name)
        return name

    twins: set[str] = set()
    for (stored,) in database.sql.execute("SELECT design FROM conditions"):
        _respell_design(design := json.loads(stored), note)
        twins.update(design["files"].get("twins", {}).values())
    for blob in sorted(twins):
        names += _names_in_twin(json.loads(database.get(blob)))
    return _aliases(names)


def private_endpoints(database: Database) -> dict[str, str]:
    """The alias of each address but the makers' own and this machine's. One can be all that guards a server."""
    homes = {getattr(route_class(route), "home", "") for route in ROUTES}
    found = database.sql.execute("SELECT endpoint FROM calls UNION SELECT endpoint FROM endpoints")
    return _aliases(url for (url,) in found if url not in homes and not _LOOPBACK.fullmatch(url))


def _aliases(names: Iterable[str]) -> dict[str, str]:
    return {name: short for name in dict.fromkeys(names) if (short := alias(name)) != name}


@contextmanager
def copied(folder: Path, beside: Path, hide: Callable[[Database], dict[str, str]]) -> Iterator[Path]:
    """A study as it stands at one moment, in a temporary folder, with the aliases that `hide` gives."""
    with TemporaryDirectory(prefix=".swarmlens-", dir=beside) as scratch:
        with reading(folder) as database:
            database.sql.rollback()
            # Without the deleted rows that a plain copy would carry.
            database.sql.execute("VACUUM INTO ?", (str(Path(scratch, FILE_NAME).absolute()),))
        with writing(Path(scratch)) as copy:  # This also brings an older store up to the current format.
            if aliases := hide(copy):
                _respell(copy, aliases)
                # A program's errors hold its paths, and often its arguments.
                printed = "endpoint LIKE 'this machine%' AND json_valid(response)"
                copy.sql.execute(f"UPDATE calls SET response = json_remove(response, '$.stderr') WHERE {printed}")
                copy.sql.commit()
                copy.sql.execute("VACUUM")  # Or the old text would stay in the file's free space.
        yield Path(scratch)


def names_in(plan: Plan) -> Iterator[str]:
    """The names that a user has stated, and so knows."""
    for service in plan.services.values():
        model = service.model
        yield from (model.name, model.route, service.route.endpoint)
    for condition in plan.conditions:
        yield from (source.name for source in condition.settings.sources().values())
        for role, twin in condition.twins.items():
            yield from (str(condition.team[role]), twin.model)


def reveal(database: Database, names: Iterable[str]) -> None:
    """Put names in place of their aliases, so that one model or rater never counts as two."""
    texts = "SELECT design AS text FROM conditions UNION ALL SELECT model || endpoint FROM endpoints"
    hidden = {short: name for name, short in _aliases(names).items()}
    if hidden and database.sql.execute(f"SELECT 1 FROM ({texts}) WHERE text LIKE '%.../%#%'").fetchone():
        _respell(database, hidden)


def _respell(database: Database, names: Mapping[str, str]) -> None:
    sql = database.sql
    for column, tables in _HOLDERS.items():
        for table in tables:
            sql.executemany(f"UPDATE OR REPLACE {table} SET {column} = ?2 WHERE {column} = ?1", names.items())
    # Requests and responses name a model without its route.
    bare = {_ROUTE.sub("", old): _ROUTE.sub("", new) for old, new in names.items()} | dict(names)
    in_text = _replacing(bare, str)
    in_json = _replacing(bare, lambda s: json.dumps(s)[1:-1], lambda s: json.dumps(s, ensure_ascii=False)[1:-1])
    sql.create_function("in_text", 1, in_text)
    sql.create_function("in_json", 1, in_json)
    served = "SELECT number FROM bills WHERE served_by != '' AND served_by != in_text(served_by)"
    sql.execute("UPDATE calls SET parameters = in_json(parameters) WHERE parameters != in_json(parameters)")
    sql.execute(f"UPDATE calls SET response = in_json(response) WHERE ending IS NOT NULL AND bill IN ({served})")
    sql.execute(f"UPDATE bills SET served_by = in_text(served_by) WHERE number IN ({served})")
    for rater in Labels(database).raters("model"):
        # A grader is its model's name, and then its options as JSON.
        name = max((name for name in names if f"{rater} (".startswith(f"{name} (")), key=len, default="")
        new = names.get(name, "") + in_json(rater.removeprefix(name))
        sql.execute("UPDATE OR REPLACE labels SET rater = ? WHERE rater = ? AND origin = 'model'", (new, rater))

    twins: dict[str, str] = {}
    for id, stored in sql.execute("SELECT id, design FROM conditions").fetchall():
        _respell_design(design := json.loads(stored), lambda name: names.get(name, name))
        if "graded" in design["settings"] and "aside" in design:
            design["settings"]["graded"] = in_text(design["settings"]["graded"])
        for role, blob in design["files"].get("twins", {}).items():
            twins[blob] = twins.get(blob) or database.put(in_json(database.get(blob).decode()).encode())
            design["files"]["twins"][role] = twins[blob]
        sql.execute("UPDATE conditions SET design = ? WHERE id = ?", (json.dumps(design), id))
    sql.executemany("DELETE FROM blobs WHERE hash = ?", zip(twins.keys() - twins.values()))


def _replacing(names: Mapping[str, str], *forms: _Spelling) -> _Spelling:
    """For text that holds names among other words. The longest goes first, since one can begin with another."""
    spelled = {form(old): form(new) for form in forms for old, new in names.items()}
    pattern = re.compile("|".join(map(re.escape, sorted(spelled, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: spelled[found[0]], text)


def _respell_design(design: dict[str, Any], spell: _Spelling) -> None:
    """No prompt holds these names. Other settings can be a prompt's own words, and stay."""
    settings, aside = design["settings"], design.get("aside", {})
    for name in settings.keys() & design["files"].keys():
        settings[name] = spell(settings[name])
    for model in design["team"].values():
        model |= {part: spell(model[part]) for part in ("name", "route", "twin_of") if part in model}
    for holder, edits in ((settings, "patch"), (aside, "before"), (aside, "edits")):
        if holder.get(edits):
            holder[edits] = _RESEAT.sub(lambda e: e[1] + shlex.quote(spell(shlex.split(e[2])[0])), holder[edits])


def _names_in_twin(twin: Mapping[str, Any]) -> list[str]:
    stated = [twin["model"], *(seat["settings"] for seat in twin["seats"])]
    return [value for part in stated for value in part.values() if isinstance(value, str)]
