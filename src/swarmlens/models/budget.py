"""The spending cap. Each call's worst case is set aside before it is sent, so no concurrency can overshoot."""

import asyncio
import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass

from swarmlens.errors import InputError, Stopped
from swarmlens.models.prices import size_of
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.service import Service
from swarmlens.store.bills import Bills
from swarmlens.store.journal import Reply, Usage
from swarmlens.text import dollars

_ROUNDING = 1e-9


@dataclass
class Hold:
    """Money set aside for one attempt. It ends in either `settle` or `fail`."""

    service: Service
    seed: int | None
    batched: bool
    guess: float
    worst: Usage
    dollars: float | None
    bill: int = 0


class CapReached(Stopped):
    """The spending cap leaves no room for the next call or seed."""


class Budget:
    def __init__(self, bills: Bills, services: list[Service], cap: float | None) -> None:
        self.cap = cap
        self.spent_on: defaultdict[int | None, float] = defaultdict(float)
        """Dollars of this run, by seed."""
        self._bills = bills
        self._held = 0.0
        self._holds = 0
        self._waiting: list[tuple[int, int, Hold, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        for service in (service for service in services if service.price):
            # A newly stated price is taken as a correction. A listed one changes with time, so the past keeps its own.
            name, stated = service.model.name, service.model.price
            for bill, batched, metered, usage in bills.to_price(
                name, again=bool(stated and bills.restate(name, stated))
            ):
                bills.price(bill, service.cost(usage, batched, at_most=not metered) or 0)
        self._dearest = {service: bills.dearest(service.model.variant) for service in services}
        self.spent = bills.spent()
        """Dollars of the whole folder, apart from what this run is holding."""
        for row in bills.by_model() if cap is not None else ():
            if row["dollars"] is None:
                raise InputError(
                    f"--max-cost covers the whole folder, which has calls to {row['model']} at an unknown price; "
                    "repeat that run with --price IN,OUT, which prices them and calls nothing again"
                )

    async def hold(self, service: Service, seed: int, request: Request) -> Hold:
        """Wait until the cap covers a call's worst case. Earlier seeds go first. Raises `Stopped` if it never will."""
        size = size_of(service.route, request)
        worst = service.worst_usage(size.bound)
        most = service.cost(worst, service.batched, at_most=True)
        # A service can break the bound, by counting images its own way or by ignoring the token cap.
        hold = Hold(service, seed, service.batched, size.guess, worst, most and max(most, self._dearest[service]))
        if self.cap is None or not hold.dollars:
            self._take(hold)
        else:
            granted = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (seed, next(self._arrivals), hold, granted))
            self._grant()
            await granted
        return hold

    def bill(self, hold: Hold) -> None:
        """Write a hold down. The caller commits it before sending."""
        model = hold.service.model
        hold.bill = self._bills.reserve(model.name, model.variant, hold.batched, hold.guess, hold.worst, hold.dollars)

    def adopt(self, service: Service, bill: int) -> Hold:
        """Take over the hold for a call that an earlier run left in a batch."""
        hold = Hold(service, None, True, *self._bills.reserved(bill), bill)
        self.spent -= hold.dollars or 0
        self._take(hold)
        return hold

    def settle(self, hold: Hold, reply: Reply) -> None:
        service, cost = hold.service, hold.dollars
        service.learn(hold.guess, reply.usage or hold.worst)
        if reply.usage:
            cost = service.cost(reply.usage, hold.batched) if reply.charged is None else reply.charged
            self._dearest[service] = max(self._dearest[service], cost or 0)
        self._bills.settle(hold.bill, reply, cost)
        self._end(hold, cost)

    def fail(self, hold: Hold, error: BaseException) -> None:
        """An attempt that may have been charged for keeps its worst case as spent. Any other costs nothing."""
        if isinstance(error, Transient) and error.billable:
            self._end(hold, hold.dollars)
        else:
            self._bills.cancel(hold.bill)
            self._end(hold, 0)

    def _take(self, hold: Hold) -> None:
        self._held += hold.dollars or 0
        self._holds += 1

    def _end(self, hold: Hold, cost: float | None) -> None:
        self._held -= hold.dollars or 0
        self._holds -= 1
        self.spent += cost or 0
        self.spent_on[hold.seed] += cost or 0
        self._grant()

    def _grant(self) -> None:
        while self._waiting and self.cap is not None:
            _, _, hold, granted = self._waiting[0]
            fits = self.spent + self._held + (hold.dollars or 0) <= self.cap + _ROUNDING
            if not fits and self._holds and not granted.done():
                return  # Calls in flight will give back what they do not use.
            heapq.heappop(self._waiting)
            if fits and not granted.done():
                self._take(hold)
                granted.set_result(None)
            elif not granted.done():
                granted.set_exception(self.reached(f"the next call could cost {dollars(hold.dollars)}"))

    def reached(self, reason: str) -> Stopped:
        spent = f"{dollars(self.spent)} of the {dollars(self.cap)} cap is spent"
        return CapReached(f"{spent}, and {reason}; raise --max-cost")
