"""A log's file as lines or as JSON values, however it was saved. Every error names its line."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count
from pathlib import Path
from typing import Any

from swarmlens.errors import InputError

MAX_CHARACTERS = 50_000_000_000
MAX_PIECE = 200_000_000
"""The characters in one line, or in a JSON file that is not JSON Lines. These are held whole."""
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
# Joining files can leave a byte-order mark or DOS's end mark between them, and a crash can leave zeros.
_PADDING = " \t\n\ufeff\x1a\0"
_SPACE = re.compile(f"[{_PADDING}]*")


def lines_of(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, which may be gzipped, with one kind of line ending."""
    number, room = 1, MAX_CHARACTERS
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            text = stack.enter_context(io.TextIOWrapper(data, "utf-8-sig", "surrogateescape"))
            for number in count(1):
                if not (line := text.readline(MAX_PIECE + 1)):
                    return
                if len(line) > MAX_PIECE:
                    raise InputError(f"line {number:,} is longer than the limit of {MAX_PIECE:,} characters")
                if (room := room - len(line)) < 0:
                    raise InputError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters; split it")
                if (not line.isascii() and _NOT_UTF8.search(line)) or (number == 1 and "\0" in line):
                    raise InputError(f"line {number:,} is not UTF-8 text; save the file as UTF-8")
                yield line
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"its compressed data is cut short or damaged near line {number:,}; copy it again") from None
    except OSError as error:
        raise InputError(error.strerror) from None


def is_json(path: Path) -> bool:
    if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return False
    if {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return True
    return next(filter(None, (line.strip(_PADDING) for line in lines_of(path))), "").startswith(("{", "["))


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each value of a JSON or JSON Lines file, with the line on which it starts."""
    lines, is_first = lines_of(path), True
    for number, line in enumerate(lines, start=1):
        if not (text := line.strip(_PADDING)):
            continue
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            if is_first and getattr(error, "pos", None) == len(text):  # The value goes on in the next line.
                yield from _spread_values(chain([line], lines), number)
                return
            raise _not_json(number, error) from None
        is_first = False
        yield number, value


def _spread_values(lines: Iterator[str], number: int) -> Iterator[tuple[int, Any]]:
    """Yield values that take several lines each."""
    whole = io.StringIO()
    for line in lines:
        whole.write(line)
        if whole.tell() > MAX_PIECE:
            raise InputError(f"a JSON file can have {MAX_PIECE:,} characters; save it as JSON Lines, a message a line")
    text, first, start, end = whole.getvalue(), number, 0, 0
    whole.close()
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        number, start = number + text.count("\n", start, space.end()), space.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _not_json(first + getattr(error, "lineno", 1) - 1, error) from None
        yield number, value


def _not_json(line: int, error: Exception) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        return InputError(f"line {line:,} is nested too deeply, or has a number that is too long")
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return InputError(f"line {line:,} ends in the middle of its JSON; if the log was cut off, delete that part")
    return InputError(f"line {line:,} is not JSON ({error.msg.removesuffix(' at')} at column {error.colno:,})")
