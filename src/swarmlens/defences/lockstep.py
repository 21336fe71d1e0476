"""Gathering a trial's questions into turns that do not depend on the order of replies.

A budget for a whole trial cannot go to whichever question comes first, since a rerun would then send other prompts and
pay for them. So a question waits until the game can get no further without those that are waiting. They are one turn.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from swarmlens.defences.defence import Inbox

_QUIET_PASSES = 50
"""A game needs a few passes of the event loop to get from an answer to its next questions. No time has to pass."""


@dataclass(eq=False)
class Turn:
    inboxes: list[Inbox] = field(default_factory=list)
    is_complete: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False)
class _OpenQuestion:
    outer: "_OpenQuestion | None"
    """The question during which it was put, as a tool's result is."""
    waits_for: Turn | None = None


_current: ContextVar[_OpenQuestion | None] = ContextVar("open question", default=None)


class Lockstep:
    def __init__(self) -> None:
        self._open: set[_OpenQuestion] = set()
        self._turn = Turn()
        self._passes_left = 0

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Hold the turn back while a question is under way, since its answer may lead to more."""
        question = _OpenQuestion(_current.get())
        self._open.add(question)
        token = _current.set(question)
        try:
            yield
        finally:
            _current.reset(token)
            self._open.remove(question)
            self._look_again()

    async def join(self, inbox: Inbox) -> Turn:
        """Wait until the turn is complete, and return it."""
        question, turn = _current.get(), self._turn
        if question is None:  # The conformance check consults defences after the trial, when there are no more turns.
            return Turn()
        question.waits_for = turn
        turn.inboxes.append(inbox)
        self._look_again()
        await turn.is_complete.wait()
        return turn

    def _look_again(self) -> None:
        if self._turn.inboxes:
            if not self._passes_left:
                asyncio.get_running_loop().call_soon(self._look)
            self._passes_left = _QUIET_PASSES

    def _look(self) -> None:
        self._passes_left -= 1
        if self._passes_left:
            asyncio.get_running_loop().call_soon(self._look)
            return
        innermost = self._open - {question.outer for question in self._open}
        if all(question.waits_for is self._turn for question in innermost):
            self._turn.is_complete.set()
            self._turn = Turn()
