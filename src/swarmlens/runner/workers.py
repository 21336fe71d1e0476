"""Playing simulated trials: in this process while that is quickest, and otherwise on other cores or machines."""

import asyncio
import json
import os
import pickle
import signal
import threading
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, aclosing
from itertools import islice
from typing import Any, NamedTuple

from swarmlens.blocking import STOP_SIGNALS
from swarmlens.errors import Stopped, ungrouped
from swarmlens.runner.condition import Condition
from swarmlens.runner.playing import NoClient, job_of, play
from swarmlens.runner.trial_queue import PlannedTrial
from swarmlens.store.ledger import pack

# Starting a worker takes about a second.
_SECONDS_WORTH_SHARING = 3.0
_QUESTIONS_WORTH_SHARING = 10**8
_SECONDS_A_CHUNK = 0.2
# A trial in progress takes some 40 bytes a question.
_QUESTIONS_IN_MEMORY = 2 * 10**8


class Done(NamedTuple):
    seed: int
    number: int
    measures: str
    record: bytes


class Workers(NamedTuple):
    executor: Executor
    size: int


async def play_all(
    planned_trials: Iterator[PlannedTrial],
    left: Sequence[tuple[Condition, int]],
    workers: Workers | int | None,
    may_compile: bool,
) -> AsyncGenerator[list[Done]]:
    """Yield every trial once, in batches, in no fixed order. With no `workers`, all cores are used if that pays."""
    with ExitStack() as stack:
        hiring, pace = _Hiring(workers, left, may_compile, stack), _Pace()
        while not (ready := hiring.ready(pace)):
            if not (chunk := list(islice(planned_trials, pace.chunk))):
                return
            seconds, done = await _played(chunk, may_compile)
            pace.observe(seconds, len(done))
            yield done
            await asyncio.sleep(0)  # Lets an interrupt in.
        async with aclosing(_shared(planned_trials, ready, may_compile)) as batches:
            async for done in batches:
                yield done


class _Pace:
    """How long trials take. The first is left out, since it loads or compiles the game."""

    def __init__(self) -> None:
        self.chunk, self.played, self._seconds, self._timed = 1, 0, 0.0, 0

    def observe(self, seconds: float, trials: int) -> None:
        if self.played:
            self._seconds, self._timed = self._seconds + seconds, self._timed + trials
            self.chunk = max(1, min(2 * self.chunk, int(_SECONDS_A_CHUNK * trials / max(seconds, 1e-6))))
        self.played += trials

    def seconds(self, trials: int) -> float:
        return trials * self._seconds / self._timed if self._seconds > _SECONDS_A_CHUNK else 0


class _Hiring:
    """When to hand over to workers: at once if the user chose them, and otherwise when what is left is worth it."""

    def __init__(
        self, chosen: Workers | int | None, left: Sequence[tuple[Condition, int]], may_compile: bool, stack: ExitStack
    ) -> None:
        self._left, self._may_compile, self._stack = left, may_compile, stack
        sizes = [(job_of(condition).most_questions(), count) for condition, count in left]
        self._trials = sum(count for _, count in sizes)
        self._large = sum(each * count for each, count in sizes) > _QUESTIONS_WORTH_SHARING
        self._most = 1 if chosen else _QUESTIONS_IN_MEMORY // max([1, *(each for each, _ in sizes)])
        self._workers = (local_workers(chosen, stack) if chosen > 1 else None) if isinstance(chosen, int) else chosen
        self._loading: asyncio.Future[Any] | None = None

    def ready(self, pace: _Pace) -> Workers | None:
        trials = self._trials - pace.played
        worth = self._large or pace.seconds(trials) > _SECONDS_WORTH_SHARING
        if worth and not self._workers and min(self._most, trials) > 1:
            self._hire(trials)
        return None if self._loading and not self._loading.done() else self._workers

    def _hire(self, trials: int) -> None:
        from loky import cpu_count

        self._most = min(self._most, trials, cpu_count())
        if self._most == 1:
            return
        self._workers = local_workers(self._most, self._stack)
        # This process plays on while they load the game, unless one trial would outlast that.
        if not self._large:
            self._loading = _submit(self._workers, [PlannedTrial(self._left[0][0], 0, 0)], self._may_compile)
            self._stack.callback(_abandon, self._loading)


def local_workers(count: int, stack: ExitStack) -> Workers:
    """Loky's workers, unlike the standard library's, do not run the user's script again."""
    from loky import ProcessPoolExecutor

    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = ProcessPoolExecutor(count, env=threads, initializer=_serve, initargs=(os.getpid(),))
    stack.callback(pool.shutdown, kill_workers=True)
    return Workers(pool, count)


def _serve(coordinator: int) -> None:
    """The coordinator alone answers a stop signal, and a worker must not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == coordinator:
            time.sleep(0.5)
        os._exit(1)

    for number in STOP_SIGNALS:
        if number != signal.SIGTERM:  # That one is how a pool ends its workers.
            signal.signal(number, signal.SIG_IGN)
    if os.name == "posix":  # On Windows a launcher can stand between the two.
        threading.Thread(target=watch, daemon=True).start()


async def _shared(
    planned_trials: Iterator[PlannedTrial], workers: Workers, may_compile: bool
) -> AsyncGenerator[list[Done]]:
    pace, pending = _Pace(), set[asyncio.Future[tuple[float, list[Done]]]]()
    try:
        while True:
            while len(pending) < 2 * workers.size and (chunk := list(islice(planned_trials, pace.chunk))):
                pending.add(_submit(workers, chunk, may_compile))
            if not pending:
                return
            finished, _ = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for future in finished:
                seconds, done = future.result()
                pending.remove(future)
                pace.observe(seconds, len(done))
                yield done
    except BrokenExecutor:
        raise Stopped("a worker process died, perhaps for want of memory; try --workers 1") from None
    finally:
        for future in pending:
            _abandon(future)


def _abandon(future: "asyncio.Future[Any]") -> None:
    if not future.cancel() and not future.cancelled():
        future.exception()  # Or the event loop would print each echo of the first failure.


def _submit(
    workers: Workers, chunk: list[PlannedTrial], may_compile: bool
) -> "asyncio.Future[tuple[float, list[Done]]]":
    import cloudpickle  # It can carry a game from a user's file, which the worker does not have.

    return asyncio.wrap_future(workers.executor.submit(_work, cloudpickle.dumps(chunk), may_compile))


def _work(chunk: bytes, may_compile: bool) -> tuple[float, list[Done]]:
    return asyncio.run(_played(pickle.loads(chunk), may_compile))


async def _played(chunk: list[PlannedTrial], may_compile: bool) -> tuple[float, list[Done]]:
    start, done = time.perf_counter(), []
    with ungrouped():
        for planned in chunk:
            measures, record = await play(*planned, NoClient(), may_compile)
            done.append(Done(planned.seed, planned.number, json.dumps(measures), pack(record)))
    return time.perf_counter() - start, done
