"""Reading a table with a row for each message: JSON Lines, JSON or CSV."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from swarmlens.errors import InputError
from swarmlens.programs.logs.cells import is_blank, name_in, order_of, prompt_in, recipients_in
from swarmlens.programs.logs.columns import LIST, REQUIRED, Columns, Layout, Row, listed, paths_in
from swarmlens.programs.logs.content import Content, as_text
from swarmlens.programs.logs.csv_rows import csv_rows
from swarmlens.programs.logs.doubts import Doubts
from swarmlens.programs.logs.files import is_json
from swarmlens.programs.logs.json_rows import JsonRows
from swarmlens.programs.logs.message import Message
from swarmlens.programs.logs.other_rows import OtherRows
from swarmlens.text import quote

_SYSTEM, _TOOL, _USER = ("system", "developer"), ("tool", "function"), ("user", "human")
_THOUGHTS = ("thinking", "thought", "thoughtevent", "reasoning")
_SPECIAL = {*_SYSTEM, *_TOOL, *_THOUGHTS}
_MARKS = ("role", "type", "event")
"""The columns that can say what sort of row one is."""


class Reading(NamedTuple):
    """How a table was read."""

    columns: dict[str, str]
    """The file's name for each of our columns that it has."""
    left_out: list[str]
    """The columns that were not read."""
    other_rows: int
    """The rows that were left out because they have no text, such as one that marks the start of a run."""
    first_other_row: str


class Table:
    """One file's rows as messages. `columns` maps our names to the file's, where they differ."""

    def __init__(self, path: Path, columns: Mapping[str, str]) -> None:
        self._path = path
        self._columns = Columns(columns)
        self._doubts = Doubts(self._columns)
        self._others = OtherRows(self._columns)
        self._first: dict[str, tuple[str, str]] = {}
        """For `trial` and `time`, the sort of value that the first row has, and where that is."""
        self._trial: str | None = None
        """That of the last message."""

    def messages(self) -> Iterator[tuple[str, Message]]:
        """Yield each message with its place in the file."""
        columns, others = self._columns, self._others
        for where, row in JsonRows(columns).rows(self._path) if is_json(self._path) else csv_rows(self._path, columns):
            try:
                for message in self._messages_in(where, row):
                    yield where, message
            except InputError as error:
                raise InputError(f"{where} {error}") from None
        others.check(has_messages=columns.used.keys() >= set(REQUIRED))
        missing = [theirs for ours, theirs in columns.stated.items() if theirs and ours not in columns.used]
        if self._trial is not None and missing:
            raise InputError(
                f"no row has the column {quote(missing[0])}; the unread ones are {listed(columns.left_out())}"
            )
        self._doubts.check_file()

    def reading(self) -> Reading:
        used = self._columns.used
        if "trial" not in used and self._doubts.trials > 1:
            used = used | {"trial": LIST}
        return Reading(used, self._columns.left_out(), self._others.count, self._others.first)

    def _messages_in(self, where: str, row: Row) -> list[Message]:
        """Return a row's message, after any results of tools that it holds."""
        columns, others = self._columns, self._others
        if not self._is_message(row):
            others.add(where, row, is_opening=self._trial is None)
            return []
        if others.heading:
            row = row | {name: value for name, value in others.heading.items() if is_blank(row.get(name))}
        layout = columns.layout(row)
        values = {ours: _joined(row, own) if len(own) > 1 else row[own[0]] for ours, own in layout.names.items()}
        named, time = name_in(values.get("trial"), "trial"), name_in(values.get("time"), "time")
        order, clock = order_of(time)
        self._check_alike("trial", "a trial" if named else "no trial", where)
        self._check_alike("time", clock, where)
        trial = named or ("0" if "trial" in columns.stated else str(row.get(LIST, "0")))
        if others.reopening and trial == self._trial and not named and "trial" not in columns.stated:
            raise InputError(
                f"may begin another run, since {others.reopening} is like a row before the first message; give each "
                "run a file of its own or a name in a column called trial, or add --column trial= if it is one run"
            )
        self._trial, others.reopening = trial, ""
        agent, text = name_in(values.get("agent"), "agent"), values.get("text")
        to = recipients_in(values["to"]) if "to" in values else ""
        prompt = prompt_in(values["prompt"]) if "prompt" in values else ()
        if agent and isinstance(text, str) and _is_plain(row, layout, text):
            found = [Message(trial, agent, text, order, time, to, prompt)]  # Most rows need no taking apart.
        else:
            found = self._taken_apart(row, layout, text, Message(trial, agent, "", order, time, to, prompt))
        if found[-1].origin == "agent":
            self._doubts.check_row(where, row, layout, found[-1])
        return found

    def _is_message(self, row: Row) -> bool:
        """Say whether a row has a text, or an agent with an empty text or with tool calls."""
        columns = self._columns
        texts = columns.find("text", row)
        if texts and not is_blank(row[texts[0]]):
            return True
        agents = columns.find("agent", row)
        if texts and agents and not is_blank(row[agents[0]]):
            return True
        return any(row.get(columns.beside_text(field)) for field in ("tool_calls", "function_call", "tool_call_id"))

    def _taken_apart(self, row: Row, layout: Layout, text: object, message: Message) -> list[Message]:
        fields = {field: row[name] for field, name in layout.chat.items() if not is_blank(row[name])}
        source = "role" if "role" in fields else "type"
        role, content = as_text(fields.get(source)).strip().lower(), Content()
        content.add(None if is_blank(text) else text)
        taken = content.add_fields(fields)
        said, thinking = content.words()
        whole = message._replace(text=said, calls=content.calls, thinking=thinking)
        if role in _TOOL or "tool_call_id" in fields:
            whole = message._replace(text=said, origin="tool result", call_id=as_text(fields.get("tool_call_id")))
            taken += [source, "tool_call_id"]
        elif role in _SYSTEM and message.agent.lower() in ("", role):
            whole = message._replace(agent="", text=said, origin="script")
            taken.append(source)
        elif marks := [field for field in _MARKS if as_text(fields.get(field)).lower() in _THOUGHTS]:
            whole = whole._replace(text="", thinking="\n".join(filter(None, [thinking, said])))
            taken += marks
        self._columns.note((), (layout.chat[field] for field in taken if field in layout.chat))
        found = [message._replace(text=text, origin="tool result", call_id=call) for call, text in content.results]
        if found and not (said or thinking or content.calls):
            return found
        if whole.origin == "agent" and not whole.agent:
            if role not in _USER:
                raise InputError(self._describe_no_agent(row))
            whole = whole._replace(agent=role)
        if "agent" not in self._columns.used:
            self._others.sample(row)
        return [*found, whole]

    def _describe_no_agent(self, row: Row) -> str:
        if theirs := self._columns.used.get("agent"):
            return f"has nothing in the column {quote(theirs)}, so its agent is unknown; fill that in or delete the row"
        return self._columns.describe_lack(self._columns.lacking(row), paths_in(row))

    def _check_alike(self, column: str, sort: str, where: str) -> None:
        """Refuse a column that is only partly filled in, since any guess could misplace a message."""
        first_sort, first_where = self._first.setdefault(column, (sort, where))
        if sort != first_sort:
            theirs = quote(self._columns.used[column])
            raise InputError(
                f"has {sort}, but {first_where} has {first_sort}; mend the column {theirs}, or add --column {column}="
            )


def _is_plain(row: Row, layout: Layout, text: str) -> bool:
    """Say whether a row is sure to hold nothing but its agent's words."""
    for field, name in layout.chat.items():
        if row[name] and (field not in _MARKS or str(row[name]).strip().lower() in _SPECIAL):
            return False
    return "<" not in text and not text.startswith("[")


def _joined(row: Row, names: list[str]) -> str:
    return " ".join(name_in(row[name], "trial or time") for name in names)
