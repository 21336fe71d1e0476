"""Progress on standard error. Failing to show it must never cost a paid reply."""

import sys
from contextlib import suppress
from typing import Never

from tqdm import tqdm


class _Stderr:
    """Ignores a closed pipe, as when Ctrl-C ends `tee` first."""

    encoding = "utf-8"

    def write(self, text: str) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()

    def flush(self) -> None:
        """Every write is flushed."""


class Progress:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._stream = _Stderr()

    def say(self, message: str) -> None:
        if self._shown:
            tqdm.write(message, file=self._stream)

    def bar(self, trials: int) -> "tqdm[Never]":
        hidden = not (self._shown and trials)
        return tqdm(total=trials, unit="trial", file=self._stream, disable=hidden, mininterval=0.5, ncols=79)

    def counter(self, unit: str) -> "tqdm[Never]":
        """Return a bar for work whose length is not known. It is wiped when the work ends."""
        return tqdm(unit=f" {unit}", file=self._stream, disable=not self._shown, mininterval=1, ncols=79, leave=False)
