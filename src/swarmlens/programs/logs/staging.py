"""Reading a log's file of any kind into a temporary database, which puts its messages in order on the disk."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from pathlib import Path

from pydantic import TypeAdapter

from swarmlens.errors import InputError
from swarmlens.programs.logs.files import is_json, json_values
from swarmlens.programs.logs.inspect_logs import inspect_messages
from swarmlens.programs.logs.message import Message
from swarmlens.programs.logs.spans import SIGNALS, span_messages
from swarmlens.programs.logs.tables import Reading, Table
from swarmlens.text import quote

MAX_MESSAGES, MAX_TRIALS = 10_000_000, 500_000
"""In one file."""
MAX_MESSAGE_BYTES, MAX_NAME = 10_000_000, 500
_MESSAGE = TypeAdapter(Message)
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class StagedLog:
    """One file's messages. Several files can share a database."""

    def __init__(self, sql: sqlite3.Connection, path: Path, columns: Mapping[str, str]) -> None:
        self.path = path
        self.trials: dict[str, int] = {}
        """Each trial's name and its number, in order of appearance."""
        self.has_prompts = False
        self.reading = Reading({}, [], 0, "")
        self.with_thinking = 0
        """The messages that came with thinking."""
        self._has_words = False
        self._sql = sql
        self._table = f"log{sql.execute('SELECT count(*) FROM sqlite_master').fetchone()[0]}"
        self._hash = blake2b(digest_size=8)
        try:
            sql.execute(f"CREATE TABLE {self._table} (trial, time, agent, message)")
            sql.executemany(f"INSERT INTO {self._table} VALUES (?, ?, ?, ?)", self._rows(columns))
            sql.execute(f"CREATE INDEX {self._table}_order ON {self._table} (trial, time)")
            if not self._has_words:
                raise InputError("the text of every message is empty" if self.trials else "it holds no messages")
        except InputError as error:
            raise InputError(f"cannot import {quote(path)}: {error}") from None
        except RecursionError:
            raise InputError(f"cannot import {quote(path)}: a message's content is nested too deeply") from None
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot sort {quote(path)}: {error}; set TMPDIR to a folder with more space") from None

    @property
    def hash(self) -> str:
        """A hash of the messages, which is the same however they were saved."""
        return self._hash.hexdigest()

    def agents(self, trial: int) -> list[str]:
        query = f"""SELECT agent FROM {self._table} WHERE trial = ? AND agent IS NOT NULL
            GROUP BY agent ORDER BY min(time), min(rowid)"""
        return [agent for (agent,) in self._sql.execute(query, (trial,))]

    def messages(self, trial: int) -> Iterator[Message]:
        query = f"SELECT message FROM {self._table} WHERE trial = ? ORDER BY time, rowid"
        return (_MESSAGE.validate_json(data) for (data,) in self._sql.execute(query, (trial,)))

    def _rows(self, columns: Mapping[str, str]) -> Iterator[tuple[int, float, str | None, bytes]]:
        for count, (where, message) in enumerate(self._read(columns)):
            text = _to_json(message)
            if not text.isascii() and _HALF_A_CHARACTER.search(text):  # A logger cut a text inside an emoji.
                text = _HALF_A_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)
                message = _MESSAGE.validate_json(text)
            data = text.encode()
            if len(data) > MAX_MESSAGE_BYTES:
                raise InputError(f"{where} is larger, with its prompt, than the limit of {MAX_MESSAGE_BYTES:,} bytes")
            if max(len(message.agent), len(message.trial)) > MAX_NAME:
                raise InputError(f"{where} has an agent or a trial whose name is over {MAX_NAME} characters")
            trial = self.trials.setdefault(message.trial, len(self.trials))
            if count >= MAX_MESSAGES or trial >= MAX_TRIALS:
                raise InputError(f"a file can have {MAX_MESSAGES:,} messages and {MAX_TRIALS:,} trials; split it")
            self._hash.update(data)
            self._has_words |= bool(message.text or message.calls or message.thinking)
            self.has_prompts |= bool(message.prompt)
            self.with_thinking += bool(message.thinking)
            yield trial, message.order, message.agent if message.origin == "agent" else None, data

    def _read(self, columns: Mapping[str, str]) -> Iterator[tuple[str, Message]]:
        """Choose the file's reader by what it holds."""
        path = self.path
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
            raise InputError("save it as CSV or JSON Lines first")
        is_eval, keys = path.suffix.lower() == ".eval", set[str]()
        if not is_eval and is_json(path):
            keys = _first_keys(path)
        if is_eval or keys >= {"version", "eval"}:
            if columns:
                raise InputError("an Inspect log has no columns to name with --column")
            yield from inspect_messages(path, "eval" if is_eval else "json")
        elif keys & SIGNALS:
            yield from span_messages(path, columns)
        else:
            table = Table(path, columns)
            yield from table.messages()
            self.reading = table.reading()


_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def _first_keys(path: Path) -> set[str]:
    _, first = next(json_values(path), (0, None))
    if isinstance(first, list) and first:
        first = first[0]
    return set(first) if isinstance(first, dict) else set()
