"""Every call passes here: read from the journal if it is there, and otherwise sent once and committed."""

import asyncio
import json
from typing import Any

from swarmlens.errors import CheckFailed, InputError, Stopped
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient, retrying
from swarmlens.models.routes import Route, route_of
from swarmlens.store.journal import Address, Call, Journal, Reply
from swarmlens.text import digest

KEY_VERSION = 1


def call_key(model: Model, address: Address, request: Request) -> bytes:
    """Identifies a call by all that the model sees, and by which draw it is."""
    pictures = [picture.hash for picture in request.pictures]
    return digest([KEY_VERSION, model.identity, address, request.system, request.user, pictures, request.schema])


class Caller:
    def __init__(self, journal: Journal, concurrency: int) -> None:
        self.sent = 0
        self.reused = 0
        self._journal = journal
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._routes: dict[bytes, Route] = {}
        self._answering: set[Route] = set()
        self._pending: dict[bytes, asyncio.Task[tuple[int, Reply]]] = {}
        self._in_flight: set[bytes] = set()
        self._settled = asyncio.Event()
        self._failure: BaseException | None = None

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    async def connect(self, model: Model, moved: bool) -> None:
        """Allow calls to a model. A name stands for one deployment, so a new endpoint needs the user's word."""
        if digest(model.identity) in self._routes:
            return
        route = self._routes[digest(model.identity)] = route_of(model)
        await route.open()
        known = self._journal.last_endpoint(model.name)
        if known not in (None, route.endpoint) and not moved:
            raise InputError(
                f"{model.name} was served at {known} and is now at {route.endpoint}. If it is the same model, add "
                f"--moved; if not, give it another name: --set models.NAME.route={model.route} --model NAME"
            )

    async def call(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        """The reply to a request, committed before it is returned. Askers of one key await one request."""
        key = call_key(model, address, request)
        stored = self._journal.find(key)
        if stored is not None or key in self._pending:
            self.reused += 1
        else:
            self._pending[key] = asyncio.create_task(self._fetch(key, model, address, request))
            self._pending[key].add_done_callback(lambda task: self._settle(key, task))
        # The shield lets a request that is already paid for reach the journal when its trial is cancelled.
        number, reply = stored or await asyncio.shield(self._pending[key])
        self._journal.link(trial, number)
        return reply

    async def _fetch(self, key: bytes, model: Model, address: Address, request: Request) -> tuple[int, Reply]:
        route = self._routes.get(digest(model.identity))
        if route is None:
            raise CheckFailed(f"the journal has no reply for {address}")
        parameters = route.parameters(seed=int.from_bytes(digest(address)[:4]) >> 1)
        async with self._slots:
            try:
                reply: Reply = await retrying(route in self._answering)(self._attempt, key, route, request, parameters)
                pictures = {picture.hash: picture.png for picture in request.pictures}
                schema = request.schema if model.send_schema else ""
                sent = (json.dumps(parameters), request.system, request.user, pictures, schema)
                number = self._journal.record(key, Call(address, model.name, route.endpoint, *sent, reply))
            except Exception as error:
                # Set before the slot is released, so that no waiting call is sent after a failure.
                self._failure = self._failure or error
                if isinstance(self._failure, Transient):
                    self._failure = Stopped(f"{model.name} at {route.endpoint} is not answering ({error})")
                raise self._failure from None
        self._answering.add(route)
        self.sent += 1
        return number, reply

    async def _attempt(self, key: bytes, route: Route, request: Request, parameters: dict[str, Any]) -> Reply:
        if self._failure:
            raise self._failure
        self._in_flight.add(key)
        try:
            return await route.send(request, parameters)
        except Transient:
            if self._failure:
                raise self._failure from None
            raise
        finally:
            self._in_flight.discard(key)

    def _settle(self, key: bytes, task: asyncio.Task[tuple[int, Reply]]) -> None:
        del self._pending[key]
        self._settled.set()
        if not task.cancelled():
            task.exception()  # Its askers raise it; without this, asyncio logs it when they were cancelled first.

    async def room(self) -> None:
        """Wait until more work would not merely lengthen the queue."""
        while len(self._pending) >= 2 * self._concurrency:
            self._settled.clear()
            await self._settled.wait()

    async def close(self) -> None:
        """Send nothing more, and wait for the replies in flight so that they are not paid for twice."""
        self._failure = self._failure or Stopped("the run is over")
        for key, task in self._pending.items():
            if key not in self._in_flight:
                task.cancel()
        try:
            await asyncio.gather(*self._pending.values(), return_exceptions=True)
        finally:
            for route in self._routes.values():
                await route.close()
