"""The journal of calls: the cache, the resume file and the replay engine."""

import json
import time
from functools import cache
from typing import Literal, NamedTuple

from swarmlens.store.database import Database, stored_json
from swarmlens.store.histories import Histories
from swarmlens.store.histories import ToolCall as ToolCall

Ending = Literal["finished", "cut_off", "refused"]


class Address(NamedTuple):
    """Which draw a call is. It does not depend on the order in which calls finish."""

    seed: int
    draw: int
    agent: int
    kind: str
    step: int
    attempt: int


class Usage(NamedTuple):
    """Tokens, in buckets that do not overlap. Output includes reasoning."""

    input: float
    cache_read: float
    cache_write: float
    output: float

    @property
    def prompt(self) -> float:
        return self.input + self.cache_read + self.cache_write


class Reply(NamedTuple):
    text: str
    ending: Ending
    response: str
    """The service's whole response. The fields below are read from it when it arrives, and go into its bill."""
    served_by: str = ""
    usage: Usage | None = None
    """None when the service reports none, which means unknown and not zero."""
    charged: float | None = None
    """Dollars, if the service says."""
    tool_calls: tuple[ToolCall, ...] = ()
    native: str | None = None
    """What the service needs sent back unchanged, such as signed thinking, as JSON tagged with its wire format."""
    service_tier: str | None = None
    """The tier that served the call, in the service's own word, if it says."""


class Call(NamedTuple):
    """All that was sent. The prompt is either `system`, `user` and `pictures`, or else a `history`."""

    address: Address
    model: str
    endpoint: str
    parameters: str
    system: str
    user: str
    pictures: dict[str, bytes]
    """PNG files by the hash of their pixels."""
    schema: str
    history: str | None = None
    """The hash under which `Histories` holds the messages."""
    tools: str | None = None
    """JSON: a list with each tool's name, description and parameters."""


_REPLY = "text, ending, response, tool_calls, native"
_TURNS = "LEFT JOIN turns ON turns.call = number"


def _reply(text: str, ending: Ending, response: str, tool_calls: str | None, native: str | None) -> Reply:
    if tool_calls is None or native is None:
        return Reply(stored_json(text), ending, response)
    calls = tuple(ToolCall(*call) for call in stored_json(tool_calls))
    return Reply(stored_json(text), ending, response, tool_calls=calls, native=stored_json(native))


class Journal:
    """What a model wrote is stored as JSON, since it can hold code points that UTF-8 cannot."""

    def __init__(self, database: Database) -> None:
        self.histories = Histories(database)
        self._database = database
        self._sql = database.sql

    def find(self, key: bytes) -> tuple[int, Reply] | None:
        """Return the number and the reply of a call, if it has been answered."""
        query = f"SELECT number, {_REPLY} FROM calls {_TURNS} WHERE key = ? AND ending IS NOT NULL"
        row = self._sql.execute(query, (key,)).fetchone()
        return None if row is None else (row[0], _reply(*row[1:]))

    def enter(self, key: bytes, call: Call, bill: int, batch: int | None = None) -> None:
        """Enter a call that has no reply yet."""
        put = self._database.put
        pictures = " ".join(put(png, name) for name, png in call.pictures.items())
        sent = (call.parameters, put(call.system.encode()), call.user, pictures, put(call.schema.encode()))
        values = (key, time.time(), bill, batch, *call.address, call.model, call.endpoint, *sent)
        entered = self._sql.execute(f"INSERT INTO calls VALUES (NULL{', ?' * len(values)}, NULL, NULL, NULL)", values)
        if call.history:
            turn = (entered.lastrowid, call.history, put(call.tools.encode()) if call.tools else None)
            self._sql.execute("INSERT INTO turns (call, history, tools) VALUES (?, ?, ?)", turn)
        self._sql.execute("INSERT OR IGNORE INTO endpoints VALUES (?, ?)", (call.model, call.endpoint))

    def answer(self, key: bytes, reply: Reply) -> None:
        update = "UPDATE calls SET (text, ending, response) = (?, ?, ?) WHERE key = ?"
        self._sql.execute(update, (json.dumps(reply.text), reply.ending, reply.response, key))
        if reply.tool_calls or reply.native is not None:
            self._sql.execute(
                "INSERT INTO turns (call, tool_calls, native) SELECT number, ?, ? FROM calls WHERE key = ? "
                "ON CONFLICT DO UPDATE SET tool_calls = excluded.tool_calls, native = excluded.native",
                (json.dumps(reply.tool_calls), json.dumps(reply.native), key),
            )

    def withdraw(self, key: bytes) -> None:
        """Remove a call that will get no reply, so that it can be entered again."""
        unanswered = "FROM calls WHERE key = ? AND ending IS NULL"
        self._sql.execute(f"DELETE FROM turns WHERE call = (SELECT number {unanswered})", (key,))
        self._sql.execute(f"DELETE {unanswered}", (key,))

    def commit(self) -> None:
        """Commit what was written, so that killing the process loses none of it."""
        self._sql.commit()

    def link(self, trial: int, call: int) -> None:
        """Note that a trial used a call. Trials that share a seed can share calls."""
        if self._database.writable:
            self._sql.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (trial, call))

    def calls(self, trial: int) -> list[tuple[Call, Reply]]:
        """Return the calls that a trial used, in order of place."""
        rows = self._sql.execute(
            f"SELECT {', '.join(Address._fields + Call._fields[1:])}, {_REPLY} "
            f"FROM uses JOIN calls ON uses.call = number {_TURNS} WHERE trial = ? ORDER BY step, agent, kind, attempt",
            (trial,),
        )
        blob = cache(self._database.get)
        text = cache(lambda name: blob(name).decode())
        calls = []
        for row in rows:
            model, endpoint, parameters, system, user, pictures, schema, history, tools = row[6:15]
            prompt = (text(system), user, {name: blob(name) for name in pictures.split()}, text(schema))
            call = Call(Address(*row[:6]), model, endpoint, parameters, *prompt, history, tools and text(tools))
            calls.append((call, _reply(*row[15:])))
        return calls

    def newest(self) -> int:
        """Return the number of the latest call."""
        return int(self._sql.execute("SELECT max(number) FROM calls").fetchone()[0] or 0)

    def used(self, trial: int) -> list[tuple[int, tuple[int, str, int]]]:
        """Return the number, agent, kind and step of each call that a trial used."""
        query = "SELECT number, agent, kind, step FROM uses JOIN calls ON call = number WHERE trial = ?"
        return [(row[0], row[1:]) for row in self._sql.execute(query, (trial,))]

    def period(self, condition: str) -> tuple[float, float] | None:
        """Return the times of the first and last calls of a condition's counted trials, in seconds since 1970."""
        first, last = self._sql.execute(
            "SELECT min(time), max(time) FROM trials JOIN uses ON trial = trials.number "
            "JOIN calls ON call = calls.number WHERE condition = ? AND counted",
            (condition,),
        ).fetchone()
        return None if first is None else (first, last)

    def seeds(self) -> set[tuple[str, int]]:
        """Return each model's name with each seed for which it has calls."""
        return set(self._sql.execute("SELECT DISTINCT model, seed FROM calls"))

    def holds(self, key: bytes) -> bool:
        """Say whether a call is answered, or is owed by a batch."""
        return bool(self._sql.execute("SELECT 1 FROM calls WHERE key = ?", (key,)).fetchone())

    def endpoints(self) -> dict[str, str]:
        """Return where each model that has been called is served."""
        return dict(self._sql.execute("SELECT * FROM endpoints"))

    def move(self, model: str, endpoint: str) -> None:
        self._sql.execute("UPDATE endpoints SET endpoint = ? WHERE model = ?", (endpoint, model))
