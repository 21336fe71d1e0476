"""The limiter and the retries against simulated services, in simulated time."""

import asyncio
import random
import selectors
from collections import Counter

import pytest

from swarmlens.models.limiter import Limiter
from swarmlens.models.retries import Transient, persist

LATENCY = 1.0


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting for another"
        self.now += timeout
        return []


def simulated(main):
    """Run a coroutine on a loop whose time jumps to the next timer."""
    selector = _SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(main)


def drive(refusal, calls=1_500, concurrency=32):
    """Return the simulated seconds that some calls take, and how many requests were refused.

    `refusal` is given the time and the number of requests being served, and returns a failure or None.
    """
    random.seed(0)  # The jitter of the waits.
    limiter, counts = Limiter(concurrency), Counter()

    async def attempt():
        async with limiter.slot():
            if failure := refusal(asyncio.get_running_loop().time(), counts["serving"]):
                counts["refused"] += 1
                await asyncio.sleep(LATENCY / 50)
                raise failure
            counts["serving"] += 1
            await asyncio.sleep(LATENCY * random.uniform(0.5, 1.5))
            counts["serving"] -= 1

    async def main():
        await asyncio.gather(*(persist(attempt, lambda: limiter.replies) for _ in range(calls)))
        return asyncio.get_running_loop().time()

    return simulated(main()), counts["refused"]


@pytest.mark.parametrize(("status", "wait", "concurrency"), [(503, 0, 32), (503, 0, 256), (529, 0, 8), (503, 1, 32)])
def test_requests_that_are_turned_away_at_random_barely_slow_a_run(status, wait, concurrency):
    chance = random.Random(1)
    clean, _ = drive(lambda now, serving: None, concurrency=concurrency)
    faulty, refused = drive(
        lambda now, serving: Transient("", wait, status=status) if chance.random() < 0.07 else None,
        concurrency=concurrency,
    )
    assert refused > 75
    assert faulty < 1.2 * clean


@pytest.mark.parametrize(("status", "most_refused"), [(429, 0.1), (503, 0.3)])
def test_a_service_with_few_places_is_kept_busy_and_not_flooded(status, most_refused):
    seconds, refused = drive(lambda now, serving: Transient("", status=status) if serving >= 8 else None)
    assert refused < most_refused * 1_500
    assert seconds < 1.3 * 1_500 * LATENCY / 8


def test_a_limit_on_requests_a_second_is_respected():
    accepted = Counter()

    def five_a_second(now, serving):
        if accepted[int(now)] == 5:
            return Transient("", 1 - now % 1, status=429)
        accepted[int(now)] += 1
        return None

    seconds, refused = drive(five_a_second)
    assert refused < 0.2 * 1_500
    assert seconds < 1.5 * 1_500 / 5


def test_a_call_that_is_cancelled_just_after_admission_gives_its_place_back():
    limiter = Limiter(1)

    async def use():
        async with limiter.slot():
            return "used"

    async def main():
        async with limiter.slot():
            waiting = asyncio.create_task(use())
            await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)
        return waiting.cancelled(), await use()

    assert simulated(main()) == (True, "used")
