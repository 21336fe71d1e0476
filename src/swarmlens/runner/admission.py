"""Admitting seeds in order while the cap covers their estimated cost, so that those begun can be finished."""

import asyncio
from contextlib import suppress

from swarmlens.models.budget import Budget
from swarmlens.runner.forecast import Forecast
from swarmlens.text import dollars

_SECONDS_BETWEEN_ESTIMATES = 0.2


class Admission:
    def __init__(self, budget: Budget, forecast: Forecast | None) -> None:
        self._budget = budget
        self._forecast = forecast
        self._playing: set[int] = set()
        self._seed_ended = asyncio.Event()

    async def admit(self, seed: int) -> None:
        """Wait until a seed may start. Raises `Stopped` if it may not, once every earlier seed is complete."""
        budget, forecast = self._budget, self._forecast
        if budget.cap is None or forecast is None or seed in self._playing:
            return
        while forecast.expected(seed):
            # One seed may start on a guess, but a guess that knows nothing of reasoning must not start many.
            cost = forecast.cautious if self._playing else forecast.expected
            promised = sum(max(cost(other) - budget.spent_on[other], 0) for other in self._playing)
            if budget.spent + promised + cost(seed) + forecast.headroom(seed) <= budget.cap:
                break
            if not self._playing:
                raise budget.reached(
                    f"seed {seed} is expected to cost {dollars(cost(seed))}, with {dollars(forecast.headroom(seed))} "
                    "set aside for the worst case of its last call"
                )
            self._seed_ended.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._seed_ended.wait(), _SECONDS_BETWEEN_ESTIMATES)
        self._playing.add(seed)

    def finish(self, seed: int) -> None:
        self._playing.discard(seed)
        self._seed_ended.set()
