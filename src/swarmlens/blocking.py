"""Blocking calls over the async core, which also work inside a notebook's running event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a loop in its own thread. Each interrupt cancels it once, and it is left to clean up."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    interrupted = False
    with ThreadPoolExecutor(1) as thread:
        served = thread.submit(serve)
        while not served.done():
            try:
                wait([served], timeout=0.2)  # An endless wait cannot be interrupted on Windows.
            except KeyboardInterrupt:
                interrupted = True
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(task.cancel)
    served.result()
    if interrupted and task.cancelled():
        raise KeyboardInterrupt
    return task.result()
