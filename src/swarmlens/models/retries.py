"""When to try a failed request again."""

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

_TRIES = 10
# A server that cannot be reached at all is most often a mistyped address, which the user wants to hear of soon.
_TRIES_UNREACHED = 4
_LONGEST_WAIT = 300
_backoff = wait_random_exponential(multiplier=0.5, max=30)


class Transient(Exception):
    """A failure that waiting may cure. It is retried and never becomes an outcome."""

    def __init__(
        self, message: str, wait: float = 0, *, reached: bool = True, throttled: bool = False, billable: bool = False
    ) -> None:
        super().__init__(message)
        self.wait = wait
        self.reached = reached
        self.throttled = throttled
        """Whether the service wants fewer requests."""
        self.billable = billable
        """Whether the model may have run, so that the attempt may be charged for."""


def retrying(has_answered: bool) -> AsyncRetrying:
    """Jittered, doubling waits, each at least as long as the service asked for."""

    def give_up(state: RetryCallState) -> bool:
        failure = _failure(state)
        tries = _TRIES if failure.reached or has_answered else _TRIES_UNREACHED
        return state.attempt_number >= tries or failure.wait > _LONGEST_WAIT

    return AsyncRetrying(
        retry=retry_if_exception_type(Transient),
        wait=lambda state: _failure(state).wait + _backoff(state),
        stop=give_up,
        reraise=True,
    )


def _failure(state: RetryCallState) -> Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Transient)
    return failure
