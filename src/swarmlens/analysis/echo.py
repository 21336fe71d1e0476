"""A rehearsal in which agents answer much as they did in a recorded trial, to see how many calls replicates share."""

from collections import defaultdict
from collections.abc import Container, Mapping
from itertools import pairwise
from statistics import fmean, median

from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.service import Service
from swarmlens.runner.dry_run import DryRunClient
from swarmlens.store.journal import Address, Journal, Reply


class EchoClient(DryRunClient):
    """A new question gets the reply recorded at its place or, as often as replies changed in the record, another.

    A model that writes free text, and so never repeats itself, shares no more than in a plain rehearsal.
    """

    def __init__(self, journal: Journal, services: Mapping[str, Service], original: int) -> None:
        super().__init__(journal, services)
        self.edited: Container[object] = ()
        """The agents that the trial in play has edited."""
        self._said: defaultdict[tuple[object, ...], dict[int, Reply]] = defaultdict(dict)
        changes = defaultdict[object, list[bool]](list)
        for call, reply in journal.calls(original):
            at = call.address
            self._said[call.model, call.schema, at.agent, at.kind, at.attempt][at.step] = reply
        for (_, schema, *_), replies in self._said.items():
            changes[schema] += (one.text != other.text for one, other in pairwise(replies.values()))
        self._changes = {schema: fmean(changed) for schema, changed in changes.items() if changed}

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        made_up, key = await super().generate(model, address, request, trial), call_key(model, address, request)
        said = self._said.get((model.name, request.schema or "", address.agent, address.kind, address.attempt))
        if not said or self._journal.find(key):
            return made_up
        # An edit is meant to change answers. Later the agent may rejoin its group, so that a game can stop early.
        if address.agent in self.edited and address.step <= median(said):
            return made_up
        replies = list(said.values())
        if key[0] >= 256 * self._changes.get(request.schema or "", 1):
            return said.get(address.step, replies[-1])
        # The share of replies that were given only once is Good and Turing's chance of a new one.
        other = replies[int.from_bytes(key[1:4]) % len(replies)]
        return other if sum(reply.text == other.text for reply in replies) > 1 else made_up
