"""Errors, grouped by what the caller can do about them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class SwarmLensError(Exception):
    """An error whose message is one line, written for the user."""

    exit_status = 1


class InputError(SwarmLensError):
    """Something that the user gave must change before the command can work."""

    exit_status = 2


class Unconfirmed(InputError):
    """A study would cost money, and has neither a cap nor the user's yes; or a program would be run again."""

    def __init__(self, message: str, question: str = "Start it, with no cap on spending?") -> None:
        super().__init__(message)
        self.question = question
        """What to ask at a terminal."""


class Stopped(SwarmLensError):
    """The run ended early. Running it again continues it."""

    exit_status = 3
    results: Any = None
    """From `run`, the `Results` of the leading seeds that are complete."""
    saved_every_reply = True
    """False if the disk failed, and replies that had arrived could be saved nowhere."""


class CheckFailed(SwarmLensError):
    """Stored results are not what their record implies."""


def first_of(error: BaseException) -> BaseException:
    """The error that brought down a group of tasks. The others are its echoes."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@contextmanager
def ungrouped() -> Iterator[None]:
    """Raise `first_of` a group of errors in place of the group."""
    try:
        yield
    except ExceptionGroup as group:
        raise first_of(group) from None
