"""What the two batch services share: submitting a batch at most once, and waiting for its results."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

from swarmlens.errors import InputError, Stopped
from swarmlens.models.retries import Transient, persist
from swarmlens.models.routes.base import MISSHAPEN, Json, Lost, Refused
from swarmlens.models.routes.transport import Response
from swarmlens.store.batches import Batch
from swarmlens.store.journal import Reply
from swarmlens.text import brief

if TYPE_CHECKING:
    from swarmlens.models.routes.http import HttpRoute

Outcome = Response | Exception
_MAX_RESULTS_BYTES = 4_000_000_000
_CLOCK_ERROR = 3_600
_SAME_GAP_TIMES = 3
_FIRST_POLL, _SLOWEST_POLL = 0.05, 60


class MayHaveArrived(Exception):
    """The request that creates a batch failed in a way that does not show whether the service took it."""

    def __init__(self, failure: Transient) -> None:
        self.failure = failure


@contextmanager
def _misshapen_is_transient() -> Iterator[None]:
    try:
        yield
    except MISSHAPEN:
        raise Transient("a response about the batch could not be read") from None


class BatchDesk(ABC):
    path: ClassVar[str]
    cursor: ClassVar[str]
    """The parameter that turns the page of a listing."""
    most_calls: ClassVar[int]
    most_bytes: ClassVar[int] = 150_000_000

    def __init__(self, route: "HttpRoute") -> None:
        self.route = route

    @abstractmethod
    async def order(self, batch: Batch, entries: dict[str, str]) -> object:
        """Return the body that creates a batch of these JSON requests. Repeating this step costs nothing."""

    @abstractmethod
    def created(self, listed: Json) -> float: ...

    @abstractmethod
    async def is_ours(self, listed: Json, batch: Batch, names: list[str]) -> bool: ...

    @abstractmethod
    async def outcomes(self, state: Json, names: list[str]) -> dict[str, Outcome] | None:
        """Return what became of each request, or None while the batch is running."""

    async def create(self, batch: Batch, entries: dict[str, str], on_sending: Callable[[], None]) -> str:
        """Send a batch and return the service's name for it. It is never sent again once it may have arrived."""

        async def attempt() -> str:
            with _misshapen_is_transient():
                order = await self.order(batch, entries)
            on_sending()
            try:
                with _misshapen_is_transient():
                    return brief((await self.fetch(self.path, order))["id"])
            except Transient as failure:
                if failure.reached and not failure.rate_limited:
                    raise MayHaveArrived(failure) from None
                raise

        try:
            return await persist(attempt)
        except Transient as error:
            raise Refused(Stopped(f"{self.route.where} takes no batch ({error})")) from None
        except (InputError, Stopped) as error:
            raise Refused(error) from None

    async def find(self, batch: Batch, names: list[str], known: set[str], until: float) -> str | None:
        """Return the service's name for a batch, or None if it is still not listed at the time `until`."""

        async def look() -> str | None:
            with _misshapen_is_transient():
                async for listed in self._since(batch.time - _CLOCK_ERROR):
                    if listed["id"] not in known and await self.is_ours(listed, batch, names):
                        return brief(listed["id"])
            return None

        pause = _FIRST_POLL
        try:
            while True:
                left = until - time.time()
                if (found := await persist(look)) or left <= 0:
                    return found
                pause = min(2 * pause, _SLOWEST_POLL)
                await asyncio.sleep(min(pause, left))
        except (Transient, InputError, Stopped) as error:
            raise self._lost(f"cannot tell whether the batch of {len(names):,} calls arrived ({error})") from None

    async def _since(self, earliest: float) -> AsyncIterator[Json]:
        """Yield the service's batches, newest first."""
        after = ""
        for _ in range(1_000):
            page = await persist(partial(self.fetch, f"{self.path}?limit=100{after}"))
            for listed in page["data"]:
                if self.created(listed) < earliest:
                    return
                yield listed
            if not page.get("has_more"):
                return
            after = f"&{self.cursor}={quote(page['data'][-1]['id'])}"
        raise Stopped("its list of batches has no end")

    async def wait_for(self, batch: Batch, names: list[str]) -> dict[str, Reply | Exception]:
        try:
            outcomes = await self.ended(str(batch.remote), names)
        except (Transient, InputError) as error:
            raise self._lost(f"cannot collect the batch {batch.remote} ({error})") from None
        return {name: self._read(outcomes.get(name, Transient("it had no result", billable=True))) for name in names}

    async def ended(self, remote: str, names: list[str]) -> dict[str, Outcome]:
        """Wait for a batch to end. Each look has its own retries, since a wait can last a day."""
        sizes: Counter[int] = Counter()

        async def look() -> dict[str, Outcome] | None:
            with _misshapen_is_transient():
                found = await self.outcomes(await self.fetch(f"{self.path}/{quote(remote)}"), names)
            if found is not None and len(found) < len(names):
                # A broken download differs each time. A gap that stays must not cost the replies around it.
                sizes[len(found)] += 1
                if not found or sizes[len(found)] < _SAME_GAP_TIMES:
                    raise Transient("its results are incomplete")
            return found

        pause = _FIRST_POLL
        while (outcomes := await persist(look)) is None:
            await asyncio.sleep(pause := min(1.3 * pause, _SLOWEST_POLL))
        return outcomes

    def _read(self, outcome: Outcome) -> Reply | Exception:
        try:
            return outcome if isinstance(outcome, Exception) else self.route.read(outcome)
        except (Transient, InputError, Stopped) as error:
            return error

    async def fetch(self, path: str, body: object = None) -> Any:
        with _misshapen_is_transient():
            value = json.loads(await self._text(path, body))
            if value.get("error"):
                raise Transient(brief(value["error"]))
            return value

    async def results(self, path: str, outcome_of: Callable[[Json], Outcome]) -> dict[str, Outcome]:
        """Return the readable lines of a file of results."""
        outcomes = {}
        for line in (await self._text(path)).split("\n"):
            with suppress(*MISSHAPEN):
                result = json.loads(line)
                outcomes[result["custom_id"]] = outcome_of(result)
        return outcomes

    async def _text(self, path: str, body: object = None) -> str:
        try:
            response = await self.route.transport.send(path, body, _MAX_RESULTS_BYTES)
            if response.status != 200:
                raise self.route.failure(response)
        except Transient as failure:
            failure.billable = False  # No model runs for these requests, so they get the full number of tries.
            raise
        return response.text

    def cancelled(self) -> Stopped:
        return Stopped(f"a batch for {self.route.where} was cancelled")

    def _lost(self, problem: str) -> Lost:
        return Lost(
            f"{self.route.where}: {problem}. Look at the service's console; if the batch is not there, add --resubmit, "
            "which sends its calls again"
        )
