"""Reading one value of a table as a name, a time, recipients or a prompt."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import product

from swarmlens.errors import InputError
from swarmlens.programs.logs.content import as_text
from swarmlens.programs.logs.message import PromptPart
from swarmlens.text import quote

_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_DAYS, _CLOCKS = ("%d.%m.%Y", "%d %b %Y", "%b %d %Y"), (" %H:%M:%S", " %H:%M", "")


def is_blank(value: object) -> bool:
    return value is None or value == "" or value != value  # pandas writes NaN for nothing.


def name_in(value: object, column: str) -> str:
    """Return a name or a time as one line of text. A spreadsheet or pandas may have turned 3 into 3.0."""
    if type(value) is int:
        return str(value)
    if type(value) is str:
        return _tidied(value) if len(value) < 200 else _tidied.__wrapped__(value)
    if is_blank(value):
        return ""
    if isinstance(value, dict | list):
        raise InputError(
            f"has a list or an object as its {column}; choose a field with --column {column}=NAME.FIELD or, if that is "
            "a whole column, save an object for each message, as pandas does with orient='records'"
        )
    return _tidied(str(value))


@lru_cache(maxsize=4096)
def _tidied(name: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", name).split())
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def order_of(time: str) -> tuple[float, str]:
    """Return a number that sorts a time, and which sort of time it is."""
    if not time:
        return 0, "no time"
    if time.isdecimal() and len(time) < 20 and (count := int(time)) < 9e18:
        return count, "a number as its time"  # A count of nanoseconds has more digits than a float.
    if _NUMBER.fullmatch(time) and math.isfinite(number := float(time)):
        return number, "a number as its time"
    moment = _moment(time)
    if moment.tzinfo:
        return moment.timestamp(), "a time with a zone"
    return moment.replace(tzinfo=UTC).timestamp(), "a time without a zone"


def _moment(time: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", time).replace(" UTC", "Z"))
    for day, clock in product(_DAYS, _CLOCKS):
        with suppress(ValueError):
            return datetime.strptime(time.replace(",", ""), day + clock)
    why = "in which day and month could be either way round" if "/" in time else "which cannot be read"
    raise InputError(
        f"has the time {quote(time)}, {why}; write times as numbers or like 2025-03-14T09:26:53, or add "
        "--column time= to keep the order of the file"
    )


def recipients_in(value: object) -> str | list[str]:
    return [name_in(name, "to") for name in value] if isinstance(value, list) else name_in(value, "to")


def prompt_in(value: object) -> list[PromptPart]:
    if isinstance(value, list) and all(isinstance(item, dict) and "role" in item for item in value):
        return [
            PromptPart(str(item["role"]), as_text(item.get("content", item)), as_text(item.get("tool_call_id")) or None)
            for item in value
        ]
    text = "" if is_blank(value) else as_text(value)
    return [PromptPart("", text)] if text.strip() else []
