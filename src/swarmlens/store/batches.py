"""The batches that were sent to a service, or may have been."""

import secrets
import time
from typing import NamedTuple

from swarmlens.store.database import Database


class Batch(NamedTuple):
    number: int
    model: str
    token: str
    """Our own random name for it, by which it can be recognised at the service."""
    time: float
    """When it was last known to be on its way."""
    remote: str | None
    """The service's name for it, once that is known."""


class Batches:
    def __init__(self, database: Database) -> None:
        self._sql = database.sql

    def add(self, model: str) -> Batch:
        values = (model, secrets.token_hex(8), time.time(), None)
        return Batch(
            int(self._sql.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?)", values).lastrowid or 0), *values
        )

    def attach(self, batch: Batch, remote: str) -> Batch:
        self._sql.execute("UPDATE batches SET remote = ? WHERE number = ?", (remote, batch.number))
        self._sql.commit()
        return batch._replace(remote=remote)

    def stamp(self, batch: Batch) -> Batch:
        """Note that a batch is on its way now."""
        batch = batch._replace(time=time.time())
        self._sql.execute("UPDATE batches SET time = ? WHERE number = ?", (batch.time, batch.number))
        self._sql.commit()
        return batch

    def doubt(self, batch: Batch) -> None:
        """Remember the bills of a batch whose calls are about to be withdrawn, although it may have arrived."""
        rows = ((bill, batch.number, key) for key, bill in self.owed(batch).items())
        self._sql.executemany("INSERT INTO doubts VALUES (?, ?, ?)", list(rows))

    def in_doubt(self, model: str) -> dict[Batch, dict[bytes, int]]:
        """Return each of a model's batches that is in doubt, with the key and the bill of each of its calls."""
        query = "SELECT * FROM batches WHERE model = ? AND number IN (SELECT batch FROM doubts)"
        bills = "SELECT key, bill FROM doubts WHERE batch = ?"
        batches = [Batch(*row) for row in self._sql.execute(query, (model,))]
        return {batch: dict(self._sql.execute(bills, (batch.number,))) for batch in batches}

    def resolve(self, batch: Batch) -> None:
        self._sql.execute("DELETE FROM doubts WHERE batch = ?", (batch.number,))

    def open(self) -> list[Batch]:
        """Return the batches that still owe replies."""
        query = "SELECT * FROM batches WHERE number IN (SELECT batch FROM calls WHERE ending IS NULL) ORDER BY number"
        return [Batch(*row) for row in self._sql.execute(query)]

    def owed(self, batch: Batch) -> dict[bytes, int]:
        """Return the key and the bill of each call that a batch still owes."""
        return dict(
            self._sql.execute("SELECT key, bill FROM calls WHERE ending IS NULL AND batch = ?", (batch.number,))
        )

    def known(self) -> set[str]:
        return {remote for (remote,) in self._sql.execute("SELECT remote FROM batches WHERE remote IS NOT NULL")}
