"""The ways in which a request can fail, and when to try it again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from swarmlens.errors import InputError

T = TypeVar("T")

_TRIES = 14
# A server that has never been reached is most often a mistyped address, which the user wants to hear of soon.
_TRIES_UNREACHED = 5
# Each try of this kind may be paid for.
_TRIES_BILLABLE = 8
_LONGEST_WAIT = 300
_backoff = wait_random_exponential(multiplier=0.1, max=30)


class Transient(Exception):
    """A failure that waiting may cure."""

    def __init__(
        self, message: str, wait: float = 0, *, reached: bool = True, status: int = 0, billable: bool = False
    ) -> None:
        super().__init__(message)
        self.wait = wait
        self.reached = reached
        self.status = status
        self.rate_limited = status in (402, 429)
        self.overloaded = status in (503, 529)
        self.billable = billable
        """Whether the model may have run, so that the attempt may be charged for."""
        self.cause = ""
        """The service's words, if the fault could lie with this one request. A limit or a time-out never does."""


class Rejected(InputError):
    """A service will not take a request, and waiting will not help. Other requests may fare better."""

    def __init__(self, message: str, cause: str, status: int = 0, *, overflow: bool = False) -> None:
        super().__init__(message)
        self.cause = cause
        """The service's words. They are stored, so they name no endpoint."""
        self.status = status
        self.overflow = overflow
        """Whether the request did not fit the context window."""


async def persist(
    attempt: Callable[[], Awaitable[T]],
    replies: Callable[[], int] = lambda: 0,
    pause: bool = True,
    most_tries: int | None = None,
) -> T:
    """Try until it works, with jittered, doubling waits, each at least as long as the service asked for.

    `replies` counts the service's replies to any call. While it rises, being throttled is no reason to give up.
    """
    tries, seen = 0, replies()
    # Tenacity would add a fifth to the CPU of a call that works at once, so it starts from the first failure.
    try:
        return await attempt()
    except Transient as failure:
        first = [failure]

    async def again() -> T:
        if first:
            raise first.pop()
        return await attempt()

    def give_up(state: RetryCallState) -> bool:
        nonlocal tries, seen
        failure, progress, seen = _failure(state), replies() > seen, replies()
        throttled = failure.rate_limited or failure.overloaded
        if not (throttled and progress):
            tries += 1
        most = most_tries if most_tries and not throttled else _most_tries(failure, seen)
        return tries >= most or failure.wait > _LONGEST_WAIT

    return await AsyncRetrying(
        retry=retry_if_exception_type(Transient),
        wait=lambda state: _failure(state).wait + _backoff(state) if pause else 0,
        stop=give_up,
        reraise=True,
    )(again)


def _most_tries(failure: Transient, replies: int) -> int:
    if replies:
        return _TRIES
    if not failure.reached:
        return _TRIES_UNREACHED
    return _TRIES_BILLABLE if failure.billable else _TRIES


def _failure(state: RetryCallState) -> Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Transient)
    return failure
