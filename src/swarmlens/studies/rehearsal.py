"""Playing trials with placeholder answers, to count what they would send. Nothing leaves the process."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.parsing import MAX_TEXT_BYTES
from swarmlens.models.placeholder import PLACEHOLDER, placeholder
from swarmlens.models.prices import size_of
from swarmlens.models.request import Request
from swarmlens.models.service import Service
from swarmlens.store.journal import Address, Journal, Reply
from swarmlens.text import digest


@dataclass
class Demand:
    """What one trial asks of one model. Token counts are totals over the new calls."""

    calls: int = 0
    reused: int = 0
    resent: int = 0
    """Of the new calls, those that an open batch owes. Only its service knows whether it is lost."""
    prompt_guess: float = 0
    prompt_bound: float = 0
    output_guess: float = 0


class Rehearsal:
    """Stands in for the caller over the trials of one seed, which can share calls. Trials are told apart by number."""

    def __init__(self, journal: Journal, services: Mapping[str, Service], resubmit: bool = False) -> None:
        self.demands: defaultdict[tuple[int, str], Demand] = defaultdict(Demand)
        self.example: Request | None = None
        self._journal = journal
        self._services = services
        self._resubmit = resubmit
        self._seen: defaultdict[Address, dict[bytes, int]] = defaultdict(dict)

    async def call(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        key, demand = call_key(model, address, request), self.demands[trial, model.variant]
        if stored := self._journal.find(key):
            demand.reused += 1
            return stored[1]
        # Neighbours disagree, so that no game stops early and the count is the most that it can be.
        # And another request at the same place gets another answer, so that two games that part stay apart.
        asked_here = self._seen[address]
        repeated, variant = key in asked_here, asked_here.setdefault(key, len(asked_here))
        made_up = placeholder(request.schema, (address.agent + digest(address.step)[0] + variant) % 256, variant)
        text = json.dumps({**made_up, **request.rehearsed()})
        owed = self._journal.holds(key)
        if repeated or (owed and not self._resubmit):
            demand.reused += 1
        else:
            size = size_of(self._services[model.variant].route, request)
            demand.calls += 1
            demand.resent += owed
            demand.prompt_guess += size.guess
            demand.prompt_bound += size.bound + request.user.count(PLACEHOLDER) * MAX_TEXT_BYTES
            demand.output_guess += len(text) / 3
            if self.example is None or len(request.user) > len(self.example.user):
                self.example = request
        return Reply(text, "finished", "")

    def judge(self, model: Model, verdict: str) -> None:
        """Placeholders are always valid."""
