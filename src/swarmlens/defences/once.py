"""Sharing a piece of work among the tasks that need it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Once:
    """Does each piece of work once, whichever task asks first."""

    def __init__(self) -> None:
        self.results: dict[Any, Any] = {}
        self._locks: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def do(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self.results:
            async with self._locks[key]:
                if key not in self.results:
                    self.results[key] = await work()
        return cast(T, self.results[key])
