"""When to try a failed request again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

T = TypeVar("T")

_TRIES = 14
# A server that has never been reached is most often a mistyped address, which the user wants to hear of soon.
_TRIES_UNREACHED = 5
# Each try of this kind may be paid for.
_TRIES_BILLABLE = 8
_LONGEST_WAIT = 300
_backoff = wait_random_exponential(multiplier=0.1, max=30)


class Transient(Exception):
    """A failure that waiting may cure. It is retried and never becomes an outcome."""

    def __init__(
        self, message: str, wait: float = 0, *, reached: bool = True, status: int = 0, billable: bool = False
    ) -> None:
        super().__init__(message)
        self.wait = wait
        self.reached = reached
        self.status = status
        self.throttled = status in (402, 429, 503, 529)
        """Whether the service wants fewer requests."""
        self.billable = billable
        """Whether the model may have run, so that the attempt may be charged for."""


async def persist(attempt: Callable[[], Awaitable[T]], replies: Callable[[], int] = lambda: 0, pause: bool = True) -> T:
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
        tries += not (failure.throttled and progress)
        return tries >= _most_tries(failure, seen) or failure.wait > _LONGEST_WAIT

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
