"""What the two batch services share: submitting a batch at most once, and waiting for its results."""

import asyncio
import json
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
_INTAKE_SECONDS, _INTAKE_SECONDS_A_CALL = 2, 0.005
_SAME_GAP_TIMES = 3
_FIRST_POLL, _SLOWEST_POLL = 0.05, 60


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
        """The body that creates a batch of these JSON requests. Repeating this step costs nothing."""

    @abstractmethod
    def created(self, listed: Json) -> float: ...

    @abstractmethod
    async def is_ours(self, listed: Json, batch: Batch, names: list[str]) -> bool: ...

    @abstractmethod
    async def outcomes(self, state: Json, names: list[str]) -> dict[str, Outcome] | None:
        """What became of each request, or None while the batch is running."""

    async def submit_once(self, batch: Batch, names: list[str], known: set[str], entries: dict[str, str] | None) -> str:
        """The service's name for the batch. After any doubt, it is looked for before it is sent again."""
        doubt = entries is None

        async def attempt() -> str | None:
            nonlocal doubt
            with _misshapen_is_transient():
                if doubt and (found := await self._find(batch, names, known)):
                    return found
                doubt = False
                if entries is None:
                    return None
                order = await self.order(batch, entries)
                doubt = True
                try:
                    return brief((await self.fetch(self.path, order))["id"])
                except (Transient, InputError, Stopped) as failure:
                    doubt = isinstance(failure, Transient) and failure.reached and failure.status != 429
                    raise

        try:
            if (remote := await persist(attempt)) is not None:
                return remote
        except (Transient, InputError, Stopped) as error:
            if doubt:
                raise self._lost(f"cannot tell whether the batch of {len(names):,} calls arrived ({error})") from None
            raise Refused(
                Stopped(f"{self.route.where} takes no batch ({error})") if isinstance(error, Transient) else error
            ) from None
        raise Refused(Transient("the batch never arrived"))

    async def _find(self, batch: Batch, names: list[str], known: set[str]) -> str | None:
        """The service may still be taking the batch in, which takes longer for a larger one, so look twice."""
        for pause in (0, _INTAKE_SECONDS + _INTAKE_SECONDS_A_CALL * len(names)):
            await asyncio.sleep(pause)
            async for listed in self._since(batch.time - _CLOCK_ERROR):
                if listed["id"] not in known and await self.is_ours(listed, batch, names):
                    return brief(listed["id"])
        return None

    async def _since(self, time: float) -> AsyncIterator[Json]:
        """The service's batches, newest first."""
        after = ""
        for _ in range(1_000):
            page = await persist(partial(self.fetch, f"{self.path}?limit=100{after}"))
            for listed in page["data"]:
                if self.created(listed) < time:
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
        """The readable lines of a file of results."""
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
