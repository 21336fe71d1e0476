"""Hiding what a journal tells of its author's machine, and putting it back for whoever knows it already.

Calls keep their keys and conditions their ids, so nothing is paid for or counted twice.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from swarmlens.models.aliases import alias, is_alias, respell_patch, without_keys
from swarmlens.models.keys import REMOVED, keys_in
from swarmlens.models.routes import ROUTES, route_class
from swarmlens.runner.masking import Mask, own_folders
from swarmlens.runner.plan import Plan
from swarmlens.store.database import MASK, Database, reading
from swarmlens.store.histories import Histories
from swarmlens.store.ledger import pack, unpack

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
# By table, the columns in which a model or a game may have written of the user's folders.
_TEXTS = {
    "calls": ("text", "user", "parameters", "response"),
    "turns": ("tool_calls", "native"),
    "trials": ("measures",),
    "log_entries": ("data",),
    "conditions": ("design",),
    "study": ("description",),
}
_OWN_GAMES_RECORDS = """SELECT data FROM conditions CROSS JOIN trials ON condition = id JOIN records ON trial = number
    WHERE json_type(design, '$.declared') IS NOT NULL"""
_TWINS = "SELECT value FROM conditions, json_each(design, '$.files.twins')"
# Such as that of a condition which never played. Names are found through conditions, so its own would stay.
_DROP_UNUSED_TWINS = f"""DELETE FROM blobs
    WHERE hash NOT IN ({_TWINS}) AND instr(substr(data, 1, 20), CAST('"swarmlens_twin"' AS BLOB))"""


class Hidden(NamedTuple):
    aliases: dict[str, str]
    folders: bool
    """Whether any text had the user's own folders masked."""


def private_names(database: Database) -> dict[str, str]:
    """Return the alias of each command and absolute path."""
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
    """Return the alias of each address but the makers' own and this machine's. One can be all that guards a server."""
    homes = {getattr(route_class(route), "home", "") for route in ROUTES}
    found = database.sql.execute("SELECT endpoint FROM calls UNION SELECT endpoint FROM endpoints")
    return _aliases(url for (url,) in found if url not in homes and not _LOOPBACK.fullmatch(url))


def _aliases(names: Iterable[str]) -> dict[str, str]:
    return {name: short for name in dict.fromkeys(names) if (short := alias(name)) != name}


def hide(database: Database, folder: Path) -> Hidden:
    """Put aliases and masks into a copy of the study in `folder`."""
    sql = database.sql
    sql.execute(_DROP_UNUSED_TWINS)
    # A program's errors hold its paths, and often its arguments.
    printed = "endpoint LIKE 'this machine%' AND json_valid(response)"
    sql.execute(f"UPDATE calls SET response = json_remove(response, '$.stderr') WHERE {printed}")
    if aliases := private_names(database) | private_endpoints(database):
        _respell(database, aliases)
    mask = _mask_for(folder, aliases)
    if needed := _needs(mask, database):
        _apply(mask, database)
    sql.commit()
    return Hidden(aliases, needed)


def hide_keys(database: Database) -> Hidden:
    """Remove from a copy of a study only the keys that release 0.2.0 stored."""
    names = private_names(database)
    if keys := _stored_keys(names):
        _respell(database, {name: without_keys(name) for name in names})
        _apply(Mask([], keys), database)
        database.sql.commit()
    return Hidden({}, False)


@contextmanager
def masked(folder: Path) -> Iterator[tuple[bool, Mask]]:
    """Give aliases and masks to whatever is read of a study meanwhile. Yield whether it needs any, and the mask.

    Nothing is copied or written. The caller must mask what is stored under its hash, such as a system message.
    """
    with reading(folder) as database:
        aliases = private_names(database)
        mask = _mask_for(folder, aliases)
        needed = _needs(mask, database)
    hides = bool(aliases) or needed
    token = MASK.set(partial(_cover, aliases, mask if needed else None) if hides else MASK.get())
    try:
        yield hides, mask
    finally:
        MASK.reset(token)


def mask_of(folder: Path) -> Mask:
    """Return the mask for whatever is written of a study to be handed to others."""
    with reading(folder) as database:
        return _mask_for(folder, private_names(database))


def _mask_for(folder: Path, names: Iterable[str]) -> Mask:
    """Keys count too, since release 0.2.0 stored them with a command and with whatever it printed."""
    commands = [name for name in names if name.startswith("command:")]
    return Mask(own_folders(folder, commands), _stored_keys(commands))


def _stored_keys(names: Iterable[str]) -> list[str]:
    return [key for name in names if name.startswith("command:") and not is_alias(name) for key in keys_in(name)]


def _needs(mask: Mask, database: Database) -> bool:
    """Say whether a study holds anything to mask. A built-in game's record tells of a folder only if a reply did."""
    sql, signs = database.sql, list(mask.signs)
    for table, columns in _TEXTS.items():
        for column in columns:
            suspect = " OR ".join(f"instr({column}, ?)" for _ in signs) or "0"
            if any(
                mask(text) != text for (text,) in sql.execute(f"SELECT {column} FROM {table} WHERE {suspect}", signs)
            ):
                return True
    if any(_mask_record(mask, data) is not data for (data,) in sql.execute(_OWN_GAMES_RECORDS)):
        return True
    return bool(_masked_prompts(mask, database))


def _masked_prompts(mask: Mask, database: Database) -> dict[str, bytes]:
    """Return, by its hash, each system message, chat message and list of tools that masking changes."""
    prompts = "SELECT system FROM calls UNION SELECT message FROM histories UNION SELECT tools FROM turns"
    found = database.sql.execute(f"SELECT hash, data FROM blobs WHERE hash IN ({prompts})")
    return {name: shown for name, data in found if (shown := mask(data.decode()).encode()) != data}


def _mask_record(mask: Mask, packed: bytes) -> bytes:
    shown = mask(record := unpack(packed).decode())
    return packed if shown == record else pack(shown.encode())


def _teach_mask(sql: sqlite3.Connection, mask: Mask) -> None:
    sql.create_function("mask", 1, lambda text: text and mask(text))
    sql.create_function("mask_record", 1, partial(_mask_record, mask))


def _apply(mask: Mask, database: Database) -> None:
    _teach_mask(sql := database.sql, mask)
    for table, columns in _TEXTS.items():
        sql.execute(f"UPDATE {table} SET {', '.join(f'{column} = mask({column})' for column in columns)}")
    sql.execute("UPDATE records SET data = mask_record(data)")
    prompts = {old: database.put(shown) for old, shown in _masked_prompts(mask, database).items()}
    sql.create_function("new_hash", 1, prompts.get)
    sql.execute("UPDATE calls SET system = new_hash(system) WHERE new_hash(system) IS NOT NULL")
    sql.execute("UPDATE turns SET tools = new_hash(tools) WHERE new_hash(tools) IS NOT NULL")
    Histories(database).rewrite(prompts)
    # A template with no variables is its own system message, and a condition is told by its templates' hashes.
    unused = "DELETE FROM blobs WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM conditions WHERE instr(design, ?1))"
    sql.executemany(unused, zip(prompts))


def _cover(aliases: Mapping[str, str], mask: Mask | None, database: Database) -> None:
    """Put a view in front of each table that holds something to hide."""
    sql, views = database.sql, dict[str, dict[str, str]]()
    if aliases:
        _teach(sql, aliases)
        views = {table: dict(spelled) for table, spelled in _HOLDERS.items()}
    if mask:
        _teach_mask(sql, mask)
        views["records"] = {"data": "mask_record(data)"}
        for table, columns in _TEXTS.items():
            spelled = views.setdefault(table, {})
            spelled |= {column: f"mask({spelled.get(column, column)})" for column in columns}
    for table, spelled in views.items():
        if stored := _columns(sql, table):
            shown = [f"{spelled.get(name, name)} AS {name}" for name in stored]
            if table == "conditions":
                shown.append("rowid AS rowid")
            sql.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(shown)} FROM main.{table}")


def _columns(sql: sqlite3.Connection, table: str) -> list[str]:
    """Return none for a table that the store's format lacks."""
    return [name for _, name, *_ in sql.execute(f"PRAGMA main.table_info({table})")]


def names_in(plan: Plan) -> Iterator[str]:
    """Yield the names that a user has stated, and so knows."""
    for service in plan.services.values():
        model = service.model
        yield from (model.name, model.route, service.route.endpoint)
    for condition in plan.conditions:
        yield from (source.name for source in condition.settings.sources().values())
        for role, twin in condition.twins.items():
            yield from (str(condition.team[role]), twin.model)


def reveal(database: Database, names: Iterable[str]) -> None:
    """Put names in place of their aliases, so that one model or rater never counts as two.

    A command is put without its keys, also where an earlier release stored it with them.
    """
    known = {without_keys(name): short for name, short in _aliases(names).items()}
    hidden = {short: name for name, short in known.items()}
    if any(name.startswith("command:") for name in known):
        _unify_commands(database, hidden)
    texts = f"""SELECT design FROM conditions UNION ALL SELECT model || endpoint FROM endpoints
        UNION ALL SELECT DISTINCT served_by FROM bills WHERE served_by != ''
        UNION ALL SELECT CAST(data AS TEXT) FROM blobs WHERE hash IN ({_TWINS})"""
    ends = [short[short.rindex("#") :] for short in hidden]
    if hidden and any(end in text for (text,) in database.sql.execute(texts).fetchall() for end in ends):
        _respell(database, hidden)


def _unify_commands(database: Database, by_alias: Mapping[str, str]) -> None:
    """Give each command one spelling. Which of its words are known to be keys can depend on the environment."""
    stored = private_names(database)
    if other := {name: by_alias[short] for name, short in stored.items() if by_alias.get(short, name) != name}:
        database.sql.execute("PRAGMA secure_delete = ON")
        # A reply must stay, since later calls' keys hash it. Nothing depends on a program's errors.
        errors = """UPDATE calls
            SET response = json_replace(response, '$.stderr', replace(json_extract(response, '$.stderr'), ?, ?))
            WHERE endpoint LIKE 'this machine%' AND json_valid(response)"""
        database.sql.executemany(errors, ((key, REMOVED) for key in _stored_keys(other)))
        _respell(database, other)


def _respell(database: Database, names: Mapping[str, str]) -> None:
    in_json = _teach(sql := database.sql, names)
    served = f"SELECT number FROM bills WHERE served_by != {_HOLDERS['bills']['served_by']}"
    sql.execute(f"UPDATE calls SET response = in_json(response) WHERE ending IS NOT NULL AND bill IN ({served})")
    for table, spelled in _HOLDERS.items():
        if not _columns(sql, table):
            continue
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
    spelled = {response_model(old): response_model(new) for response_model in forms for old, new in names.items()}
    # The path /model is no part of maker/model.
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(spelled, key=len, reverse=True)))})")
    return lambda text: pattern.sub(lambda found: spelled[found[0]], text)


def _respell_design(design: dict[str, Any], spell: _Spelling) -> None:
    """No prompt holds these names. Other settings can be a prompt's own words, and stay."""
    settings, purpose = design["settings"], design.get("aside", {})
    for name in settings.keys() & design["files"].keys():
        settings[name] = spell(settings[name])
    for model in design["team"].values():
        model |= {part: spell(model[part]) for part in ("name", "route", "twin_of") if part in model}
    for holder, edits in ((settings, "patch"), (purpose, "before"), (purpose, "edits")):
        if holder.get(edits):
            holder[edits] = respell_patch(holder[edits], spell)


def _names_in_twin(twin: Mapping[str, Any]) -> list[str]:
    stated = [twin["model"], *(seat["settings"] for seat in twin["seats"])]
    return [value for part in stated for value in part.values() if isinstance(value, str)]
