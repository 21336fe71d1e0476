"""Blocking calls over the async core, which also work inside a notebook's running event loop."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
# A kill, a closed terminal, and the warnings of schedulers and of a limit on processor time.
_FROM_THE_SYSTEM = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")
STOP_SIGNALS = [number for number in signal.Signals if number.name in _FROM_THE_KEYBOARD + _FROM_THE_SYSTEM]
"""The signals of this platform that ask a program to end, and leave it time to save its work."""


def interrupt_on_stop_signals() -> None:
    """Make each stop signal act as Ctrl-C does. One that is ignored, as under `nohup`, stays ignored."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a loop in its own thread. A stop signal cancels it, and takes effect once it has cleaned up."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    received: list[int] = []

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    def cancel(number: int, frame: object) -> None:
        is_first = not received
        received.append(number)  # At once, since the next signal can interrupt this handler.
        # A closing terminal sends its signal twice. Only a person at the keyboard means "stop waiting" by a second.
        if is_first or signal.Signals(number).name in _FROM_THE_KEYBOARD:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(task.cancel)

    with ExitStack() as stack:
        # A handler, unlike `except KeyboardInterrupt`, cannot be caught out by a second interrupt.
        if threading.current_thread() is threading.main_thread():
            for number in filter(_would_stop_us, STOP_SIGNALS):
                stack.callback(signal.signal, number, signal.signal(number, cancel))
        served = stack.enter_context(ThreadPoolExecutor(1)).submit(serve)
        while not served.done():
            wait([served], timeout=0.2)  # An endless wait cannot be interrupted on Windows.
    served.result()
    if received and signal.getsignal(received[0]) is signal.SIG_DFL:
        signal.raise_signal(received[0])  # The user's own program ends as it would have, only later.
    if task.cancelled():
        raise KeyboardInterrupt
    return task.result()


def _would_stop_us(number: signal.Signals) -> bool:
    """Say whether a signal ends the program. A notebook has its own handler for Ctrl-C; other handlers are let be."""
    handler = signal.getsignal(number)
    return handler in (signal.SIG_DFL, signal.default_int_handler) or (number == signal.SIGINT and callable(handler))
