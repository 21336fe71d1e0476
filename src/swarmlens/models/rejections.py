"""Telling a request that a model always rejects from a model that rejects everything.

Services and gateways word their errors in too many ways to list, so an experiment decides. After a rejection the model
is sent a control: the same options, schema and tools with a short, harmless text. If that is rejected too, the fault
is the study's, and the study stops. If it is answered and the request is then rejected again, that call has failed.
"""

import asyncio
import itertools
from collections import defaultdict
from dataclasses import replace
from typing import Protocol

import numpy as np

from swarmlens.errors import InputError
from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.request import Picture, Request
from swarmlens.models.retries import Rejected, Transient
from swarmlens.store.journal import Address, Journal, Reply
from swarmlens.store.rejected import CONTROL, Rejections, rejection_reply

# For a request that has already used up its ordinary tries, and for its control.
_LAST_TRIES = 3
_NOT_IN_A_CONTROL = ("tool_choice", "parallel_tool_calls", "previous_response_id", "response_format", "text")


def control_for(request: Request) -> Request:
    system = "You are being tested for availability." if request.system else ""
    user = "This is only a test of the connection. Reply briefly"
    user += ", with one JSON object. Any allowed values will do." if request.schema else "."
    blank = tuple(Picture(np.full_like(picture.pixels, 128)) for picture in request.pictures[:1])
    messages = Request.single_turn(system, user, blank).messages
    if request.forwarded:
        # A program's tools and its choice among them may be the very thing that it has got wrong in this one request.
        options = {name: value for name, value in request.forwarded.options.items() if name not in _NOT_IN_A_CONTROL}
        return Request(messages, forwarded=replace(request.forwarded, options=options, body=None))
    return Request(messages, request.tools, request.schema)


class Deliver(Protocol):
    async def __call__(self, key: bytes, address: Address, request: Request, *, tries: int | None = None) -> None:
        """Send a call, with retries, until its reply is in the journal."""


class RejectionCheck:
    """Sends one model's calls, and finds out what each rejection means."""

    def __init__(self, model: Model, journal: Journal, stored: Rejections, deliver: Deliver, keep_going: bool) -> None:
        self._model = model
        self._journal = journal
        self._stored = stored
        self._deliver = deliver
        self._keep_going = keep_going
        self._answered = False
        self._rejections = 0
        self._under_way = 0
        self._one_ended = asyncio.Event()
        self._control_locks: defaultdict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._covered: dict[bytes, int] = {}
        """For each control that has been answered, how many rejections had come when it was last sent."""

    async def send(self, key: bytes, address: Address, request: Request) -> Reply | None:
        """Send a call. Return None once its reply is in the journal, or else the failed reply to store for it."""
        failure = await self._try(key, address, request, tries=None)
        if failure is None:
            return None
        self._rejections += 1
        number = self._rejections
        tries = _LAST_TRIES if isinstance(failure, Transient) else None
        # Controls are paid for, so after the first they wait until the study is known to go on.
        if not self._covered:
            await self._send_control(address, request, number, tries)
        await self._wait_for_an_answer(failure)
        await self._send_control(address, request, number, tries)
        failure = await self._try(key, address, request, tries)
        return None if failure is None else rejection_reply(failure.status, failure.cause)

    async def _try(
        self, key: bytes, address: Address, request: Request, tries: int | None
    ) -> Rejected | Transient | None:
        """Return a failure that may be the request's own, and raise any other."""
        self._under_way += 1
        try:
            await self._deliver(key, address, request, tries=tries)
        except Rejected as failure:
            return failure
        except Transient as failure:
            if failure.cause and self._has_answered():
                return failure
            raise
        finally:
            self._under_way -= 1
            self._one_ended.set()
        return None

    async def _send_control(self, address: Address, request: Request, number: int, tries: int | None) -> None:
        """Return once a control that was sent after this rejection has been answered. Rejections share controls."""
        control = control_for(request)
        response_model = call_key(self._model, Address(0, 0, 0, CONTROL, 0, 0), control)
        async with self._control_locks[response_model]:
            if self._covered.get(response_model, 0) >= number:
                return
            await asyncio.sleep(0)  # The other rejections of the same batch come in.
            rejections = self._rejections
            try:
                await self._deliver(*self._unused_place(address, control), control, tries=tries)
            except Rejected as failure:
                place = f"seed {address.seed}, agent {address.agent}, {address.kind} {address.step}"
                raise InputError(f"{failure}. It rejected both the call at {place} and a short test request") from None
            self._covered[response_model] = rejections

    def _unused_place(self, address: Address, control: Request) -> tuple[bytes, Address]:
        """Return a key and an address with no reply yet, since an old reply says nothing of the service now."""
        places = (address._replace(kind=CONTROL, attempt=attempt) for attempt in itertools.count())
        keyed = ((call_key(self._model, place, control), place) for place in places)
        return next((key, place) for key, place in keyed if not self._journal.find(key))

    async def _wait_for_an_answer(self, failure: Rejected | Transient) -> None:
        """Stop the study if the model answers the control but none of the study's own requests."""
        while self._under_way and not self._has_answered():
            self._one_ended.clear()
            await self._one_ended.wait()
        # A game that asks one question at a time has no other request to go by.
        lone = self._rejections == 1 and isinstance(failure, Rejected) and not failure.overflow
        if not (self._has_answered() or lone or self._keep_going):
            raise InputError(
                f"{failure}. It answers a short test request, but has answered none of this study's. "
                "To count them as refused and go on, add --keep-going"
            )

    def _has_answered(self) -> bool:
        self._answered = self._answered or self._stored.has_answers(self._model.variant)
        return self._answered
