"""What goes into an archive."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from itertools import chain
from typing import Any

from swarmlens.errors import InputError
from swarmlens.exchange.archive import MAX_MEMBERS, chunks
from swarmlens.exchange.published import DATA, tables_of
from swarmlens.report.formats import aligned, csv_file
from swarmlens.store.database import FILE_NAME, Database
from swarmlens.store.journal import Address, Journal
from swarmlens.store.labels import Label, Labels
from swarmlens.store.ledger import COMPLETE, Ledger, StoredTrial
from swarmlens.studies.condition import Design
from swarmlens.studies.playing import seat
from swarmlens.studies.replay import Recorded
from swarmlens.studies.stored import StoredStudy
from swarmlens.trials.game import Row
from swarmlens.trials.trial import Place

MAX_MESSAGES = 50_000_000
_ENTRY = ("trial", "condition", "seed", "simulated", "number", *Place._fields, "answer", "text")
_CALL = ("model", "attempts", "ending", "reply")
_NO_CALL = (None, 0, None, None)


def members(study: StoredStudy, database: Database, messages: bool) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Each member's name and contents. `study` must be a copy that nothing writes to."""
    _check_size(study, database, messages)
    tables, ledger = tables_of(study), Ledger(database)
    conditions = [{"id": design.id, "columns": design.columns, "team": design.team} for design in study.designs]
    about = study.heading._asdict() | {"swarmlens": version("swarmlens"), "notes": study.notes()}
    yield "study.json", _json(about | {"spending": study.spending, "conditions": conditions}, indent=1)
    yield DATA, _json(tables)
    yield "trials.csv", csv_file(*aligned(tables["trials"].__iter__, ["trial"]))
    if messages:
        entries = chain.from_iterable(_messages(study, database, design) for design in study.designs)
        yield "messages.csv", csv_file(_ENTRY + _CALL, entries)
    labels = ((f"{d.id}-{label.seed}", d.id, *label) for d in study.designs for label in Labels(database).of(d.id))
    yield "labels.csv", csv_file(("trial", "condition", *Label._fields), labels)
    yield "patches.csv", csv_file(*aligned(study.patch_rows, ["trial", "original", "edits"]))
    for design in study.designs:
        for name, blob in design.stored["files"]["prompts"].items():
            yield f"prompts/{design.id}/{name}", [database.get(blob)]
        for trial in _complete(study, design):
            transcript = {"trial": trial.id, "condition": design.id, "seed": trial.seed}
            transcript |= {"simulated": design.columns["simulated"], "record": json.loads(ledger.record(trial.number))}
            yield f"transcripts/{trial.id}.json", _json(transcript | {"calls": list(_calls(database, trial))})
    yield FILE_NAME, chunks(study.folder / FILE_NAME)


def _complete(study: StoredStudy, design: Design) -> list[StoredTrial]:
    return [trial for trial in study.trials[design.id] if trial.status == COMPLETE]


def _calls(database: Database, trial: StoredTrial) -> Iterator[Row]:
    query = f"SELECT {', '.join(Address._fields)}, time FROM uses JOIN calls ON call = number WHERE trial = ?"
    times = {Address(*address): time for *address, time in database.sql.execute(query, (trial.number,))}
    for call, reply in Journal(database).calls(trial.number):
        place = {name: getattr(call.address, name) for name in (*Place._fields, "attempt")}
        sent = {"time": times[call.address], "model": call.model, "parameters": call.parameters}
        prompt = {"system": call.system, "user": call.user, "images": list(call.pictures)}
        yield place | sent | prompt | {"reply": reply.text, "ending": reply.ending}


def _messages(study: StoredStudy, database: Database, design: Design) -> Iterator[tuple[object, ...]]:
    """Each entry of each transcript, as `swarmlens show` numbers them, with the last reply behind it."""
    condition, journal, trials = design.restore(database), Journal(database), _complete(study, design)
    for trial, (_, record) in zip(trials, study.records(trials), strict=True):
        last = {}
        for call, reply in journal.calls(trial.number):
            at = call.address
            last[at.agent, at.kind, at.step] = call.model, at.attempt + 1, reply.ending, reply.text
        seated, _ = seat(condition, trial.seed, trial.number, Recorded(journal), may_compile=True)
        lead = trial.id, design.id, trial.seed, design.columns["simulated"]
        for text, number, place, _, answer, _ in study.game.transcript(condition.settings, seated, record):
            if place:
                yield *lead, number, *place, answer, text, *last.get(place, _NO_CALL)


def _check_size(study: StoredStudy, database: Database, messages: bool) -> None:
    played = [(design.restore(database).settings, len(_complete(study, design))) for design in study.designs]
    if sum(trials for _, trials in played) >= MAX_MEMBERS:
        raise InputError(f"an archive holds fewer than {MAX_MEMBERS:,} trials; copy the folder instead")
    most = sum(trials * study.game.most_questions(settings) for settings, trials in played)
    if messages and most > MAX_MESSAGES:
        raise InputError(
            f"messages.csv could have {most:,} rows and the limit is {MAX_MESSAGES:,}; add --no-messages, which "
            "leaves out only that file"
        )


def _json(value: Mapping[str, Any], indent: int | None = None) -> list[bytes]:
    return [json.dumps(value, indent=indent).encode(), b"\n"]
