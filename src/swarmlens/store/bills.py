"""What each request cost, or may have. A bill is written at its worst case before the request is sent."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from swarmlens.store.database import Database, stored_json
from swarmlens.store.journal import Reply, Usage

_USAGE = "input, cache_read, cache_write, output"
_SUMS = "total(input), total(cache_read), total(cache_write), total(output)"
_WITH_TIERS = "bills LEFT JOIN tiers ON bill = number"
# Below this many tokens, the guess at a prompt's size is too rough to suspect anything.
_LONG_PROMPT = 2_000


class Metered(NamedTuple):
    """Totals over answered calls, with the worst case for any whose usage the service did not report."""

    calls: int
    guess: float
    """The prompt tokens that were guessed for the same calls."""
    usage: Usage


class Bills:
    """`dollars` is null while a model's price is unknown. A bill that is never metered stays at its worst case."""

    def __init__(self, database: Database) -> None:
        self._sql = database.sql

    def reserve(
        self, model: str, variant: str, batched: bool, guess: float, worst: Usage, dollars: float | None
    ) -> int:
        insert = (
            f"INSERT INTO bills (model, variant, batched, guess, {_USAGE}, dollars) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        )
        return int(self._sql.execute(insert, (model, variant, batched, guess, *worst, dollars)).lastrowid or 0)

    def settle(self, bill: int, reply: Reply, dollars: float | None) -> None:
        update = "UPDATE bills SET (served_by, dollars, charged) = (?, ?, ?)"
        if reply.usage:
            update += f", ({_USAGE}, metered) = (?, ?, ?, ?, 1)"
        values = (reply.served_by, dollars, reply.charged, *(reply.usage or ()), bill)
        self._sql.execute(f"{update} WHERE number = ?", values)

    def set_tier(self, bill: int, tier: str) -> None:
        self._sql.execute("INSERT OR REPLACE INTO tiers VALUES (?, ?)", (bill, tier))

    def tiers(self, variant: str) -> list[str]:
        """Return the service tiers, beside the standard one, that have answered a model's calls."""
        query = "SELECT DISTINCT tier FROM tiers JOIN bills ON bill = number WHERE served_by NOT NULL AND variant = ?"
        return [tier for (tier,) in self._sql.execute(query, (variant,))]

    def cancel(self, bill: int) -> None:
        self._sql.execute("DELETE FROM bills WHERE number = ?", (bill,))
        self._sql.execute("DELETE FROM tiers WHERE bill = ?", (bill,))

    def reserved(self, bill: int, model: str) -> tuple[bool, str | None, float, Usage, float | None] | None:
        """Return whether a bill is batched, and its tier, guess, worst case and dollars, unless it has a reply."""
        query = f"""SELECT batched, tier, guess, {_USAGE}, dollars FROM {_WITH_TIERS}
            WHERE number = ? AND model = ? AND served_by IS NULL"""
        if (row := self._sql.execute(query, (bill, model)).fetchone()) is None:
            return None
        batched, tier, guess, *worst, dollars = row
        return bool(batched), tier, guess, Usage(*worst), dollars

    def spent(self) -> float:
        return float(self._sql.execute("SELECT total(dollars) FROM bills").fetchone()[0])

    def dearest(self, variant: str) -> float:
        query = "SELECT max(dollars) FROM bills WHERE metered AND variant = ?"
        return float(self._sql.execute(query, (variant,)).fetchone()[0] or 0)

    def metered(self, variant: str) -> Metered:
        query = f"SELECT count(*), total(guess), {_SUMS} FROM bills WHERE served_by IS NOT NULL AND variant = ?"
        calls, guess, *usage = self._sql.execute(query, (variant,)).fetchone()
        return Metered(calls, guess, Usage(*usage))

    def restate(self, model: str, price: object) -> bool:
        """Note the price that the user states for a model, and say whether it differs from the last."""
        known = self._sql.execute("SELECT stated FROM prices WHERE model = ?", (model,)).fetchone()
        self._sql.execute("INSERT OR REPLACE INTO prices VALUES (?, ?)", (model, json.dumps(price)))
        return bool(known != (json.dumps(price),))

    def stated(self) -> dict[str, list[float]]:
        return {model: stored_json(price) for model, price in self._sql.execute("SELECT * FROM prices")}

    def to_price(self, model: str, again: bool) -> list[tuple[int, bool, bool, str | None, Usage]]:
        """Return a model's bills that have no dollars, or `again` all for which the service gave no cost itself."""
        lacking = "charged" if again else "dollars"
        query = f"SELECT number, batched, metered, tier, {_USAGE} FROM {_WITH_TIERS} WHERE model = ?"
        rows = self._sql.execute(f"{query} AND {lacking} IS NULL", (model,))
        return [(bill, batched, metered, tier, Usage(*usage)) for bill, batched, metered, tier, *usage in rows]

    def price(self, bill: int, dollars: float) -> None:
        self._sql.execute("UPDATE bills SET dollars = ? WHERE number = ?", (dollars, bill))

    def last_server(self, model: str) -> str | None:
        query = "SELECT served_by FROM bills WHERE model = ? AND served_by != '' ORDER BY number DESC LIMIT 1"
        return next((server for (server,) in self._sql.execute(query, (model,))), None)

    def by_model(self) -> Iterator[dict[str, Any]]:
        rows = self._sql.execute(f"""
            SELECT model, count(served_by) AS replies, sum(NOT metered) AS unmetered,
                (SELECT count(*) FROM calls WHERE ending IS NULL AND calls.model = bills.model) AS in_open_batches,
                {", ".join(f"sum({name} * metered) AS {name}_tokens" for name in Usage._fields)},
                iif(count(dollars) = count(*), total(dollars), NULL) AS dollars,
                iif(count(dollars) = count(*), total(dollars * NOT metered), NULL) AS unmetered_dollars,
                sum(metered AND guess >= {_LONG_PROMPT} AND input + cache_read + cache_write BETWEEN 1 AND guess / 2)
                    AS short_prompts
            FROM bills GROUP BY model ORDER BY min(number)
        """)
        for row in rows.fetchall():
            yield dict(zip((column[0] for column in rows.description), row, strict=True))

    def servers(self, model: str) -> list[str]:
        query = "SELECT DISTINCT served_by FROM bills WHERE model = ? AND served_by != '' ORDER BY 1"
        return [server for (server,) in self._sql.execute(query, (model,))]
