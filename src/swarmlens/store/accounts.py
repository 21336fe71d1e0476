"""What a condition's or a trial's calls were sent with, and what they cost."""

from typing import Any

from swarmlens.store.database import Database, stored_json

_CALLS_OF = "SELECT call FROM trials JOIN uses ON trial = trials.number WHERE condition = ?"


class Accounts:
    def __init__(self, database: Database) -> None:
        self._sql = database.sql

    def cost(self, condition: str) -> dict[str, Any]:
        """Totals over the replies that a condition used. `dollars` is None if any has no price."""
        rows = self._sql.execute(
            f"""SELECT CAST(total((input + cache_read + cache_write) * metered) AS INTEGER) AS input_tokens,
                CAST(total(output * metered) AS INTEGER) AS output_tokens, count(*) - sum(metered) AS unmetered,
                iif(count(dollars) = count(*), total(dollars), NULL) AS dollars
            FROM calls JOIN bills ON bill = bills.number WHERE calls.number IN ({_CALLS_OF})""",
            (condition,),
        )
        return dict(zip((column[0] for column in rows.description), rows.fetchone(), strict=True))

    def by_seed(self, condition: str) -> list[tuple[int, int, int | None, float | None]]:
        """Return the seed, calls, tokens and dollars of each complete trial that made a call. None is unknown."""
        query = """SELECT trials.seed, count(*),
                iif(min(metered), total(input + cache_read + cache_write + output), NULL),
                iif(count(dollars) = count(*), total(dollars), NULL)
            FROM trials JOIN uses ON trial = trials.number JOIN calls ON call = calls.number
            JOIN bills ON bill = bills.number WHERE condition = ? AND status = 'complete' GROUP BY trials.seed"""
        return self._sql.execute(query, (condition,)).fetchall()

    def sent(self, condition: str) -> list[tuple[str, dict[str, Any]]]:
        """Each model of a condition, with the parameters of its first call."""
        query = f"SELECT model, parameters, min(number) FROM calls WHERE number IN ({_CALLS_OF}) GROUP BY model"
        return [(model, stored_json(parameters)) for model, parameters, _ in self._sql.execute(query, (condition,))]

    def last_call(self, trial: int) -> float | None:
        """When a trial's last call was made, in seconds since 1970."""
        query = "SELECT max(time) FROM uses JOIN calls ON call = number WHERE trial = ?"
        time: float | None = self._sql.execute(query, (trial,)).fetchone()[0]
        return time
