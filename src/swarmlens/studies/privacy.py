"""Hiding what a journal tells of its author's machine, and putting it back for whoever knows it already.

Only names change. Calls keep their keys and conditions their ids, so nothing is paid for or counted twice.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swarmlens.models.aliases import alias, respelled
from swarmlens.models.routes import ROUTES, route_class
from swarmlens.store.database import FILE_NAME, MASK, Database, reading, writing
from swarmlens.studies.plan import Plan

_Spelling = Callable[[str], str]
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/v1)?")
_ROUTE = re.compile(r"^(?!command:|https?:)[a-z]{2,}:")
# By table, the columns that hold names, each as it is respelled.
_MODEL, _ENDPOINT = {"model": "whole(model)"}, {"endpoint": "whole(endpoint)"}
_HOLDERS = {
    "calls": _MODEL | _ENDPOINT | {"parameters": "in_json(parameters)"},
    "bills": _MODEL | {"served_by": "iif(served_by != '', in_text(served_by), served_by)"},
    "endpoints": _MODEL | _ENDPOINT,
    "prices": _MODEL,
    "batches": _MODEL,
    "labels": {"rater": "iif(origin = 'model', in_rater(rater), rater)"},
    "conditions": {"design": "in_design(design)"},
}
_TWINS = "SELECT value FROM conditions, json_each(design, '$.files.twins')"
# Such as that of a condition which never played. Names are found through conditions, so its own would stay.
_DROP_UNUSED_TWINS = f"""DELETE FROM blobs
    WHERE hash NOT IN ({_TWINS}) AND instr(substr(data, 1, 20), CAST('"swarmlens_twin"' AS BLOB))"""


def private_names(database: Database) -> dict[str, str]:
    """The alias of each command and absolute path."""
    models = "SELECT DISTINCT model FROM bills UNION SELECT model FROM prices UNION SELECT model FROM batches"
    names = [model for (model,) in database.sql.execute(f"{models} UNION SELECT model FROM endpoints")]
    # A local server names its model by a path, and `hf:` adds a revision.
    servers = database.sql.execute("SELECT DISTINCT served_by FROM bills WHERE served_by != ''")
    names += (re.sub(r"@\w+$", "", server) for (server,) in servers)

    def note(name: str) -> str:
        names.append(name)
        return name

    for (stored,) in database.sql.execute("SELECT design FROM conditions"):
        _respell_design(json.loads(stored), note)
    for (blob,) in sorted(set(database.sql.execute(_TWINS))):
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
def copied(folder: Path, beside: Path, verbatim: bool) -> Iterator[tuple[Path, dict[str, str]]]:
    """A study as it stands at one moment, in a temporary folder, and the aliases that it has there."""
    with TemporaryDirectory(prefix=".swarmlens-", dir=beside) as scratch:
        with reading(folder) as database:
            database.sql.rollback()
            # Without the deleted rows that a plain copy would carry.
            database.sql.execute("VACUUM INTO ?", (str(Path(scratch, FILE_NAME).absolute()),))
        with writing(Path(scratch)) as copy:  # This also brings an older store up to the current format.
            aliases = {} if verbatim else _hide(copy)
        yield Path(scratch), aliases


def _hide(database: Database) -> dict[str, str]:
    sql, before = database.sql, database.sql.total_changes
    sql.execute(_DROP_UNUSED_TWINS)
    if aliases := private_names(database) | private_endpoints(database):
        _respell(database, aliases)
    # A program's errors hold its paths, and often its arguments.
    printed = "endpoint LIKE 'this machine%' AND json_valid(response)"
    sql.execute(f"UPDATE calls SET response = json_remove(response, '$.stderr') WHERE {printed}")
    sql.commit()
    if sql.total_changes > before:
        sql.execute("VACUUM")  # Or the old text would stay in the file's free space.
    return aliases


@contextmanager
def masked(folder: Path) -> Iterator[bool]:
    """Meanwhile, what is read of a study has aliases for commands and paths. Says whether it has any.

    Nothing is copied or written, so twins' files and services' whole responses are as they were.
    """
    with reading(folder) as database:
        aliases = private_names(database)
    token = MASK.set(partial(_mask, aliases) if aliases else MASK.get())
    try:
        yield bool(aliases)
    finally:
        MASK.reset(token)


def _mask(aliases: Mapping[str, str], database: Database) -> None:
    _teach(sql := database.sql, aliases)
    for table, spelled in _HOLDERS.items():
        # The first format has no labels.
        if columns := [name for _, name, *_ in sql.execute(f"PRAGMA main.table_info({table})")]:
            shown = (f"{spelled.get(name, name)} AS {name}" for name in columns + ["rowid"] * (table == "conditions"))
            sql.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(shown)} FROM main.{table}")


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
    hidden = {short: name for name, short in _aliases(names).items()}
    texts = f"""SELECT design FROM conditions UNION ALL SELECT model || endpoint FROM endpoints
        UNION ALL SELECT DISTINCT served_by FROM bills WHERE served_by != ''
        UNION ALL SELECT CAST(data AS TEXT) FROM blobs WHERE hash IN ({_TWINS})"""
    ends = [short[short.rindex("#") :] for short in hidden]
    if hidden and any(end in text for (text,) in database.sql.execute(texts).fetchall() for end in ends):
        _respell(database, hidden)


def _respell(database: Database, names: Mapping[str, str]) -> None:
    in_json = _teach(sql := database.sql, names)
    served = f"SELECT number FROM bills WHERE served_by != {_HOLDERS['bills']['served_by']}"
    sql.execute(f"UPDATE calls SET response = in_json(response) WHERE ending IS NOT NULL AND bill IN ({served})")
    for table, spelled in _HOLDERS.items():
        columns, values = ", ".join(spelled), ", ".join(spelled.values())
        sql.execute(f"UPDATE OR REPLACE {table} SET ({columns}) = ({values}) WHERE ({columns}) != ({values})")
    for (old,) in set(sql.execute(_TWINS)):
        new = database.put(in_json(database.get(old).decode()).encode())
        sql.execute("UPDATE conditions SET design = replace(design, ?, ?)", (old, new))
    sql.execute(_DROP_UNUSED_TWINS)


def _teach(sql: sqlite3.Connection, names: Mapping[str, str]) -> _Spelling:
    """Give a connection the functions of `_HOLDERS`, and return the one for JSON."""
    # Requests and responses name a model without its route.
    bare = {_ROUTE.sub("", old): _ROUTE.sub("", new) for old, new in names.items()} | dict(names)
    in_text = _replacing(bare, str)
    in_json = _replacing(bare, lambda s: json.dumps(s)[1:-1], lambda s: json.dumps(s, ensure_ascii=False)[1:-1])

    def whole(name: str) -> str:
        return names.get(name, name)

    def in_rater(rater: str) -> str:
        """A grader is its model's name, and then its options as JSON."""
        name = max((name for name in names if f"{rater} (".startswith(f"{name} (")), key=len, default="")
        return whole(name) + in_json(rater.removeprefix(name))

    def in_design(stored: str) -> str:
        _respell_design(design := json.loads(stored), whole)
        for holder, words in ((design, "extrapolation"), (design["settings"] if "aside" in design else {}, "graded")):
            if words in holder:
                holder[words] = in_text(holder[words])
        return json.dumps(design)

    spellings = {"whole": whole, "in_text": in_text, "in_json": in_json, "in_rater": in_rater, "in_design": in_design}
    for name, spell in spellings.items():
        sql.create_function(name, 1, lru_cache(64)(spell))
    return in_json


def _replacing(names: Mapping[str, str], *forms: _Spelling) -> _Spelling:
    """For text that holds names among other words. The longest goes first, since one can begin with another."""
    spelled = {form(old): form(new) for form in forms for old, new in names.items()}
    # The path /model is no part of maker/model.
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(spelled, key=len, reverse=True)))})")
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
            holder[edits] = respelled(holder[edits], spell)


def _names_in_twin(twin: Mapping[str, Any]) -> list[str]:
    stated = [twin["model"], *(seat["settings"] for seat in twin["seats"])]
    return [value for part in stated for value in part.values() if isinstance(value, str)]
