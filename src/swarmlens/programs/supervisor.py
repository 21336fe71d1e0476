"""The parent of one run of a program, which ends every process that the program started.

This file is run as a script, so that it can still do so when SwarmLens is killed. It imports nothing from the package,
since that would slow each run. Its input is an `Order` as a line of JSON, and then any byte, which says to stop the
program. Its output is a line of JSON with the program's `status`, or with the `error` that kept it from starting.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

import psutil

FOLDER_VARIABLE = "SWARMLENS_RUN"
"""It holds the run's scratch folder. No other run has that folder, so it marks the processes of this one."""

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_DIE = 5


class Order(NamedTuple):
    command: list[str]
    stdin: int
    stdout: int
    stderr: int


def end_processes(supervisor: int, folder: str) -> None:
    """Kill the processes of a run, and wait until they have let go of their files and ports."""
    killed: set[psutil.Process] = set()
    # One of them can start another while they are being listed.
    while found := _find_processes(supervisor, folder) - killed:
        for process in found:
            with suppress(psutil.Error):  # It has ended, or has become another user's, as under sudo.
                process.kill()
        killed |= found
    psutil.wait_procs(killed, timeout=_SECONDS_TO_DIE)


def _find_processes(supervisor: int, folder: str) -> set[psutil.Process]:
    this = psutil.Process()
    found = set(this.children(recursive=True)) if this.pid == supervisor else set()
    # An orphan is nobody's descendant on macOS, or once the supervisor itself has been killed.
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid == supervisor or process.create_time() < this.create_time():
                continue
            if os.getsid(process.pid) == supervisor or process.environ().get(FOLDER_VARIABLE) == folder:
                found.add(process)
    return found


def _adopt_orphans() -> None:
    """Have Linux make this process the parent of any descendant whose own parent ends, as a daemon's does."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _wait_for(program: int) -> int:
    """Return the program's exit status. Orphans that end before it are collected, or they would stay as zombies."""
    while True:
        child, status = os.wait()
        if child == program:
            return os.waitstatus_to_exitcode(status)


def _watch(program: int) -> int | bytes:
    """Return the program's status or a byte of input, whichever is first. The input ends if SwarmLens is killed."""
    news: SimpleQueue[int | bytes] = SimpleQueue()

    def watch_program() -> None:
        with suppress(ChildProcessError):  # It was stopped, and `end_processes` has collected it.
            news.put(_wait_for(program))

    threading.Thread(target=watch_program, daemon=True).start()
    threading.Thread(target=lambda: news.put(os.read(0, 1)), daemon=True).start()
    return news.get()


def main() -> None:
    folder = os.environ[FOLDER_VARIABLE]
    # A buffer could swallow the byte that follows the order.
    with open(0, "rb", buffering=0, closefd=False) as given:
        command, stdin, stdout, stderr = Order(*json.loads(given.readline()))
    _adopt_orphans()
    try:
        # With a group of its own, a program that signals its whole group spares this process.
        program = subprocess.Popen(command, cwd=folder, stdin=stdin, stdout=stdout, stderr=stderr, process_group=0)
    except OSError as error:
        print(json.dumps({"error": error.strerror}))
        return
    # What ends SwarmLens by name, such as `pkill python`, must leave this process to clean up after it.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.SIG_IGN)
    news = _watch(program.pid)
    end_processes(os.getpid(), folder)
    if news == b"":
        shutil.rmtree(folder, ignore_errors=True)
    else:
        print(json.dumps({"status": news if isinstance(news, int) else None}))


if __name__ == "__main__":
    main()
