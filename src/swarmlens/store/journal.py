"""The journal of calls: the cache, the resume file and the replay engine."""

import json
import time
from typing import Literal, NamedTuple

from swarmlens.store.database import Database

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


class ToolCall(NamedTuple):
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str
    """The JSON text as the model wrote it, which may be broken."""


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
    """All that was sent."""

    address: Address
    model: str
    endpoint: str
    parameters: str
    system: str
    user: str
    pictures: dict[str, bytes]
    """PNG files by the hash of their pixels."""
    schema: str


class Journal:
    """A reply's text is stored as a JSON string, since a model can write code points that UTF-8 cannot hold."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._sql = database.sql

    def find(self, key: bytes) -> tuple[int, Reply] | None:
        query = "SELECT number, text, ending, response FROM calls WHERE key = ? AND ending IS NOT NULL"
        row = self._sql.execute(query, (key,)).fetchone()
        return None if row is None else (row[0], Reply(json.loads(row[1]), row[2], row[3]))

    def enter(self, key: bytes, call: Call, bill: int, batch: int | None = None) -> None:
        """Enter a call that has no reply yet."""
        put = self._database.put
        pictures = " ".join(put(png, name) for name, png in call.pictures.items())
        sent = (call.parameters, put(call.system.encode()), call.user, pictures, put(call.schema.encode()))
        values = (key, time.time(), bill, batch, *call.address, call.model, call.endpoint, *sent)
        self._sql.execute(f"INSERT INTO calls VALUES (NULL{', ?' * len(values)}, NULL, NULL, NULL)", values)
        self._sql.execute("INSERT OR IGNORE INTO endpoints VALUES (?, ?)", (call.model, call.endpoint))

    def answer(self, key: bytes, reply: Reply) -> None:
        update = "UPDATE calls SET (text, ending, response) = (?, ?, ?) WHERE key = ?"
        self._sql.execute(update, (json.dumps(reply.text), reply.ending, reply.response, key))

    def withdraw(self, key: bytes) -> None:
        self._sql.execute("DELETE FROM calls WHERE key = ? AND ending IS NULL", (key,))

    def commit(self) -> None:
        """Once this returns, killing the process loses nothing that was written."""
        self._sql.commit()

    def link(self, trial: int, call: int) -> None:
        """Note that a trial used a call. Trials that share a seed can share calls."""
        if self._database.writable:
            self._sql.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (trial, call))

    def calls(self, trial: int) -> list[tuple[Call, Reply]]:
        rows = self._sql.execute(
            f"SELECT {', '.join(Address._fields + Call._fields[1:])}, text, ending, response "
            "FROM uses JOIN calls ON call = number WHERE trial = ? ORDER BY step, agent, kind, attempt",
            (trial,),
        )
        get = self._database.get
        calls = []
        for *address, model, endpoint, parameters, system, user, pictures, schema, text, ending, body in rows:
            sent = (get(system).decode(), user, {name: get(name) for name in pictures.split()}, get(schema).decode())
            calls.append(
                (Call(Address(*address), model, endpoint, parameters, *sent), Reply(json.loads(text), ending, body))
            )
        return calls

    def newest(self) -> int:
        """The number of the latest call."""
        return int(self._sql.execute("SELECT max(number) FROM calls").fetchone()[0] or 0)

    def used(self, trial: int) -> list[tuple[int, tuple[int, str, int]]]:
        """The number, agent, kind and step of each call that a trial used."""
        query = "SELECT number, agent, kind, step FROM uses JOIN calls ON call = number WHERE trial = ?"
        return [(row[0], row[1:]) for row in self._sql.execute(query, (trial,))]

    def period(self, condition: str) -> tuple[float, float] | None:
        """When the first and last calls of a condition's counted trials were made, in seconds since 1970."""
        first, last = self._sql.execute(
            "SELECT min(time), max(time) FROM trials JOIN uses ON trial = trials.number "
            "JOIN calls ON call = calls.number WHERE condition = ? AND counted",
            (condition,),
        ).fetchone()
        return None if first is None else (first, last)

    def seeds(self) -> set[tuple[str, int]]:
        """Each model's name with each seed for which it has calls."""
        return set(self._sql.execute("SELECT DISTINCT model, seed FROM calls"))

    def holds(self, key: bytes) -> bool:
        """Whether a call is answered, or is owed by a batch."""
        return bool(self._sql.execute("SELECT 1 FROM calls WHERE key = ?", (key,)).fetchone())

    def endpoints(self) -> dict[str, str]:
        """Where each model that has been called is served."""
        return dict(self._sql.execute("SELECT * FROM endpoints"))

    def move(self, model: str, endpoint: str) -> None:
        self._sql.execute("UPDATE endpoints SET endpoint = ? WHERE model = ?", (endpoint, model))
