"""What a journal says of the requests that a service rejected. They are stored as refusals that hold its error."""

import json
from typing import NamedTuple

from swarmlens.store.database import Database
from swarmlens.store.journal import Reply, Usage
from swarmlens.text import printable

CONTROL = "(control)"
"""The kind of a call that only tests whether a model answers. It belongs to no trial."""
_LONGEST_CAUSE = 1_000


def rejection_reply(status: int, cause: str) -> Reply:
    """Return the failed reply that stands for a rejection. It has no text, so it cannot become an answer."""
    return Reply("", "refused", json.dumps({"status": status, "error": cause}), usage=Usage(0, 0, 0, 0))


def cause_in(response: str) -> str:
    """Return the error in a rejection's stored response, or an empty string if it is the model's own refusal."""
    try:
        return printable(" ".join(json.loads(response)["error"][:_LONGEST_CAUSE].split()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""


class RejectedCalls(NamedTuple):
    """How many of one model's calls were rejected, and the place and cause of the first."""

    model: str
    calls: int
    seed: int
    agent: int
    kind: str
    step: int
    cause: str


class Rejections:
    def __init__(self, database: Database) -> None:
        self._sql = database.sql

    def has_answers(self, variant: str) -> bool:
        """Return whether a model, with these options, has answered any of the folder's own requests."""
        query = """SELECT 1 FROM calls JOIN bills ON bill = bills.number
            WHERE ending IN ('finished', 'cut_off') AND kind != ? AND variant = ? LIMIT 1"""
        return bool(self._sql.execute(query, (CONTROL, variant)).fetchone())

    def by_model(self) -> list[RejectedCalls]:
        # With min(), SQLite takes the other columns from the row that has the least value.
        query = """SELECT min(number), model, count(*), seed, agent, kind, step, response FROM calls
            WHERE ending = 'refused' AND response GLOB '{"status": [0-9]*, "error": "*"}'
            GROUP BY model"""
        return [
            RejectedCalls(model, calls, seed, agent, kind, step, cause_in(response))
            for _, model, calls, seed, agent, kind, step, response in self._sql.execute(query)
        ]
