"""What goes into an archive."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

from swarmlens.archives.archive import MAX_MEMBERS, chunks
from swarmlens.archives.messages import messages_csv
from swarmlens.archives.published import DATA, INTERVALS, tables_of
from swarmlens.core.questions import Place
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.report.formats import aligned, csv_file
from swarmlens.report.patches import patches_listing
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import FILE_NAME, Database, blob_name
from swarmlens.store.histories import Histories, Link
from swarmlens.store.journal import Address, Journal
from swarmlens.store.labels import Label, Labels
from swarmlens.store.ledger import Ledger, StoredTrial


def members(study: StoredStudy, database: Database, messages: bool) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Each member's name and contents. `study` must be a copy that nothing writes to."""
    if database.sql.execute("SELECT count(*) FROM records").fetchone()[0] >= MAX_MEMBERS:
        raise InputError(f"an archive holds fewer than {MAX_MEMBERS:,} trials; copy the folder instead")
    entries = messages_csv(study, database) if messages else None
    tables, ledger = tables_of(study), Ledger(database)
    conditions = [{"id": design.id, "columns": design.columns, "team": design.team} for design in study.designs]
    about = study.heading._asdict() | {
        "swarmlens": version("swarmlens"),
        "intervals": INTERVALS,
        "notes": study.notes(),
    }
    yield "study.json", _json(about | {"spending": study.spending, "conditions": conditions}, indent=1)
    yield DATA, _json(tables)
    yield "trials.csv", csv_file(*aligned(tables["trials"].__iter__, ["trial"]))
    if entries:
        yield "messages.csv", entries
    labels = ((f"{d.id}-{label.seed}", d.id, *label) for d in study.designs for label in Labels(database).of(d.id))
    yield "labels.csv", csv_file(("trial", "condition", *Label._fields), labels)
    yield "patches.csv", csv_file(*aligned(patches_listing(study).rows.__iter__, ["trial", "original", "edits"]))
    for design in study.designs:
        for name, blob in design.stored["files"]["prompts"].items():
            yield f"prompts/{design.id}/{name}", [database.get(blob)]
        for trial in ledger.complete(design.id):
            transcript = {"trial": trial.id, "condition": design.id, "seed": trial.seed}
            transcript |= {"simulated": design.columns["simulated"], "record": json.loads(ledger.record(trial.number))}
            yield f"transcripts/{trial.id}.json", _json(transcript | _calls(database, trial))
    yield FILE_NAME, chunks(study.folder / FILE_NAME)


def _calls(database: Database, trial: StoredTrial) -> dict[str, Any]:
    """Return a trial's calls, and beside them each chat history and set of tools once, by hash."""
    calls, histories, tools = list[Row](), dict[str, Row](), dict[str, object]()
    query = f"SELECT {', '.join(Address._fields)}, time FROM uses JOIN calls ON call = number WHERE trial = ?"
    times = {Address(*address): time for *address, time in database.sql.execute(query, (trial.number,))}
    for call, reply in Journal(database).calls(trial.number):
        place = {name: getattr(call.address, name) for name in (*Place._fields, "attempt")}
        sent = {"time": times[call.address], "model": call.model, "parameters": call.parameters}
        prompt: Row = {"system": call.system, "user": call.user, "images": list(call.pictures)}
        if call.history:
            prompt = {"history": call.history}
            for link in Histories(database).links(call.history, known=histories):
                histories[link.hash] = _message(link)
        if call.tools:
            prompt["tools"] = name = blob_name(call.tools.encode())
            tools[name] = json.loads(call.tools)
        answer: Row = {"reply": reply.text, "ending": reply.ending}
        if reply.tool_calls:
            answer["tool_calls"] = [tool_call._asdict() for tool_call in reply.tool_calls]
        calls.append(place | sent | prompt | answer)
    if not histories:
        return {"calls": calls}
    return {"calls": calls, "histories": histories, "tools": tools}


def _message(link: Link) -> Row:
    """Return a history's last message. Like the service's whole response, `native` is only in the journal."""
    message = link.message
    return {
        "earlier": link.earlier,
        "role": message.role,
        "text": message.text,
        "images": message.pictures,
        "tool_calls": [tool_call._asdict() for tool_call in message.tool_calls],
        "tool_call_id": message.tool_call_id,
        "is_error": message.is_error,
    }


def _json(value: Mapping[str, Any], indent: int | None = None) -> list[bytes]:
    return [json.dumps(value, indent=indent).encode(), b"\n"]
