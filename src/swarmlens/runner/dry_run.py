"""Playing trials with placeholder answers, to count what they would send. Nothing leaves the process."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from operator import add

from swarmlens.core.model_agent import ATTEMPTS
from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.parsing import MAX_TEXT_BYTES
from swarmlens.models.placeholder import PLACEHOLDER, placeholder
from swarmlens.models.request import Request, ToolSpec
from swarmlens.models.service import Service
from swarmlens.models.tokens import prompt_size
from swarmlens.store.histories import history_hashes
from swarmlens.store.journal import Address, Journal, Reply, Usage
from swarmlens.text import digest

_PLAIN_TEXT = "This placeholder stands for a reply in plain text, which can be as long as the token cap."
_SHORTEST_CACHED_TOKENS = 1_024


@dataclass
class Demand:
    """What one trial asks of one model. Token counts are totals over the new calls."""

    calls: int = 0
    reused: int = 0
    with_tools: int = 0
    """Of the new calls, those that offer tools, and so may be followed by more."""
    resent: int = 0
    """Of the new calls, those that an open batch owes. Only its service knows whether it is lost."""
    usage: Usage = Usage(0, 0, 0, 0)  # noqa: RUF009 (a tuple)
    """The guess at their tokens."""
    prompt_bound: float = 0
    longest_prompt: float = 0
    """The highest bound of any one prompt."""
    worst_dollars: float = 0
    """With every attempt and round of tool calls used, and every reply and tool result as long as the token cap."""


class DryRunClient:
    """Stands in for the caller over the trials of one seed, which can share calls. Trials are told apart by number."""

    def __init__(self, journal: Journal, services: Mapping[str, Service], resubmit: bool = False) -> None:
        self.demands: defaultdict[tuple[int, str], Demand] = defaultdict(Demand)
        self.example: Request | None = None
        self._journal = journal
        self._services = services
        self._resubmit = resubmit
        self._seen: defaultdict[Address, dict[bytes, int]] = defaultdict(dict)
        self._example_size = -1.0
        self._longest_reply = max((service.most_output for service in services.values()), default=0)
        self._stands_for: defaultdict[str, int] = defaultdict(int)
        """For each placeholder reply, the most tokens that a real one and its tool calls would add to a history."""
        self._cached: defaultdict[tuple[str, tuple[ToolSpec, ...]], dict[str, float]] = defaultdict(dict)
        """By model and tools, the tokens of each history that has been sent."""

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        key, demand = call_key(model, address, request), self.demands[trial, model.variant]
        if stored := self._journal.find(key):
            demand.reused += 1
            return stored[1]
        # Neighbours disagree, so that no game stops early and the count is the most that it can be.
        # And another request at the same place gets another answer, so that two games that part stay apart.
        asked_here = self._seen[address]
        repeated, variant = key in asked_here, asked_here.setdefault(key, len(asked_here))
        made_up = placeholder(request.schema, (address.agent + digest(address.step)[0] + variant) % 256, variant)
        service = self._services[model.variant]
        if request.schema:
            text = json.dumps({**made_up, **request.placeholder_fields()})
        else:
            text = f"{_PLAIN_TEXT} {address.agent}.{address.step}.{variant}"
        self._stands_for[text] = max(self._stands_for[text], (1 + 2 * request.calls_left) * service.most_output)
        owed = self._journal.holds(key)
        if repeated or (owed and not self._resubmit):
            demand.reused += 1
        else:
            demand.resent += owed
            self._add(demand, service, request, text)
        return Reply(text, "finished", "")

    def _add(self, demand: Demand, service: Service, request: Request, reply: str) -> None:
        size = prompt_size(service.route, request)
        usage = self._split(service, request, size.guess)._replace(output=len(reply) / 3)
        quoted = sum(message.text.count(PLACEHOLDER) for message in request.messages if message.role != "assistant")
        bound = size.bound + quoted * MAX_TEXT_BYTES
        demand.calls += 1
        demand.with_tools += bool(request.tools)
        demand.usage = Usage(*map(add, demand.usage, usage))
        demand.prompt_bound += bound
        demand.longest_prompt = max(demand.longest_prompt, bound)
        demand.worst_dollars += self._worst_dollars(service, request, bound)
        if size.guess > self._example_size:
            self.example, self._example_size = request, size.guess

    def _split(self, service: Service, request: Request, tokens: float) -> Usage:
        """Split a prompt into buckets. A history reads from the cache what its last call sent, and writes the rest."""
        if request.is_single_turn or tokens < _SHORTEST_CACHED_TOKENS:
            return Usage(tokens, 0, 0, 0)
        cached = self._cached[service.model.variant, request.tools]
        beginnings = history_hashes([message.hash for message in request.messages])
        read = next((cached[history] for history in reversed(beginnings) if history in cached), 0)
        if not service.batched:  # A cache expires between one wave and the next.
            cached[beginnings[-1]] = tokens
        return Usage(0, min(read, tokens), max(tokens - read, 0), 0)

    def _worst_dollars(self, service: Service, request: Request, bound: float) -> float:
        """Price one question with each placeholder grown to the most that it stands for."""
        for message in request.messages:
            if message.role == "assistant":
                bound += self._stands_for.get(message.text, 0)
            else:
                bound += message.text.count(_PLAIN_TEXT) * self._longest_reply
        prompts = [bound + 2 * rounds * service.most_output for rounds in range(request.calls_left + 1)]
        prompts += prompts[-1:] * (ATTEMPTS - 1)
        return sum(service.cost(service.worst_usage(prompt), service.tier, at_most=True) or 0 for prompt in prompts)

    def judge(self, model: Model, verdict: str) -> None:
        """Placeholders are always valid."""
