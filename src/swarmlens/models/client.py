"""Every call passes here: read from the journal if it is there, and otherwise sent once and committed."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from swarmlens.errors import InputError, Stopped
from swarmlens.models.aliases import without_keys
from swarmlens.models.budget import Budget, Hold
from swarmlens.models.calls import call_key, parameters_of, stored_call
from swarmlens.models.health import Health
from swarmlens.models.limiter import Limiter
from swarmlens.models.model import Model
from swarmlens.models.rejections import RejectionCheck
from swarmlens.models.request import Request
from swarmlens.models.retries import Rejected, Transient, persist
from swarmlens.models.routes.base import Json
from swarmlens.models.served import other_models, substitution_warning
from swarmlens.models.service import Service
from swarmlens.models.waves import Waves
from swarmlens.store.bills import Bills
from swarmlens.store.database import Database
from swarmlens.store.journal import Address, Journal, Reply
from swarmlens.store.rejected import CONTROL, Rejections
from swarmlens.store.rescue import RescueFile


@dataclass(frozen=True)
class CallConfig:
    """How calls are made. None of it can change a reply."""

    concurrency: int
    moved: bool
    keep_going: bool
    resubmit: bool
    say: Callable[[str], None]


@dataclass(frozen=True)
class _Line:
    service: Service
    limiter: Limiter
    health: Health
    first: asyncio.Lock
    rejections: RejectionCheck


class LiveClient:
    def __init__(self, database: Database, budget: Budget, calling: CallConfig) -> None:
        self.sent = 0
        self.reused = 0
        self._database = database
        self._journal = Journal(database)
        self._rescue = RescueFile(database)
        self._budget = budget
        self._calling = calling
        self._slots = asyncio.Semaphore(calling.concurrency)
        self._lines: dict[str, _Line] = {}
        self._limiters: dict[tuple[str, str], Limiter] = {}
        self._pending: dict[bytes, asyncio.Task[None]] = {}
        self._in_flight: set[bytes] = set()
        self._checked_models: set[str] = set()
        self._settled = asyncio.Event()
        self._connecting = asyncio.Lock()
        self._failure: BaseException | None = None
        self._waves = Waves(database, budget, self._activity, calling.say, calling.resubmit)

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def _activity(self) -> int | None:
        """Return a number that stays the same only while every task is waiting on a batch."""
        return None if self._in_flight else self.sent + self.reused + len(self._pending)

    def locate(self, service: Service) -> None:
        """Refuse a new endpoint without the user's word, since a name stands for one deployment."""
        model, endpoint = service.model, service.route.endpoint
        if (known := self._journal.endpoints().get(model.name, endpoint)) != endpoint and not self._calling.moved:
            raise InputError(
                f"{model.name} was served at {known} and is now at {endpoint}. If it is the same model, add "
                f"--moved; if not, give it another name: "
                f"--set models.NAME.route={without_keys(model.route)} --model NAME"
            )
        self._journal.move(model.name, endpoint)

    async def connect(self, service: Service) -> None:
        """Allow calls to a model."""
        model, route = service.model, service.route
        limiter = self._limiters.setdefault((route.endpoint, model.route), Limiter(self._calling.concurrency))
        deliver = partial(self._deliver, model)
        rejections = RejectionCheck(model, self._journal, Rejections(self._database), deliver, self._calling.keep_going)
        self._lines[model.variant] = _Line(service, limiter, Health(model.name), asyncio.Lock(), rejections)
        if (server := Bills(self._database).last_server(model.name)) is not None:
            route.answered_by(server)
        await route.open()
        await self._waves.attach(service)

    async def _connect_late(self, model: Model) -> None:
        """Allow calls to a model that a recorded program has just named, at the price that the folder last had."""
        async with self._connecting:
            if model.variant in self._lines:
                return
            bills = Bills(self._database)
            price = model.price or bills.stated().get(model.name)
            service = Service(model.model_copy(update={"price": price and tuple(price)}))
            service.recall(bills)
            known = self._journal.endpoints().get(model.name, service.route.endpoint)
            if known != service.route.endpoint and not (model.base_url or self._calling.moved):
                raise InputError(f"{model.name} was served at {known}; give its address with --base-url")
            self.locate(service)
            self._budget.add(service)
            await self.connect(service)

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        """Return the reply to a request once it is committed. Askers of one key await one request."""
        key = call_key(model, address, request)
        if model.variant not in self._lines or self._connecting.locked():
            await self._connect_late(model)
        stored = self._journal.find(key)
        if stored or key in self._pending:
            self.reused += 1
        else:
            self._pending[key] = asyncio.create_task(self._fetch(key, self._lines[model.variant], address, request))
            self._pending[key].add_done_callback(lambda task: self._forget(key, task, trial))
        while not stored:
            # The shield lets a request that is already paid for reach the journal when its trial is cancelled.
            await asyncio.shield(self._pending[key])
            stored = self._journal.find(key)
        self._journal.link(trial, stored[0])
        if not self._calling.keep_going:
            self._lines[model.variant].health.observe_reply(stored[1])
        return stored[1]

    def judge(self, model: Model, verdict: str) -> None:
        if not self._calling.keep_going:
            self._lines[model.variant].health.observe(verdict)

    async def _fetch(self, key: bytes, line: _Line, address: Address, request: Request) -> None:
        try:
            if key in self._rescue.rescued and not self._waves.owes(key):
                await self._recover(key, line.service, address, request)
            elif rejection := await line.rejections.send(key, address, request):
                await self._send(key, line.service, address, request, rejection)
        except Transient as error:
            self._failure = self._failure or Stopped(f"{line.service.route.where} is not answering ({error})")
            raise self._failure from None
        except InputError as error:
            self._failure = self._failure or error
            raise self._failure from None
        self.sent += 1
        self._check_who_answered(line.service.model)

    def _check_who_answered(self, model: Model) -> None:
        """Warn at a model's first reply if another model gave it, while there is still time to stop the run."""
        if model.name in self._checked_models:
            return
        self._checked_models.add(model.name)
        if others := other_models(model.route, Bills(self._database).servers(model.name)):
            self._calling.say(substitution_warning(model.name, others))

    async def _deliver(
        self, model: Model, key: bytes, address: Address, request: Request, *, tries: int | None = None
    ) -> None:
        """Send a call, with retries, until its reply is in the journal."""
        line = self._lines[model.variant]
        service = line.service

        async def attempt() -> None:
            if service.batched or self._waves.owes(key):
                await self._waves.call(key, service, address, request)
            elif address.kind == CONTROL:
                # It decides whether the study goes on, so it does not wait behind the study's own calls.
                async with line.limiter.slot(urgent=True), self._slots:
                    await self._send(key, service, address, request)
            else:
                async with self._turn(line), line.limiter.slot(), self._slots:
                    await self._send(key, service, address, request)

        await persist(attempt, lambda: line.limiter.replies, pause=not service.batched, most_tries=tries)

    @asynccontextmanager
    async def _turn(self, line: _Line) -> AsyncIterator[None]:
        """Let a model's first call go alone under a cap, in case it costs more than its worst case should allow."""
        service = line.service
        capped = self._budget.cap is not None and service.paid
        async with line.first:
            if service.route.one_at_a_time or (capped and not service.metered.usage.prompt):
                yield
                return
        yield

    async def _send(
        self, key: bytes, service: Service, address: Address, request: Request, known: Reply | None = None
    ) -> None:
        """Make one attempt, or store a known reply. Nothing is awaited between a reply's arrival and its commit."""
        hold = await self._budget.hold(service, address.seed, request)
        if self._failure:
            self._budget.release(hold)
            raise self._failure
        parameters = parameters_of(service.route, address, request)
        try:
            self._rescue.reserve(len(self._in_flight) + 1)
            self._budget.bill(hold)
            if service.paid:
                self._journal.commit()
        except (Stopped, sqlite3.DatabaseError) as error:
            self._failure = error
            self._budget.release(hold)
            raise
        self._in_flight.add(key)
        try:
            reply = known or await service.route.send(request, parameters)
        except (Transient, InputError, Stopped) as error:
            # Set before the slot is given up, so that no waiting call is sent after a lasting failure.
            self._failure = self._failure or (None if isinstance(error, Transient | Rejected) else error)
            self._budget.fail(hold, error)
            self._journal.commit()
            raise (self._failure or error) from None
        except BaseException:
            self._budget.abandon(hold)
            raise
        finally:
            self._in_flight.discard(key)
        self._rescue.note_size(reply)
        try:
            self._save(key, hold, address, request, parameters, reply)
        except sqlite3.DatabaseError as error:
            self._failure = self._failure or error
            # Only a paid call's bill was committed. Any other's number may be given out again.
            self._rescue.keep(key, hold.bill if service.paid else 0, reply)
            raise

    def _save(self, key: bytes, hold: Hold, address: Address, request: Request, parameters: Json, reply: Reply) -> None:
        service = hold.service
        self._budget.settle(hold, reply)
        self._journal.enter(key, stored_call(self._database, service.route, address, request, parameters), hold.bill)
        self._journal.answer(key, reply)
        self._journal.commit()
        for line in self._lines.values():
            if line.service.model.name == service.model.name and (reply.served_by or reply.ending == "finished"):
                line.service.route.answered_by(reply.served_by)

    async def _recover(self, key: bytes, service: Service, address: Address, request: Request) -> None:
        """Put into the journal a reply that an earlier run could not."""
        bill, reply = self._rescue.rescued[key]
        if hold := self._budget.adopt(service, bill):
            self._save(key, hold, address, request, parameters_of(service.route, address, request), reply)
        else:
            await self._send(key, service, address, request, known=reply)

    def _forget(self, key: bytes, task: asyncio.Task[None], trial: int) -> None:
        del self._pending[key]
        self._settled.set()
        # The trial may have been cancelled meanwhile, and then will neither raise the failure nor note the reply.
        if not task.cancelled() and not task.exception() and self._failure:
            with suppress(sqlite3.DatabaseError):  # A callback has nobody to tell, and the next run makes the link.
                if stored := self._journal.find(key):
                    self._journal.link(trial, stored[0])

    async def room(self) -> None:
        """Wait until more work would not merely lengthen the queue."""
        while len(self._pending) >= 2 * self._calling.concurrency:
            self._settled.clear()
            await self._settled.wait()

    async def close(self) -> None:
        """Send nothing more, and wait for the replies in flight so that they are not paid for twice."""
        self._failure = self._failure or Stopped("the run is over")
        for key, task in self._pending.items():
            if key not in self._in_flight:
                task.cancel()
        arrivals = asyncio.gather(self._waves.close(), *self._pending.values(), return_exceptions=True)
        try:
            await asyncio.shield(arrivals)
        except asyncio.CancelledError:
            # A run that is stopping for another reason waits through a first interrupt too.
            if (closing := asyncio.current_task()) and closing.cancelling() > 1:
                arrivals.cancel()
            await arrivals
            raise
        finally:
            self._rescue.close()
            for line in self._lines.values():
                await line.service.route.close()
