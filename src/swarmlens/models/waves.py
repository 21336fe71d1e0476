"""Batch mode. A wave holds every call that is ready across the study, and leaves when every task is waiting."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from swarmlens.models.budget import Budget, Hold
from swarmlens.models.calls import parameters_of, stored_call
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Lost, Refused
from swarmlens.models.routes.batch import BatchDesk, MayHaveArrived
from swarmlens.models.service import Service
from swarmlens.store.batches import Batch, Batches
from swarmlens.store.database import Database
from swarmlens.store.journal import Address, Call, Journal, Reply

_QUIET_SECONDS = 0.05
# How long to look for a batch that may have arrived. A larger one is taken in more slowly, and costs more if repeated.
_PATIENCE_SECONDS, _PATIENCE_SECONDS_A_CALL = 15, 0.1
_SHORT_LOOK_SECONDS = 2.0
_SURELY_LISTED_SECONDS = 600.0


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
    def desk(self) -> BatchDesk:
        assert self.service.route.batches
        return self.service.route.batches

    @property
    def names(self) -> list[str]:
        return list(map(self.name, self.holds))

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
        self._services: dict[str, Service] = {}
        self._ready: list[_Ready] = []
        self._out: list[_Out] = []
        self._owed: set[bytes] = set()
        self._failed: dict[bytes, Exception] = {}
        self._wave: asyncio.Task[None] | None = None

    async def attach(self, service: Service) -> None:
        """Take over the batches that earlier runs left with a model, even under other options: they are paid for."""
        if service.model.name in self._services:
            return
        self._services[service.model.name] = service
        await self._resolve_doubts(service)
        for batch in self._batches.open():
            if batch.model == service.model.name:
                out = self._adopt(batch, service, self._batches.owed(batch))
                self._owed.update(out.holds)
                self._out.append(out)
                self._next_wave()

    def _adopt(self, batch: Batch, service: Service, bills: dict[bytes, int]) -> _Out:
        holds = {key: hold for key, bill in bills.items() if (hold := self._budget.adopt(service, bill))}
        return _Out(batch, service, holds, inherited=True)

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
                with self._unless_gone(out):
                    await self._look_for(out)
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
        for service in list(self._services.values()):
            await self._resolve_doubts(service)

    def _parcels(self) -> Iterator[tuple[Service, list[tuple[_Ready, Call, str]]]]:
        """Yield the ready calls of each model, earliest seeds first, in parcels that its service accepts."""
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
                parameters = parameters_of(route, ready.address, ready.request)
                body = json.dumps(route.batches.route.body(ready.request, parameters))
                if parcel and (len(parcel) == route.batches.most_calls or size + len(body) > route.batches.most_bytes):
                    yield service, parcel
                    parcel, size = [], 0
                call = stored_call(self._database, route, ready.address, ready.request, parameters)
                parcel.append((ready, call, body))
                size += len(body)
            yield service, parcel

    async def _submit(self, out: _Out, entries: dict[str, str]) -> None:
        def stamp() -> None:
            out.batch = self._batches.stamp(out.batch)

        with self._unless_gone(out):
            try:
                remote = await out.desk.create(out.batch, entries, on_sending=stamp)
            except MayHaveArrived as doubt:
                stamp()
                self._say(f"Looking for a batch of {len(out.holds):,} calls that may have arrived ({doubt.failure}).")
                await self._look_for(out, turned_away=doubt.failure.wait > 0)
            else:
                out.batch = self._batches.attach(out.batch, remote)

    async def _look_for(self, out: _Out, turned_away: bool = False) -> None:
        """Find a batch that may have arrived, or free its calls to be sent again.

        A service can list a batch well after taking it. One that has said when to try again is known not to have it
        after a short look. Otherwise the batch counts as spent until `_resolve_doubts` knows better.
        """
        if turned_away:
            patience = surely_listed = _SHORT_LOOK_SECONDS
        else:
            surely_listed = _SURELY_LISTED_SECONDS
            patience = min(_PATIENCE_SECONDS + _PATIENCE_SECONDS_A_CALL * len(out.holds), out.service.model.timeout)
        if not self._budget.has_room(sum(hold.dollars or 0 for hold in out.holds.values())):
            patience = surely_listed  # The cap could not cover both this batch and a second copy.
        until = out.batch.time + min(patience, surely_listed)
        absent_for = max(until, time.time()) - out.batch.time
        if remote := await out.desk.find(out.batch, out.names, self._batches.known(), until):
            out.batch = self._batches.attach(out.batch, remote)
            return
        if in_doubt := patience < surely_listed and absent_for < surely_listed:
            self._batches.doubt(out.batch)
        raise Refused(Transient("its batch never arrived", billable=in_doubt))

    async def _resolve_doubts(self, service: Service) -> None:
        """Look once more for each batch that was sent again, and book what its first copy really cost."""
        desk = service.route.batches
        for batch, bills in self._batches.in_doubt(service.model.name).items():
            if desk is None or time.time() < batch.time + _SURELY_LISTED_SECONDS:
                continue
            names = [batch.token + key.hex() for key in bills]
            try:
                remote = await desk.find(batch, names, self._batches.known(), until=0)
                results = await desk.wait_for(batch._replace(remote=remote), names) if remote else {}
            except Lost:
                continue  # It stays at its worst case.
            out = self._adopt(batch, service, bills)
            for key, hold in out.holds.items():
                result = results.get(out.name(key), Transient("its batch never arrived"))
                if isinstance(result, Reply):
                    self._budget.settle(hold, result)
                else:
                    self._budget.fail(hold, result)
            self._batches.resolve(batch)
            self._journal.commit()
            if remote:
                self._batches.attach(batch, remote)
                self._say(f"The batch {remote} was listed only after it had been sent again, so both are paid for.")

    async def _collect(self, out: _Out) -> None:
        with self._unless_gone(out):
            results = await out.desk.wait_for(out.batch, out.names)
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
