"""Batch mode. A wave holds every call that is ready across the study, and leaves when every task is waiting."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from swarmlens.models.budget import Budget, Hold
from swarmlens.models.calls import parameters_of, stored_call
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Lost, Refused
from swarmlens.models.service import Service
from swarmlens.store.batches import Batch, Batches
from swarmlens.store.database import Database
from swarmlens.store.journal import Address, Call, Journal, Reply

if TYPE_CHECKING:
    from swarmlens.models.routes.batch import BatchDesk

_QUIET_SECONDS = 0.05


class _Ready(NamedTuple):
    key: bytes
    address: Address
    request: Request
    hold: Hold


@dataclass(eq=False)
class _Out:
    """A batch that is journalled and still owes its replies."""

    batch: Batch
    service: Service
    holds: dict[bytes, Hold]
    inherited: bool = False

    @property
    def desk(self) -> "BatchDesk":
        assert self.service.route.batches
        return self.service.route.batches

    def name(self, key: bytes) -> str:
        return self.batch.token + key.hex()


class Waves:
    def __init__(
        self,
        database: Database,
        budget: Budget,
        activity: Callable[[], int | None],
        say: Callable[[str], None],
        resubmit: bool,
    ) -> None:
        self._database = database
        self._journal = Journal(database)
        self._batches = Batches(database)
        self._budget = budget
        self._activity = activity
        self._say = say
        self._resubmit = resubmit
        self._ready: list[_Ready] = []
        self._out: list[_Out] = []
        self._owed: set[bytes] = set()
        self._failed: dict[bytes, Exception] = {}
        self._wave: asyncio.Task[None] | None = None

    def attach(self, service: Service) -> None:
        """Take over the batches that earlier runs left with a model, even under other options: they are paid for."""
        for batch in self._batches.open():
            if batch.model == service.model.name and all(out.batch != batch for out in self._out):
                holds = {key: self._budget.adopt(service, bill) for key, bill in self._batches.owed(batch).items()}
                self._owed.update(holds)
                self._out.append(_Out(batch, service, holds, inherited=True))
                self._next_wave()

    def owes(self, key: bytes) -> bool:
        return key in self._owed or key in self._failed

    async def call(self, key: bytes, service: Service, address: Address, request: Request) -> None:
        """Return when the call's reply is in the journal, or raise what kept it out."""
        if not self.owes(key) and not self._journal.find(key):
            hold = await self._budget.hold(service, address.seed, request)
            self._ready.append(_Ready(key, address, request, hold))
            self._owed.add(key)
        # A wave may have left before this call was ready, and a full one leaves calls behind.
        while key in self._owed:
            await asyncio.shield(self._next_wave())
        if key in self._failed:
            raise self._failed.pop(key)

    def _next_wave(self) -> asyncio.Task[None]:
        if self._wave is None or (self._wave.done() and not self._wave.exception()):
            self._wave = asyncio.create_task(self._send_wave())
        return self._wave

    async def _send_wave(self) -> None:
        seen = None
        while seen is None or seen != self._activity():
            seen = self._activity()
            await asyncio.sleep(_QUIET_SECONDS)
        for out in list(self._out):
            if out.batch.remote is None:
                self._say(f"Looking for a batch of {len(out.holds):,} calls that an earlier run may have submitted.")
                await self._submit(out, entries=None)
        for service, calls in self._parcels():
            out = _Out(self._batches.add(service.model.name), service, {ready.key: ready.hold for ready, _, _ in calls})
            for ready, call, _ in calls:
                self._budget.bill(ready.hold)
                self._journal.enter(ready.key, call, ready.hold.bill, out.batch.number)
            self._journal.commit()
            self._out.append(out)
            await self._submit(out, {out.name(ready.key): body for ready, _, body in calls})
        if self._out:
            self._say(f"Waiting for {sum(len(out.holds) for out in self._out):,} batched calls; it is safe to stop.")
        async with asyncio.TaskGroup() as tasks:
            for out in list(self._out):
                tasks.create_task(self._collect(out))

    def _parcels(self) -> Iterator[tuple[Service, list[tuple[_Ready, Call, str]]]]:
        """The ready calls of each model, earliest seeds first, in parcels that its service accepts."""
        by_service = defaultdict(list)
        for ready in sorted(self._ready, key=lambda ready: ready.address):
            by_service[ready.hold.service].append(ready)
        self._ready = [
            late for service, calls in by_service.items() for late in calls[service.model.batch_calls or len(calls) :]
        ]
        for service, calls in by_service.items():
            route, parcel, size = service.route, list[tuple[_Ready, Call, str]](), 0
            assert route.batches
            for ready in calls[: service.model.batch_calls]:
                parameters = parameters_of(route, ready.address)
                body = json.dumps(route.batches.route.body(ready.request, parameters))
                if parcel and (len(parcel) == route.batches.most_calls or size + len(body) > route.batches.most_bytes):
                    yield service, parcel
                    parcel, size = [], 0
                parcel.append(
                    (ready, stored_call(self._database, route, ready.address, ready.request, parameters), body)
                )
                size += len(body)
            yield service, parcel

    async def _submit(self, out: _Out, entries: dict[str, str] | None) -> None:
        """Submit a batch. With no entries, only find out whether an earlier run did."""
        with self._unless_gone(out):
            remote = await out.desk.submit_once(
                out.batch, list(map(out.name, out.holds)), self._batches.known(), entries
            )
            out.batch = self._batches.attach(out.batch, remote)

    async def _collect(self, out: _Out) -> None:
        with self._unless_gone(out):
            results = await out.desk.wait_for(out.batch, list(map(out.name, out.holds)))
            self._close(out, {key: results[out.name(key)] for key in out.holds})

    @contextmanager
    def _unless_gone(self, out: _Out) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self._close(out, dict.fromkeys(out.holds, refusal.reason))
        except Lost:
            if not (self._resubmit and out.inherited):
                raise
            self._close(out, dict.fromkeys(out.holds, Transient("its batch was given up", billable=True)))

    def _close(self, out: _Out, results: dict[bytes, Reply | Exception]) -> None:
        """Commit a batch's replies, and withdraw its failed calls so that they can be sent again."""
        for key, result in results.items():
            if isinstance(result, Reply):
                self._journal.answer(key, result)
                self._budget.settle(out.holds[key], result)
            else:
                self._journal.withdraw(key)
                self._budget.fail(out.holds[key], result)
                self._failed[key] = result
        self._journal.commit()
        self._owed -= results.keys()
        self._out.remove(out)

    async def close(self) -> None:
        """Stop waiting. Batches that are out stay journalled, for the next run to attach to."""
        if self._wave:
            self._wave.cancel()
            await asyncio.gather(self._wave, return_exceptions=True)
