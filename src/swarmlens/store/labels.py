"""Labels that a model or a user gave to parts of a trial, after it was played."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from swarmlens.store.database import Database


class Label(NamedTuple):
    seed: int
    item: str
    """Which part of the trial, in the game's own words."""
    question: str
    origin: Literal["model", "user"]
    rater: str
    """The model's name, or the name that came with the user's file."""
    value: str | None
    """None when the rater was asked and gave no readable answer."""


class Labels:
    def __init__(self, database: Database) -> None:
        self._sql = database.sql

    def of(self, condition: str) -> Iterator[Label]:
        query = "SELECT seed, item, question, origin, rater, value FROM labels WHERE condition = ? ORDER BY seed"
        return map(Label._make, self._sql.execute(query, (condition,)))

    def put(self, condition: str, labels: Iterable[Label]) -> None:
        """A rater's new label replaces its old one, and no other rater's. An unreadable one replaces nothing."""
        rows = ((condition, *label) for label in labels)
        update = "ON CONFLICT DO UPDATE SET value = ifnull(excluded.value, value)"
        self._sql.executemany(f"INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, ?) {update}", rows)

    def would_change(self, condition: str, label: Label) -> bool:
        """Whether the rater has given this question another answer."""
        same = "(condition, seed, item, question, origin, rater) = (?, ?, ?, ?, ?, ?)"
        return bool(
            self._sql.execute(f"SELECT 1 FROM labels WHERE {same} AND value != ?", (condition, *label)).fetchone()
        )

    def raters(self, origin: str | None = None) -> list[str]:
        query = "SELECT DISTINCT rater FROM labels WHERE origin = ifnull(?, origin)"
        return [rater for (rater,) in self._sql.execute(query, (origin,))]

    def forget(self, rater: str) -> int:
        return self._sql.execute("DELETE FROM labels WHERE rater = ?", (rater,)).rowcount
