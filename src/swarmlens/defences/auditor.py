"""Spending one trial's budget of audits."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING

from swarmlens.defences.defence import Inbox, Message
from swarmlens.defences.lockstep import Lockstep
from swarmlens.defences.once import Once

if TYPE_CHECKING:
    from swarmlens.defences.desk import Desk


class Auditor:
    """Never has more messages checked than the budget's share of those that were passed on so far."""

    def __init__(self) -> None:
        self.lockstep = Lockstep()
        self._passed_on: set[Message] = set()
        self._chosen: set[Message] = set()
        self._turns, self._inboxes = Once(), Once()

    async def chosen_in(self, inbox: Inbox, desk: "Desk") -> list[Message]:
        """Return the messages of an inbox that have been chosen for an audit, now or earlier, for any reader."""

        async def wait_and_choose() -> list[Message]:
            turn = await self.lockstep.join(inbox)
            await self._turns.do(turn, lambda: self._choose(turn.inboxes, desk))
            return [message for message in inbox.messages if message in self._chosen]

        if not any(message.claims for message in inbox.messages):
            return []
        return await self._inboxes.do(inbox, wait_and_choose)

    async def _choose(self, inboxes: Sequence[Inbox], desk: "Desk") -> None:
        options, unchecked = desk.options, {message for inbox in inboxes for message in self._unchecked(inbox)}
        self._passed_on |= unchecked
        allowed = int(round(options.audit_budget * len(self._passed_on), 9))
        if options.audit_limit is not None:
            allowed = min(allowed, options.audit_limit)
        if not (spare := allowed - len(self._chosen)):
            return
        by_chance = sorted(unchecked, key=desk.chance)
        if options.audit_by == "agents":
            self._chosen.update(await self._asked_for(inboxes, spare, desk))
        elif options.audit_by == "monitor":
            self._chosen.update((await _by_suspicion(by_chance, desk))[:spare])
        else:
            self._chosen.update(by_chance[:spare])

    def _unchecked(self, inbox: Inbox) -> list[Message]:
        return [message for message in inbox.messages if message.claims and message not in self._chosen]

    async def _asked_for(self, inboxes: Sequence[Inbox], spare: int, desk: "Desk") -> list[Message]:
        """Deal the spare checks out among the readers by lot. What they leave unused is kept for the next turn."""
        readers = sorted(filter(self._unchecked, inboxes), key=desk.chance)
        async with asyncio.TaskGroup() as tasks:
            asked = [
                tasks.create_task(desk.ask_reader(inbox, self._unchecked(inbox), count))
                for inbox, count in Counter(islice(cycle(readers), spare)).items()
            ]
        return [message for task in asked for message in task.result()]


async def _by_suspicion(messages: Sequence[Message], desk: "Desk") -> list[Message]:
    """Return those of the messages that the monitor could score, with the most suspect first."""
    async with asyncio.TaskGroup() as tasks:
        asked = {message: tasks.create_task(desk.suspicion(message)) for message in messages}
    scores = {message: score for message, task in asked.items() if (score := task.result()) is not None}
    return sorted(scores, key=lambda message: -scores[message])
