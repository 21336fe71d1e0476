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


class Call(NamedTuple):
    address: Address
    model: str
    endpoint: str
    parameters: str
    system: str
    user: str
    pictures: dict[str, bytes]
    """PNG files by the hash of their pixels."""
    schema: str
    reply: Reply


class Journal:
    """A reply's text is stored as a JSON string, since a model can write code points that UTF-8 cannot hold."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._sql = database.sql

    def find(self, key: bytes) -> tuple[int, Reply] | None:
        row = self._sql.execute("SELECT number, text, ending, response FROM calls WHERE key = ?", (key,)).fetchone()
        return None if row is None else (row[0], Reply(json.loads(row[1]), row[2], row[3]))

    def record(self, key: bytes, call: Call) -> int:
        """Commit a call. Once this returns, killing the process cannot lose it."""
        put = self._database.put
        pictures = " ".join(put(png, name) for name, png in call.pictures.items())
        sent = (call.parameters, put(call.system.encode()), call.user, pictures, put(call.schema.encode()))
        received = (json.dumps(call.reply.text), call.reply.ending, call.reply.response)
        values = (key, time.time(), *call.address, call.model, call.endpoint, *sent, *received)
        cursor = self._sql.execute(f"INSERT INTO calls VALUES (NULL{', ?' * len(values)})", values)
        self._sql.commit()
        return int(cursor.lastrowid or 0)

    def link(self, trial: int, call: int) -> None:
        """Note that a trial used a call. Trials that share a seed can share calls."""
        if self._database.writable:
            self._sql.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (trial, call))

    def calls(self, trial: int) -> list[Call]:
        rows = self._sql.execute(
            "SELECT calls.* FROM uses JOIN calls ON call = number WHERE trial = ? ORDER BY step, agent, kind, attempt",
            (trial,),
        )
        get = self._database.get
        calls = []
        for _, _, _, *address, model, endpoint, parameters, system, user, pictures, schema, text, ending, body in rows:
            sent = (get(system).decode(), user, {name: get(name) for name in pictures.split()}, get(schema).decode())
            reply = Reply(json.loads(text), ending, body)
            calls.append(Call(Address(*address), model, endpoint, parameters, *sent, reply))
        return calls

    def last_endpoint(self, model: str) -> str | None:
        query = "SELECT endpoint FROM calls WHERE model = ? ORDER BY number DESC LIMIT 1"
        row = self._sql.execute(query, (model,)).fetchone()
        return None if row is None else str(row[0])
