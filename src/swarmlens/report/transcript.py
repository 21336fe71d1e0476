"""One trial as text, down to the exact prompt of any call."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from swarmlens.core.prompts import Prompts
from swarmlens.core.results.samples import Row
from swarmlens.core.trace import Event, Narration, Trace
from swarmlens.defences.desk import SIDE_QUESTIONS, side_place
from swarmlens.errors import InputError
from swarmlens.files import write_whole
from swarmlens.models.calls import spelled_tools, stored_message
from swarmlens.models.request import Request
from swarmlens.report.exchanges import by_place, described_tools, heading_of, with_tool_calls
from swarmlens.report.marks import notices
from swarmlens.report.tables import cell
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import Database, reading
from swarmlens.store.histories import Histories, StoredMessage
from swarmlens.store.journal import Call, Journal, Reply
from swarmlens.store.ledger import COMPLETE
from swarmlens.text import printable


def show_trial(study: StoredStudy, trial_id: str, call: int | None, prompts: bool, images: Path | None) -> str:
    design, trial = study.find(trial_id)
    out = [f"Trial {trial.id}: {trial.status}", *notices([design.columns])]
    with reading(study.folder) as database:
        condition = design.restore(database)
        if trial.status == COMPLETE:
            played = RecordedTrial.read(study.folder, database, design, condition, trial)
            trace, calls = played.trace, by_place(played.calls(database))
        else:
            calls = by_place(Journal(database).calls(trial.number))
            trace = Trace(
                lambda: (Event(entry, place, None, None, "(unfinished)") for entry, place in enumerate(calls))
            )
        shown: Iterable[Event | Narration] = trace.narrated()
        if call is None:
            out += [f"Settings: {_listed(design.columns)}", f"Measures: {_listed(trial.measures)}", ""]
        elif event := trace.find(call):
            shown = [event]
        else:
            raise InputError(
                f"trial {trial.id} has no entry #{call}; without --call, each entry is shown with its number"
            )
        printer = _CallPrinter(database)
        for item in shown:
            if isinstance(item, Narration):
                out.append(item)
                continue
            out.append(f"#{item.entry} {trace.line(item)}")
            attempts = calls.get(item.place, [])
            spelled = [text for made, reply in attempts for text in printer.lines(made, reply, item.entry)]
            if prompts or call is not None:
                out += spelled if attempts else _unsent(item, condition.prompts)
                for kind, heading in SIDE_QUESTIONS.items():
                    for made, reply in calls.get(side_place(item.place, kind), []):
                        out += [f"== {heading}", *printer.lines(made, reply, item.entry)]
    if images:
        images.mkdir(parents=True, exist_ok=True)
        for name, png in printer.pictures.items():
            write_whole(images / f"{Path(name).name}.png", png)
    return printable("\n".join(out)) + "\n"


def _listed(row: Row) -> str:
    return ", ".join(f"{name}={cell(value)}" for name, value in row.items() if not isinstance(value, dict | None))


class _CallPrinter:
    """Spells calls out. A history's messages are printed once, since each of its calls repeats all the earlier ones."""

    def __init__(self, database: Database) -> None:
        self.pictures: dict[str, bytes] = {}
        """The pictures of the calls so far."""
        self._database = database
        self._printed: dict[str, tuple[int, int | None]] = {}
        """For each history, its number of messages and the entry under which the last one is."""

    def lines(self, call: Call, reply: Reply, entry: int | None) -> Iterator[str]:
        yield f"--- {'call' if call.history else 'attempt'} {call.address.attempt + 1}: {call.model} at {call.endpoint}"
        yield f"--- parameters\n{call.parameters}"
        yield f"--- schema\n{call.schema or '(not sent)'}"
        yield from _tool_lines(call.tools)
        if call.history:
            yield from self._history(call.history, entry)
        else:
            self.pictures |= call.pictures
            yield from _message_lines(StoredMessage("system", call.system))
            yield from _message_lines(StoredMessage("user", call.user, list(call.pictures)))
        yield f"--- reply ({reply.ending})\n{with_tool_calls(reply.text, reply.tool_calls)}"
        yield f"--- whole response\n{reply.response}\n"

    def _history(self, history: str, entry: int | None) -> Iterator[str]:
        links, length = Histories(self._database).links(history, known=self._printed), 0
        if earlier := links[0].earlier if links else history:
            length, where = self._printed[earlier]
            yield f"--- the history up to message {length:,}, as under #{where}"
        for number, link in enumerate(links, start=length + 1):
            self._printed[link.hash] = (number, entry)
            self.pictures |= {name: self._database.get(name) for name in link.message.pictures}
            yield from _message_lines(link.message)


def _unsent(event: Event, prompts: Prompts) -> Iterator[str]:
    if event.prompt is not None:
        yield f"--- the prompt, as the log holds it\n{event.prompt}\n"
    elif event.view:
        yield "--- A simulated agent answered, so nothing was sent. A model in its seat would have got this."
        yield from prompt_lines(prompts.request(event.view()))
        yield ""


def prompt_lines(request: Request) -> Iterator[str]:
    """Spell out a request that is not in the journal."""
    yield from _tool_lines(spelled_tools(request.tools))
    for message in request.messages:
        yield from _message_lines(stored_message(message))


def _tool_lines(tools: str | None) -> Iterator[str]:
    if tools:
        yield f"--- tools\n{described_tools(tools)}"


def _message_lines(message: StoredMessage) -> Iterator[str]:
    yield f"--- {heading_of(message)}"
    yield from (f"[image {name}.png]" for name in message.pictures)
    yield with_tool_calls(message.text, message.tool_calls)
