"""Vetting a journal that someone else wrote, before anything is read from it or copied."""

import io
import json
import re
import zlib
from collections import deque
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import TypeAdapter

from swarmlens.archives.archive import MAX_JSON_BYTES, Archive
from swarmlens.core.settings import Source
from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.request import Picture, ToolSpec
from swarmlens.programs.logs.game import Log
from swarmlens.report.patches import patches_listing
from swarmlens.runner.privacy import private_names
from swarmlens.runner.stored import GameOf, StoredStudy
from swarmlens.store.database import FILE_NAME, Database, blob_name, previewing, reading
from swarmlens.store.histories import Histories, StoredMessage
from swarmlens.store.ledger import COMPLETE, Ledger
from swarmlens.store.schema import tables_added_after
from swarmlens.text import brief, quote

# A worst case's tokens are a guess, and need not be whole.
_TYPES = {"TEXT": "'text'", "BLOB": "'blob'", "INTEGER": "'integer', 'real'", "REAL": "'real'"}
_AMOUNTS = "guess, input, cache_read, cache_write, output, ifnull(dollars, 0), ifnull(charged, 0)"
_MESSAGE, _TOOL = TypeAdapter(StoredMessage), TypeAdapter(ToolSpec)
_REPLY = TypeAdapter(tuple[list[tuple[str, str, str]], str | None])
# Each query finds what a journal cannot have.
_FAULTS = {
    # It would let a later run spend past its cap.
    "a bill that is negative or endless": f"bills WHERE min({_AMOUNTS}) < 0 OR max({_AMOUNTS}) > 1e12",
    "a trial of no condition": "trials WHERE condition NOT IN (SELECT id FROM conditions)",
    "a seed that is not a whole number from 0": "trials WHERE seed < 0 OR typeof(seed) != 'integer'",
    "a trial that lacks its record or measures": f"""trials WHERE (counted OR status = '{COMPLETE}') AND NOT (
        status = '{COMPLETE}' AND measures IS NOT NULL AND number IN (SELECT trial FROM records))""",
    "a call that lacks its bill, prompt or reply": """calls WHERE bill NOT IN (SELECT number FROM bills)
        OR system NOT IN (SELECT hash FROM blobs) OR schema NOT IN (SELECT hash FROM blobs)
        OR ending NOT IN ('finished', 'cut_off', 'refused') OR NOT time BETWEEN 0 AND 1e11
        OR (ending IS NOT NULL AND (response IS NULL OR json_type(text) IS NOT 'text'))""",
    "a turn that lacks its call, history or tools": """turns WHERE call NOT IN (SELECT number FROM calls)
        OR (history IS NOT NULL AND history NOT IN (SELECT hash FROM histories))
        OR (tools IS NOT NULL AND tools NOT IN (SELECT hash FROM blobs)) OR (tool_calls IS NULL) != (native IS NULL)""",
    "two calls with one bill": "calls GROUP BY bill HAVING count(*) > 1",
    "a use of a call that has no reply": """uses WHERE trial NOT IN (SELECT number FROM trials)
        OR call NOT IN (SELECT number FROM calls WHERE ending IS NOT NULL)""",
}


def vetted(archive: Archive, folder: Path, game_of: GameOf) -> StoredStudy:
    """Unpack an archive's journal into an empty folder, and return its study if every part of it can be read."""
    with previewing(folder) as model, (folder / FILE_NAME).open("wb") as file:
        layout = _layout(model)
        file.writelines(archive.chunks(FILE_NAME))
    try:
        with reading(folder) as database:
            database.sql.execute("PRAGMA trusted_schema = OFF")
            _vet_tables(database, layout)
            _vet_contents(database)
            private_names(database)  # A merge reads these from every design, also from those that are set aside.
        study = StoredStudy(folder, game_of)
        sources = {name for name, field in study.game.settings.model_fields.items() if field.annotation is Source}
        with reading(folder) as database:
            ledger = Ledger(database)
            for design in (*study.designs, *study.patches):
                # A setting whose files are not stored would be read from the receiver's disk.
                for name in sources & design.stored["settings"].keys() - design.stored["files"].keys():
                    raise InputError(f"the files of the setting {name} are missing")
                design.restore(database)
                for trial in ledger.complete(design.id):
                    record = study.game.record.model_validate_json(ledger.record(trial.number))
                    if isinstance(record, Log):
                        deque(record.trace(folder, trial.number).events(), maxlen=0)  # Reading checks each entry.
        study.samples()
        patches_listing(study)
    except Exception as error:  # Stored JSON of the wrong shape can fail in any way.
        said = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(
            f"its journal is not sound ({brief(said.replace(str(folder / FILE_NAME), FILE_NAME))})"
        ) from None
    return study


def _layout(database: Database) -> dict[str, list[tuple[str, str, int, int, int]]]:
    """Each table's columns. A view or a trigger, which would be the sender's code, shows as a table with none."""
    columns = 'SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(?)'
    entries = database.sql.execute("SELECT name, rootpage > 0 FROM sqlite_master WHERE type != 'index'").fetchall()
    return {name: database.sql.execute(columns, (name,)).fetchall() if stored else [] for name, stored in entries}


def _vet_tables(database: Database, layout: dict[str, list[tuple[str, str, int, int, int]]]) -> None:
    sql = database.sql
    newer = tables_added_after(database.format)
    layout = {table: columns for table, columns in layout.items() if table not in newer}
    if _layout(database) != layout:
        raise InputError("its tables are not those of a SwarmLens store")
    sql.execute("PRAGMA ignore_check_constraints = ON")
    if sql.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise InputError("the file is damaged")
    for table, columns in layout.items():
        wrong = (f"typeof({name}) NOT IN ('null', {_TYPES[kind]})" for name, kind, *_ in columns)
        if sql.execute(f"SELECT 1 FROM {table} WHERE {' OR '.join(wrong)}").fetchone():
            raise InputError(f"a value of the wrong type in {table}")
    for fault, query in _FAULTS.items():
        if sql.execute(f"SELECT 1 FROM {query}").fetchone():
            raise InputError(fault)


def _vet_contents(database: Database) -> None:
    sql, blobs = database.sql, set()
    # A blob under a false name would take the place of the prompt or image that a later run stores.
    for name, data in sql.execute("SELECT * FROM blobs"):
        if name != blob_name(data) and name != _picture(data).hash:
            raise InputError(f"the file {quote(name)} does not have that hash")
        blobs.add(name)
    for (pictures,) in sql.execute("SELECT DISTINCT pictures FROM calls"):
        if not blobs.issuperset(pictures.split()):
            raise InputError("a call that lacks its image")
    _vet_conversations(database, blobs)
    for (data,) in sql.execute("SELECT data FROM records"):
        (inflater := zlib.decompressobj()).decompress(data, MAX_JSON_BYTES)
        if not inflater.eof:
            raise InputError(f"a record that is cut short, or larger than {MAX_JSON_BYTES:,} bytes")
    for condition, stored in sql.execute("SELECT * FROM conditions"):
        design = json.loads(stored)
        # Ids and the names of templates become the names of files.
        if not re.fullmatch(r"[a-z2-7]{10}", condition) or not all(
            re.fullmatch(r"[\w-]+\.txt", name) for name in design["files"]["prompts"]
        ):
            raise InputError(f"an unsafe name in condition {quote(condition)}")
        # A stored model says how it is sampled, and never where a key is read or sent.
        for model in (model for model in design["team"].values() if "route" in model):
            for option in sorted(model.keys() - Model(**model).identity.keys()):
                raise InputError(f"a model that states {option}")


def _vet_conversations(database: Database, blobs: set[str]) -> None:
    sql, histories, sound = database.sql, Histories(database), set[str]()
    # Reading a history checks its hashes. One under a false name would take the place of a later run's.
    for (history,) in sql.execute("SELECT hash FROM histories"):
        for link in histories.links(history, known=sound):
            if not blobs.issuperset(_MESSAGE.validate_python(link.message).pictures):
                raise InputError("a message that lacks its image")
            sound.add(link.hash)
    for (tools,) in sql.execute("SELECT DISTINCT tools FROM turns WHERE tools IS NOT NULL"):
        for tool in json.loads(database.get(tools)):
            _TOOL.validate_python(tool)
    for tool_calls, native in sql.execute("SELECT tool_calls, native FROM turns WHERE native IS NOT NULL"):
        _REPLY.validate_python((json.loads(tool_calls), json.loads(native)))


def _picture(png: bytes) -> Picture:
    return Picture(np.asarray(Image.open(io.BytesIO(png), formats=["PNG"])))
