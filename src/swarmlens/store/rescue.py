"""Disk space that is set aside for the replies in flight, so that a full disk cannot lose what has been paid for."""

import json
import secrets
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from swarmlens.errors import Stopped
from swarmlens.store.database import Database
from swarmlens.store.journal import Journal, Reply, ToolCall, Usage
from swarmlens.text import quote

_LEAST_BYTES_A_REPLY = 16_384
_MOST_BYTES = 256_000_000


class Rescued(NamedTuple):
    bill: int
    reply: Reply


class RescueFile:
    """A file of blanks, over which a reply is written if the journal cannot take it. A later run reads it back."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._path = database.folder / f"unsaved-{secrets.token_hex(4)}.jsonl"
        self._file: BinaryIO | None = None
        self._reserved = 0
        self._written = 0
        self._bytes_a_reply = _LEAST_BYTES_A_REPLY
        self._earlier = {path: _read(path) for path in database.folder.glob("unsaved-????????.jsonl")}
        self.rescued = {key: found for replies in self._earlier.values() for key, found in replies.items()}
        """The replies that earlier runs could not put in the journal, by key."""

    def note_size(self, reply: Reply) -> None:
        """Allow for replies twice as long as the longest so far."""
        size = len(reply.response) + len(reply.text) + len(reply.native or "")
        self._bytes_a_reply = max(self._bytes_a_reply, 2 * size)

    def reserve(self, replies: int) -> None:
        """Make room for this many replies, or raise `Stopped`."""
        size = min(replies * self._bytes_a_reply, _MOST_BYTES)
        if size <= self._reserved:
            return
        try:
            self._write(self._reserved, b" " * (size - self._reserved))
        except OSError as error:
            where = quote(self._database.folder)
            raise Stopped(f"cannot write to {where}: {error.strerror}; free some space on its disk") from None
        self._reserved = size

    def keep(self, key: bytes, bill: int, reply: Reply) -> None:
        """Write down a reply that the journal could not take, or count it as lost."""
        line = json.dumps([key.hex(), bill, reply._asdict()]).encode() + b"\n"
        try:
            try:
                self._write(self._written, line)
            except OSError:
                # Some file systems never write over a block, and can use the space only once it is given back.
                self._open().truncate(self._written)
                self._write(self._written, line)
        except OSError:
            self._database.lost_replies += 1
        else:
            self._written += len(line)

    def _open(self) -> BinaryIO:
        if self._file is None:
            self._file = self._path.open("xb", buffering=0)
        return self._file

    def _write(self, position: int, data: bytes) -> None:
        file, rest = self._open(), memoryview(data)
        file.seek(position)
        while rest:  # The write that fills a disk is cut short, and only the next one fails.
            rest = rest[file.write(rest) :]

    def close(self) -> None:
        """Give the space back, and remove each file whose replies are all in the journal."""
        if self._file:
            with self._file, suppress(OSError):
                self._file.truncate(self._written)
            if not self._written:
                self._path.unlink()
        journal = Journal(self._database)
        for path, replies in self._earlier.items():
            with suppress(sqlite3.DatabaseError):
                if all(map(journal.find, replies)):
                    path.unlink()


def _read(path: Path) -> dict[bytes, Rescued]:
    replies = {}
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, TypeError):  # Blanks, or a line that a kill cut short.
            key, bill, fields = json.loads(line)
            reply = Reply(**fields)
            calls = tuple(ToolCall(*call) for call in reply.tool_calls)
            usage = Usage(*reply.usage) if reply.usage else None
            replies[bytes.fromhex(key)] = Rescued(bill, reply._replace(usage=usage, tool_calls=calls))
    return replies
