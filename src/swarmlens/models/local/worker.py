"""The thread that owns a loaded model. Torch is imported there, so not even that holds up the event loop."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, ClassVar

from swarmlens.errors import InputError, Stopped, SwarmLensError
from swarmlens.models.request import Request
from swarmlens.store.journal import Reply
from swarmlens.text import brief

if TYPE_CHECKING:
    from swarmlens.models.local.engine import Engine, Job

_CLOSING_SECONDS = 5


class Worker:
    """Shared by all the routes that name one model, even in different event loops."""

    _shared: ClassVar[dict[tuple[str, str], "Worker"]] = {}
    _lock = threading.Lock()

    def __init__(self, name: str, dtype: str) -> None:
        self._name, self._dtype, self._users = name, dtype, 0
        self._closed = False
        self._inbox: SimpleQueue[tuple[Future[Reply], Request, dict[str, Any]] | None] = SimpleQueue()
        self._loaded: Future[None] = Future()
        self._loaded.set_running_or_notify_cancel()  # One user's cancellation must not cancel it for the others.
        # A download cannot be interrupted, and only a daemon lets the process end without it.
        self._thread = threading.Thread(target=self._serve, name=f"hf:{name}", daemon=True)
        self._thread.start()

    @classmethod
    def acquire(cls, name: str, dtype: str) -> "Worker":
        with cls._lock:
            worker = cls._shared[name, dtype] = cls._shared.get((name, dtype)) or cls(name, dtype)
            worker._users += 1
        return worker

    async def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
            del self._shared[self._name, self._dtype]
        self._closed = True
        self._inbox.put(None)
        # Python can abort if it exits while a thread is inside torch, so a pass is given time to end.
        await asyncio.to_thread(self._thread.join, _CLOSING_SECONDS)

    async def ready(self) -> None:
        await asyncio.wrap_future(self._loaded)

    async def answer(self, request: Request, parameters: dict[str, Any]) -> Reply:
        reply: Future[Reply] = Future()
        self._inbox.put((reply, request, parameters))
        return await asyncio.wrap_future(reply)

    def _serve(self) -> None:
        with self._failing(self._loaded):
            try:
                from swarmlens.models.local.engine import Engine
            except ImportError as error:
                advice = "in SwarmLens's folder, run pip install '.[local]'"
                raise InputError(f"hf: needs torch and transformers ({brief(error)}); {advice}") from None
            engine = Engine(self._name, self._dtype)
            self._loaded.set_result(None)
            self._work(engine)

    def _work(self, engine: "Engine") -> None:
        """Serve calls. Each joins the batch as soon as there is room, and leaves it as soon as it is answered."""
        jobs: dict[Future[Reply], Job] = {}
        while not self._closed:
            jobs = {reply: job for reply, job in jobs.items() if not reply.done()}
            if not jobs or (len(jobs) < engine.calls and not self._inbox.empty()):
                if (order := self._inbox.get()) is None:
                    break
                reply, request, parameters = order
                with self._failing(reply):
                    jobs[reply] = engine.start(request, **parameters)
                    self._advance(reply, jobs[reply])
                continue
            batch = dict(list(jobs.items())[: engine.calls])
            with self._failing(*batch):
                if engine.read(list(batch.values())):
                    for reply, job in batch.items():
                        self._advance(reply, job)
        queued = [self._inbox.get() for _ in range(self._inbox.qsize())]
        with self._failing(*jobs, *(order[0] for order in queued if order)):
            raise Stopped("the run is over")

    def _advance(self, reply: Future[Reply], job: "Job") -> None:
        with self._failing(reply):
            if answer := job.advance():
                reply.set_result(answer)

    @contextmanager
    def _failing(self, *futures: Future[Any]) -> Iterator[None]:
        """Hand any error to those who wait, since nobody would hear it on this thread. They may have left."""
        try:
            yield
        except Exception as error:
            failure = error
            if not isinstance(error, SwarmLensError):
                failure = Stopped(f"hf:{self._name} failed with {type(error).__name__}: {brief(error)}")
                failure.__cause__ = error
            for future in futures:
                with suppress(InvalidStateError):
                    future.set_exception(failure)
