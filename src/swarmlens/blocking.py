"""Blocking calls over the async core, which also work inside a notebook's running event loop."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a loop in its own thread. Each interrupt cancels it once, and it is left to clean up."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    def cancel(*_: object) -> None:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)

    with ExitStack() as stack:
        # A handler, unlike `except KeyboardInterrupt`, cannot be caught out by a second interrupt.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                usual = signal.getsignal(number)
                if usual is signal.default_int_handler or (number == signal.SIGINT and callable(usual)):
                    stack.callback(signal.signal, number, signal.signal(number, cancel))
        served = stack.enter_context(ThreadPoolExecutor(1)).submit(serve)
        while not served.done():
            wait([served], timeout=0.2)  # An endless wait cannot be interrupted on Windows.
    served.result()
    if task.cancelled():
        raise KeyboardInterrupt
    return task.result()
