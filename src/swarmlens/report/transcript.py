"""One trial as text, down to the exact prompt of any call."""

from collections.abc import Iterator
from itertools import chain, islice, starmap
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.report.exchanges import by_place
from swarmlens.report.marks import notices
from swarmlens.report.tables import cell
from swarmlens.store.database import reading
from swarmlens.store.journal import Call, Journal, Reply
from swarmlens.store.ledger import COMPLETE
from swarmlens.studies.replay import reopened
from swarmlens.studies.stored import StoredStudy
from swarmlens.text import printable
from swarmlens.trials.game import Line, Row
from swarmlens.trials.prompts import Prompts


def show_trial(study: StoredStudy, trial_id: str, call: int | None, prompts: bool, images: Path | None) -> str:
    design, trial = study.find(trial_id)
    with reading(study.folder) as database:
        calls, condition = by_place(Journal(database).calls(trial.number)), design.restore(database)
        if trial.status == COMPLETE:
            lines = study.game.transcript(*reopened(database, condition, trial))
        else:
            lines = [Line(f"step {p.step}, {p.kind}, agent {p.agent}", n, p) for n, p in enumerate(calls)]

    out = [f"Trial {trial.id}: {trial.status}", *notices([design.columns])]
    if call is None:
        out += [f"Settings: {_listed(design.columns)}", f"Measures: {_listed(trial.measures)}", ""]
    elif not (lines := list(islice((line for line in lines if line.number == call), 1))):
        raise InputError(f"trial {trial.id} has no entry #{call}; without --call, each entry is shown with its number")
    pictures: dict[str, bytes] = {}
    for line in lines:
        out.append(line.text if line.number is None else f"#{line.number} {line.text}")
        attempts = calls.get(line.place, []) if line.place else []
        for made, _ in attempts:
            pictures |= made.pictures
        if prompts or call is not None:
            out += chain(*starmap(_call, attempts)) if attempts else _unsent(line, condition.prompts)
    if images:
        images.mkdir(parents=True, exist_ok=True)
        for name, png in pictures.items():
            (images / f"{Path(name).name}.png").write_bytes(png)
    return printable("\n".join(out)) + "\n"


def _listed(row: Row) -> str:
    return ", ".join(f"{name}={cell(value)}" for name, value in row.items() if not isinstance(value, dict | None))


def _call(call: Call, reply: Reply) -> Iterator[str]:
    yield f"--- attempt {call.address.attempt + 1}: {call.model} at {call.endpoint}"
    yield f"--- parameters\n{call.parameters}"
    yield f"--- schema\n{call.schema or '(not sent)'}"
    yield from prompt_lines(call.system, list(call.pictures), call.user)
    yield f"--- reply ({reply.ending})\n{reply.text}"
    yield f"--- whole response\n{reply.response}\n"


def _unsent(line: Line, prompts: Prompts) -> Iterator[str]:
    if line.view:
        request = prompts.request(line.view(), schema="")
        yield "--- A simulated agent answered, so nothing was sent. A model in its seat would have got this."
        yield from prompt_lines(request.system, [picture.hash for picture in request.pictures], request.user + "\n")


def prompt_lines(system: str, pictures: list[str], user: str) -> Iterator[str]:
    yield f"--- system\n{system}\n--- user"
    yield from (f"[image {name}.png]" for name in pictures)
    yield user
