"""An existing Dask cluster, as a place to play simulated trials and to answer `hf:` calls."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, Future
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from swarmlens.blocking import block_on
from swarmlens.errors import InputError, Stopped
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.hf import HuggingFace
from swarmlens.runner.workers import Workers
from swarmlens.store.journal import Reply
from swarmlens.text import brief

P = ParamSpec("P")
T = TypeVar("T")
_loaded: dict[str, HuggingFace] = {}
"""On a worker, the models that it holds."""


@asynccontextmanager
async def connected(address: str, say: Callable[[str], None]) -> AsyncIterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; in SwarmLens's folder, run pip install '.[cluster]'") from None
    try:
        client = await asyncio.to_thread(lambda: Client(address, timeout=10, set_as_default=False))  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler: {brief(error)}") from None
    try:
        threads = await asyncio.to_thread(client.nthreads)
        say(
            f"The cluster has {len(threads):,} workers." if threads else "The cluster has no workers; waiting for some."
        )
        yield Workers(_Checked(client), max(sum(threads.values()), 1))
    finally:
        with suppress(Exception):  # A cluster that is gone holds no model.
            await asyncio.wait_for(asyncio.to_thread(client.run, _unload, on_error="ignore"), 10)
        await asyncio.to_thread(client.close)


class _Checked(Executor):
    """Runs work only on the same code, and turns the cluster's own failures into a stop that can be resumed."""

    def __init__(self, client: Any) -> None:
        self._executor = client.get_executor(pure=False)

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> "Future[T]":
        result: Future[T] = Future()

        def relay(future: "Future[T]") -> None:
            error = Stopped("the cluster dropped the work") if future.cancelled() else future.exception()
            if error and type(error).__module__.startswith(("distributed", "concurrent", "asyncio")):
                error = Stopped(f"the cluster failed: {brief(error)}")
            if result.set_running_or_notify_cancel():
                result.set_exception(error) if error else result.set_result(future.result())

        try:
            # Dask would search the arguments for tasks of its own, and rebuild the tuples that it finds.
            self._executor.submit(_same_code, _fingerprint(), lambda: work(*args, **kwargs)).add_done_callback(relay)
        except Exception as error:
            raise Stopped(f"the cluster failed: {brief(error)}") from None
        return result


@cache
def _fingerprint() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return blake2b("".join(path.read_text(encoding="utf-8") for path in sources).encode(), digest_size=8).hexdigest()


def _same_code(fingerprint: str, work: Callable[[], T]) -> T:
    if fingerprint != _fingerprint():
        raise InputError("a worker has another version of SwarmLens, and could give other results; install this one")
    return work()


class OnCluster(HuggingFace):
    """The game and the journal stay here, so each reply is committed as usual. Calls travel in small batches."""

    def __init__(self, model: Model, workers: Workers) -> None:
        super().__init__(model)
        self._workers, self._lanes = workers, list[asyncio.Task[None]]()
        self._queue = asyncio.Queue[tuple[Request, Json, asyncio.Future[Reply]]]()
        self._unanswered = 0

    async def open(self) -> None:
        self._lanes = [asyncio.create_task(self._carry()) for _ in range(self._workers.size)]

    async def send(self, request: Request, parameters: Json) -> Reply:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._queue.put_nowait((replace(request, placeholder_fields=dict), parameters, reply))
        self._unanswered += 1
        try:
            return await reply
        finally:
            self._unanswered -= 1

    async def _carry(self) -> None:
        while True:
            batch = [await self._queue.get()]
            while not self._queue.empty() and len(batch) < math.ceil(self._unanswered / self._workers.size):
                batch.append(self._queue.get_nowait())
            try:
                asked = self._workers.executor.submit(_answer, self.model, self.endpoint, [call[:2] for call in batch])
                replies: list[Reply | BaseException] = await asyncio.wrap_future(asked)
            except Exception as error:
                replies = [error] * len(batch)
            for (*_, waiting), reply in zip(batch, replies, strict=True):
                if not waiting.done():
                    waiting.set_exception(reply) if isinstance(reply, BaseException) else waiting.set_result(reply)

    async def close(self) -> None:
        for lane in self._lanes:
            lane.cancel()


def _answer(model: Model, endpoint: str, calls: list[tuple[Request, Json]]) -> list[Reply | BaseException]:
    async def answer() -> list[Reply | BaseException]:
        route = HuggingFace(model)
        if route.endpoint != endpoint:
            raise InputError(f"a worker does not have the same weights for {model.name} at the same path")
        try:
            await route.open()
            return await asyncio.gather(*(route.send(*call) for call in calls), return_exceptions=True)
        finally:
            # The first to open it stays open, which keeps the weights loaded between batches.
            if _loaded.setdefault(model.variant, route) is not route:
                await route.close()

    return asyncio.run(answer())


def _unload() -> None:
    while _loaded:
        block_on(_loaded.popitem()[1].close())
