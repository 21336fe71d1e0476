"""The rows of a table that are no messages. They are counted, and can say where a run begins."""

from swarmlens.errors import InputError
from swarmlens.programs.logs.cells import is_blank
from swarmlens.programs.logs.columns import LIST, REQUIRED, Columns, Row, paths_in
from swarmlens.programs.logs.content import as_text
from swarmlens.programs.logs.names import likeliest, likeness
from swarmlens.text import quote

_SAMPLED = 50


class OtherRows:
    def __init__(self, columns: Columns) -> None:
        self.count, self.first = 0, ""
        self.heading: Row = {}
        """What the latest of them says of its run. The messages that follow it share that."""
        self.reopening = ""
        """Where, since the last message, one has been like those with which the file opens."""
        self._columns = columns
        self._opening: set[tuple[str, ...]] = set()
        self._names: dict[str, None] = {}
        self._sampled = 0
        self._misnamed = ""

    def add(self, where: str, row: Row, is_opening: bool) -> None:
        columns = self._columns
        self.count, self.first = self.count + 1, self.first or where
        self.sample(row)
        filled = [name for name, value in row.items() if not is_blank(value) and name != LIST]
        words = [name for name in filled if "." not in name and isinstance(row[name], str | list)]
        has_agent = any(name in filled for name in columns.find("agent", row))
        if (text := likeliest("text", words)) and (has_agent or likeliest("agent", words)) and not self._misnamed:
            self._misnamed = f"{where} seems to be a message, but has its text in {quote(text)}"
        if has_agent:
            return
        of_run = [name for name in filled if columns.is_stated(name, "trial") or _is_like_trial(name)]
        self.heading = {name: row[name] for name in of_run} or self.heading
        sort = (*filled, *(as_text(row.get(name)) for name in ("event", "type", "kind")))
        if is_opening and len(self._opening) < _SAMPLED:
            self._opening.add(sort)
        elif sort in self._opening:
            self.reopening = where

    def sample(self, row: Row) -> None:
        """Collect the names in the first rows, for the error that is raised if none is a message."""
        if self._sampled < _SAMPLED:
            self._sampled += 1
            for inner in _likely_rows(row):
                self._names |= dict.fromkeys(paths_in(inner))

    def check(self, has_messages: bool) -> None:
        """Refuse a file whose messages, or some of them, were not recognised."""
        names = list(self._names)
        if not has_messages and (lacking := self._columns.lacking(names)) and self._sampled:
            raise InputError(f"{self.first or 'it'} {self._columns.describe_lack(lacking, names)}")
        if self._misnamed:
            raise InputError(f"{self._misnamed}; give all messages the same columns, or delete such rows")


def _likely_rows(row: Row, depth: int = 4) -> list[Row]:
    """Return the objects in a row that are most likely its messages, which is the row itself if it has an agent."""
    lists = [value for value in row.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if not depth or not lists or likeliest("agent", [name for name in row if name != "name" and "." not in name]):
        return [row]
    items = [item for items in lists[:_SAMPLED] for item in items[:5] if isinstance(item, dict)]
    inner = [found for item in items[:_SAMPLED] for found in _likely_rows(item, depth - 1)]
    return [found for found in inner if all(likeliest(ours, paths_in(found)) for ours in REQUIRED)] or [row]


def _is_like_trial(name: str) -> bool:
    return (like := likeness(name)) is not None and like.ours == "trial"
