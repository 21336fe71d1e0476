"""The spending cap. Each call's worst case is set aside before it is sent, so no concurrency can overshoot."""

import asyncio
import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass

from swarmlens.errors import InputError, Stopped
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.service import BATCH, STANDARD, UNCAPPED_TOKENS, Service, tier_of
from swarmlens.models.tokens import prompt_size
from swarmlens.store.bills import Bills
from swarmlens.store.journal import Reply, Usage
from swarmlens.text import dollars

_ROUNDING = 1e-9


@dataclass
class Hold:
    """Money set aside for one attempt. It ends in `settle`, `fail` or `abandon`."""

    service: Service
    seed: int | None
    tier: str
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
        self._dearest: dict[Service, float] = {}
        self.spent = bills.spent()
        """Dollars of the whole folder, apart from what this run is holding."""
        for service in services:
            self.add(service)
        for row in bills.by_model() if cap is not None else ():
            if row["dollars"] is None:
                raise InputError(
                    f"--max-cost covers the whole folder, which has calls to {row['model']} at an unknown price; "
                    "repeat that run with --price IN,OUT, which prices them and calls nothing again"
                )

    def add(self, service: Service) -> None:
        """Allow holds for a service. A recorded program names its models only as it runs."""
        if service.price:
            before = self._bills.spent()
            self._price_earlier_bills(service)
            self.spent += self._bills.spent() - before
        self._dearest[service] = self._bills.dearest(service.model.variant)

    def _price_earlier_bills(self, service: Service) -> None:
        """Take a newly stated price as a correction. A listed one changes with time, so the past keeps its own."""
        name, stated = service.model.name, service.model.price
        restated = bool(stated) and self._bills.restate(name, stated)
        for bill, batched, metered, tier, usage in self._bills.to_price(name, again=restated):
            self._bills.price(bill, service.cost(usage, tier_of(tier, batched), at_most=not metered) or 0)

    async def hold(self, service: Service, seed: int, request: Request) -> Hold:
        """Wait until the cap covers a call's worst case. Earlier seeds go first. Raises `Stopped` if it never will."""
        hold = self._worst_case(service, seed, request)
        if self.cap is None or not hold.dollars:
            self._take(hold)
            return hold
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (seed, next(self._arrivals), hold, granted))
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            # A task can be cancelled between the grant and its own next step.
            if granted.done() and not granted.cancelled() and granted.exception() is None:
                self._end(hold, 0)
            else:
                self._grant()  # It may have stood in the way of a smaller call.
            raise
        return hold

    def _worst_case(self, service: Service, seed: int, request: Request) -> Hold:
        size, tier = prompt_size(service.route, request), service.worst_tier
        worst = service.worst_usage(size.bound)
        if request.forwarded:
            if self.cap is not None and (service.paid or service.price is None):
                service.check_cap_can_hold_for(request.forwarded)
            most_output = request.forwarded.most_output
            worst = worst._replace(output=UNCAPPED_TOKENS if most_output is None else most_output)
        most = service.cost(worst, tier, at_most=True)
        # A service can break the bound, by counting images its own way or by ignoring the token cap.
        return Hold(service, seed, tier, size.guess, worst, most and max(most, self._dearest[service]))

    def has_room(self, amount: float) -> bool:
        """Say whether the cap covers this much more than is spent and held."""
        return self.cap is None or self.spent + self._held + amount <= self.cap + _ROUNDING

    def bill(self, hold: Hold) -> None:
        """Write a hold down. The client commits it before sending."""
        model, batched = hold.service.model, hold.tier == BATCH
        hold.bill = self._bills.reserve(model.name, model.variant, batched, hold.guess, hold.worst, hold.dollars)
        if hold.tier not in (STANDARD, BATCH):
            self._bills.set_tier(hold.bill, hold.tier)

    def adopt(self, service: Service, bill: int) -> Hold | None:
        """Take over a bill that is still at its worst case, such as that of a call which was left in a batch."""
        if (reserved := self._bills.reserved(bill, service.model.name)) is None:
            return None
        batched, tier, guess, worst, most = reserved
        hold = Hold(service, None, tier_of(tier, batched), guess, worst, most, bill)
        self.spent -= hold.dollars or 0
        self._take(hold)
        return hold

    def settle(self, hold: Hold, reply: Reply) -> None:
        """Book a reply at the tier that served it. One with no usage keeps its worst case."""
        service, tier = hold.service, tier_of(reply.service_tier, hold.tier == BATCH)
        service.learn(hold.guess, reply.usage or hold.worst)
        if tier != STANDARD:
            service.note_tier(tier)
        if reply.usage:
            cost = service.cost(reply.usage, tier) if reply.charged is None else reply.charged
            self._dearest[service] = max(self._dearest[service], cost or 0)
        else:
            bounds = (hold.dollars, service.cost(hold.worst, tier, at_most=True), reply.charged)
            cost = max((bound for bound in bounds if bound is not None), default=None)
        self._end(hold, cost)
        self._bills.settle(hold.bill, reply, cost)
        if {tier, hold.tier} - {STANDARD, BATCH}:
            self._bills.set_tier(hold.bill, tier)

    def fail(self, hold: Hold, error: BaseException) -> None:
        """End an attempt that gave no reply. It costs nothing unless the model may have run."""
        if isinstance(error, Transient) and error.billable:
            self.abandon(hold)
        else:
            self.release(hold)

    def abandon(self, hold: Hold) -> None:
        """Count an attempt at its worst case, since it may be charged for."""
        self._end(hold, hold.dollars)

    def release(self, hold: Hold) -> None:
        """Give back the money of an attempt that certainly costs nothing."""
        self._end(hold, 0)
        self._bills.cancel(hold.bill)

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
        while self._waiting:
            _, _, hold, granted = self._waiting[0]
            fits = self.has_room(hold.dollars or 0)
            if not fits and self._holds and not granted.done():
                return  # Calls in flight will give back what they do not use.
            heapq.heappop(self._waiting)
            if granted.done():
                continue
            if fits:
                self._take(hold)
                granted.set_result(None)
            else:
                granted.set_exception(self.reached(f"the next call could cost {dollars(hold.dollars)}"))

    def reached(self, reason: str) -> Stopped:
        spent = f"{dollars(self.spent)} of the {dollars(self.cap)} cap is spent"
        return CapReached(f"{spent}, and {reason}; raise --max-cost")
