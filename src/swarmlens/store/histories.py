"""Chat histories. Each is its last message and the hash of the history before it, so a call adds only what is new."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from swarmlens.store.database import Damaged, Database, blob_name, stored_json
from swarmlens.text import to_canonical

_BLOCK = 64


class ToolCall(NamedTuple):
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str
    """The JSON text as the model wrote it, which may be broken."""


class StoredMessage(NamedTuple):
    """A chat message as it is stored. The hash of this list as JSON is the message's own `hash`."""

    role: str
    text: str
    pictures: Sequence[str] = ()
    """The names of their blobs."""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    native: str | None = None


class Link(NamedTuple):
    """A history's hash, the hash of the history before its last message, and that message."""

    hash: str
    earlier: str | None
    message: StoredMessage


@lru_cache(maxsize=2**16)  # Each call of a conversation asks again for the latest links before its own.
def link_hash(earlier: str | None, message: str) -> str:
    """Return the hash of a history with one more message."""
    return blob_name(f"{earlier or ''}+{message}".encode())


def history_hashes(messages: Sequence[str]) -> list[str]:
    """Return the hash of the history up to each message, given the messages' hashes."""
    hashes: list[str] = []
    for start in range(0, len(messages), _BLOCK):
        block = tuple(messages[start : start + _BLOCK])
        hashes += (_whole_block if len(block) == _BLOCK else _linked)(hashes[-1] if hashes else None, block)
    return hashes


def _linked(latest: str | None, messages: tuple[str, ...]) -> list[str]:
    return [latest := link_hash(latest, message) for message in messages]


# A long history is looked up a block at a time. Link by link, a few long chats would overflow the cache.
_whole_block = lru_cache(maxsize=2**13)(_linked)


class Histories:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sql = database.sql

    def put(self, messages: Sequence[str], spell: Callable[[int], StoredMessage]) -> str:
        """Store the history of the messages with these hashes, and return its hash.

        `spell` gives the message at a position. It is asked only for those after the longest stored beginning.
        """
        hashes = history_hashes(messages)
        for position in reversed(range(len(messages))):
            row = (hashes[position], hashes[position - 1] if position else None, messages[position])
            if not self._sql.execute("INSERT OR IGNORE INTO histories VALUES (?, ?, ?)", row).rowcount:
                break
            self._database.put(to_canonical(spell(position)).encode(), messages[position])
        return hashes[-1]

    def links(self, history: str | None, known: Container[str] = ()) -> list[Link]:
        """Return a history's messages in order, leaving out any beginning whose hash is `known`."""
        links = []
        while history is not None and history not in known:
            row = self._sql.execute("SELECT earlier, message FROM histories WHERE hash = ?", (history,)).fetchone()
            if row is None or link_hash(*row) != history:
                raise Damaged(f"the chat history {history} is missing or altered")
            links.append(Link(history, row[0], self._message(row[1])))
            history = row[0]
        return links[::-1]

    def rewrite(self, messages: Mapping[str, str]) -> None:
        """Put other stored messages in place of some, by hash. Every history that holds one gets a new hash."""
        rows = {history: rest for history, *rest in self._sql.execute("SELECT * FROM histories")}
        renamed: dict[str | None, str | None] = {None: None}
        self._sql.execute("DELETE FROM histories")
        for history in TopologicalSorter({history: [earlier] for history, (earlier, _) in rows.items()}).static_order():
            if history is not None:
                earlier, message = rows[history]
                link = (renamed[earlier], messages.get(message, message))
                renamed[history] = link_hash(*link)
                self._sql.execute("INSERT OR IGNORE INTO histories VALUES (?, ?, ?)", (renamed[history], *link))
        turns = self._sql.execute("SELECT history, call FROM turns").fetchall()
        self._sql.executemany(
            "UPDATE turns SET history = ? WHERE call = ?", [(renamed[old], call) for old, call in turns]
        )

    def _message(self, name: str) -> StoredMessage:
        message = StoredMessage(*stored_json(self._database.get(name)))
        return message._replace(tool_calls=tuple(ToolCall(*call) for call in message.tool_calls))
