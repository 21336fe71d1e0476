"""Errors, grouped by what the caller can do about them."""

from typing import Any


class SwarmLensError(Exception):
    """An error whose message is one line, written for the user."""

    exit_status = 1


class InputError(SwarmLensError):
    """Something that the user gave must change before the command can work."""

    exit_status = 2


class Unconfirmed(InputError):
    """A study would cost money, and has neither a cap nor the user's yes."""


class Stopped(SwarmLensError):
    """The run ended early with nothing lost. Running it again continues it."""

    exit_status = 3
    results: Any = None
    """From `run`, the `Results` of the leading seeds that are complete."""


class CheckFailed(SwarmLensError):
    """Stored results are not what their record implies."""
