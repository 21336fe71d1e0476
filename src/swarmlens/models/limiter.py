"""How many calls one model at one endpoint takes at once. It falls when the service objects, and climbs back."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from swarmlens.models.retries import Transient

_FALL = 0.7
_CLIMB = 0.1  # For each reply, which is a tenth more for each round of calls.
# Services turn a few requests away as "overloaded" whatever we send, and slowing down does not help those. So it takes
# this many among the latest requests to show that the load is ours.
_OVERLOADS, _LATEST = 10, 40


class Limiter:
    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self.replies = 0
        self._most = most
        self._active = 0
        self._started = 0
        self._overloaded: set[int] = set()
        self._falls = 0
        self._pause: asyncio.TimerHandle | None = None
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def slot(self, urgent: bool = False) -> AsyncIterator[None]:
        """Hold a place for one request. An urgent one goes to the head of the queue."""
        await self._wait_for_turn(urgent)
        self._started += 1
        number, falls = self._started, self._falls
        try:
            yield
        except Transient as failure:
            if failure.rate_limited or (failure.overloaded and self._overload_is_ours(number)):
                self._slow_down(falls, failure.wait)
            raise
        else:
            self.replies += 1
            self.limit = min(self.limit + _CLIMB, self._most)
        finally:
            self._release()

    async def _wait_for_turn(self, urgent: bool) -> None:
        turn = asyncio.get_running_loop().create_future()
        if urgent:
            self._waiting.appendleft(turn)
        else:
            self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled():  # It was admitted, and cancelled before it could run.
                self._release()
            raise

    def _overload_is_ours(self, number: int) -> bool:
        """Count requests in the order in which they were sent, since failures come back sooner than replies."""
        self._overloaded = {each for each in (*self._overloaded, number) if each > self._started - _LATEST}
        return len(self._overloaded) >= _OVERLOADS

    def _slow_down(self, falls: int, wait: float) -> None:
        # Calls that were sent together are refused together, and count as one objection.
        if falls == self._falls:
            self._falls += 1
            self.limit = max(min(self.limit, self._active) * _FALL, 1)
        # When even a lone call is refused, the others would be too, so all keep to the service's wait.
        if self._active == 1 and wait and not self._pause:
            self._pause = asyncio.get_running_loop().call_later(wait, self._resume)

    def _resume(self) -> None:
        self._pause = None
        self._admit()

    def _release(self) -> None:
        self._active -= 1
        self._admit()

    def _admit(self) -> None:
        limit = 0 if self._pause else int(self.limit)
        while self._waiting and self._active < limit:
            if not (turn := self._waiting.popleft()).done():
                self._active += 1
                turn.set_result(None)
