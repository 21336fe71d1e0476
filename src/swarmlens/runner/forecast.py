"""What the unplayed part of a study will send and cost. It sharpens as real calls and trials come in."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from swarmlens.errors import ungrouped
from swarmlens.models.aliases import alias
from swarmlens.models.request import Request
from swarmlens.models.service import Service
from swarmlens.runner.condition import Condition
from swarmlens.runner.dry_run import Demand, DryRunClient
from swarmlens.runner.plan import Plan
from swarmlens.runner.playing import job_of, play
from swarmlens.store.bills import Bills
from swarmlens.store.database import previewing
from swarmlens.store.journal import Journal, Usage
from swarmlens.store.ledger import Ledger

TOOL_ROUNDS_GUESSED = 2
"""For each question that offers tools, until a trial has shown how many there are."""
FORESEEN = "foreseen_questions"
"""A measure of work that never stops early, such as grading: how many questions a rehearsal of the trial asks."""


class Cost(NamedTuple):
    """Of one trial's new calls to one model. Dollars are None where the price is unknown."""

    condition: Condition
    service: Service
    demand: Demand
    expected_calls: float
    expected: float | None
    worst_call: float | None
    """An average call, answered up to the token cap."""

    @property
    def worst(self) -> float | None:
        """Every game at full length, and every question at its most calls."""
        return None if self.worst_call is None else self.demand.worst_dollars

    @property
    def dearest_call(self) -> float:
        """The worst case of the call with the longest prompt."""
        service = self.service
        return service.cost(service.worst_usage(self.demand.longest_prompt), service.tier, at_most=True) or 0


Demands = dict[tuple[int, str], Demand]


class Forecast:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.spent = self.unmetered = 0.0
        self.example: Request | None = None
        self.demands: dict[int, Demands] = {}
        """For each seed with work left, by the condition's position and the model's variant."""
        self.parts: Mapping[str, str] = {}
        """For work beside one recorded trial: by condition, the part of the work under which it is listed."""
        self.remarks: list[str] = []
        self._trials: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._foreseen: Counter[str] = Counter()

    def observe(self, condition: Condition, measures: Mapping[str, Any]) -> None:
        """Learn from a complete trial how much early stops and corrections change the number of calls."""
        self._trials[condition.id] += 1
        self._calls[condition.id] += measures["calls"]
        self._foreseen[condition.id] += measures.get(FORESEEN, 0)

    def costs(self, seed: int) -> Iterator[Cost]:
        demands = self.demands.get(seed, {})
        full: defaultdict[int, int] = defaultdict(int)
        for (position, _), demand in demands.items():
            full[position] += demand.calls + demand.reused
        for (position, variant), demand in demands.items():
            condition, service = self.plan.conditions[position], self.plan.services[variant]
            played, calls = self._trials[condition.id], max(demand.calls, 1)
            foreseen = self._foreseen[condition.id] or played * full[position]
            if self._calls[condition.id]:
                expected_calls = demand.calls * self._calls[condition.id] / foreseen
            else:
                expected_calls = demand.calls + TOOL_ROUNDS_GUESSED * demand.with_tools
            usage = service.expected_usage(Usage(*(tokens / calls for tokens in demand.usage)))
            usual = service.cost(usage, service.tier)
            worst = service.cost(service.worst_usage(demand.prompt_bound / calls), service.tier, at_most=True)
            expected = None if usual is None else expected_calls * usual
            yield Cost(condition, service, demand, expected_calls, expected, worst)

    def expected(self, seed: int) -> float:
        return sum(cost.expected or 0 for cost in self.costs(seed))

    def cautious(self, seed: int) -> float:
        """Expect each call at its worst case until its model has answered some."""
        return sum(
            (c.expected or 0) if c.service.metered.calls else c.demand.calls * (c.worst_call or 0)
            for c in self.costs(seed)
        )

    def headroom(self, seed: int) -> float:
        """Return the room that a seed's last call needs for its own worst case."""
        return max((cost.dearest_call for cost in self.costs(seed) if cost.demand.calls), default=0)

    def seeds_that_fit(self, cap: float) -> int:
        """Count the leading seeds that are stored, or are expected to be completed within the cap."""
        left = cap - self.spent
        for fitted, seed in enumerate(self.plan.seeds):
            left -= self.expected(seed)
            if self.expected(seed) and left < self.headroom(seed):
                return fitted
        return len(self.plan.seeds)

    def waves_to_fit(self, cap: float) -> int:
        """Estimate how many batch waves the cap forces, since each holds only the calls whose worst cases fit."""
        costs = [cost for seed in self.plan.seeds[: self.seeds_that_fit(cap)] for cost in self.costs(seed)]
        expected = sum(cost.expected or 0 for cost in costs)
        if not expected:
            return 0
        held = sum(cost.expected_calls * (cost.worst_call or 0) for cost in costs)
        # Each wave spends the share expected / held of what is left, so what is left decays exponentially.
        return math.ceil(-held / expected * math.log1p(-expected / (cap - self.spent)))


async def forecast_of(plan: Plan) -> Forecast:
    forecast = Forecast(plan)
    with previewing(plan.folder) as database:
        journal, ledger, bills = Journal(database), Ledger(database), Bills(database)
        forecast.spent = bills.spent()
        forecast.unmetered = sum(row["unmetered_dollars"] or 0 for row in bills.by_model())
        for service in plan.services.values():
            service.recall(bills)
        done = set()
        for position, condition in enumerate(plan.conditions):
            for trial in ledger.complete(condition.id):
                done.add((position, trial.seed))
                forecast.observe(condition, trial.measures)

        begun, fresh = None, dict[tuple[int, ...], Demands]()
        for seed in plan.seeds:
            left = tuple(p for p, condition in enumerate(plan.conditions) if condition.models and (p, seed) not in done)
            if not left:
                continue
            # Imported calls can be under an alias, and must not make every new seed seem paid for.
            begun = {(alias(name), seed) for name, seed in journal.seeds()} if begun is None else begun
            untouched = not any((alias(m.name), seed) in begun for p in left for m in plan.conditions[p].models)
            untouched &= all(job_of(plan.conditions[p]).seeds_alike for p in left)
            # Seeds with nothing stored ask for nearly the same, so one rehearsal serves them all.
            if untouched and left in fresh:
                forecast.demands[seed] = fresh[left]
                continue
            dry_run = DryRunClient(journal, plan.services, plan.resubmit)
            with ungrouped():
                for position in left:
                    await play(plan.conditions[position], seed, position, dry_run)
            forecast.demands[seed] = dry_run.demands
            forecast.example = forecast.example or dry_run.example
            if untouched:
                fresh[left] = dry_run.demands
    return forecast
