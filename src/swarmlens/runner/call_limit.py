"""A limit on how many new calls a run makes. Replies that the journal holds are free."""

import asyncio

from swarmlens.core.model_agent import Client
from swarmlens.errors import Stopped
from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.store.journal import Address, Journal, Reply


class OutOfCalls(Stopped):
    """One more call would pass the limit."""


class LimitedClient:
    def __init__(self, client: Client, journal: Journal, limit: int) -> None:
        self._client, self._journal, self._limit = client, journal, limit
        self._allowed: set[bytes] = set()
        self._waiting = 0
        self._idle = asyncio.Event()
        self._idle.set()

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        key = call_key(model, address, request)
        if key not in self._allowed and not self._journal.find(key):
            if len(self._allowed) >= self._limit:
                await self._idle.wait()  # Each reply that is on its way must first be entered under its trial.
                raise OutOfCalls("the limit on calls was reached")
            self._allowed.add(key)
        self._waiting += 1
        self._idle.clear()
        try:
            return await self._client.generate(model, address, request, trial)
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._idle.set()

    def judge(self, model: Model, verdict: str) -> None:
        self._client.judge(model, verdict)
