"""The runner: plays what a folder lacks, in order of seed, and loses nothing when it is stopped."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import Never

from tqdm import tqdm

from swarmlens.core.model_agent import Client
from swarmlens.errors import ungrouped
from swarmlens.models.budget import Budget
from swarmlens.models.client import CallConfig, LiveClient
from swarmlens.native import seldom_collecting
from swarmlens.runner.admission import Admission
from swarmlens.runner.call_limit import LimitedClient
from swarmlens.runner.forecast import Forecast
from swarmlens.runner.plan import Plan
from swarmlens.runner.playing import job_of, play
from swarmlens.runner.privacy import names_in, private_names, reveal
from swarmlens.runner.trial_queue import PlannedTrial, TrialQueue
from swarmlens.runner.workers import Workers, play_all
from swarmlens.store.bills import Bills
from swarmlens.store.database import Database, writing
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger, pack
from swarmlens.text import dollars, how_many

# A wave should hold the whole study, but a trial in progress takes memory.
_TRIALS_IN_A_WAVE = 10_000
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


@dataclass(frozen=True)
class RunConfig(CallConfig):
    may_compile: bool
    bar: Callable[[int], "tqdm[Never]"]
    workers: int | None = None
    scheduler: str | None = None
    max_calls: int | None = None
    """The most new calls that the run may make."""
    tells_counts: bool = True
    """False for one of many small runs, whose caller tells of them all."""


async def run_study(plan: Plan, forecast: Forecast | None, config: RunConfig) -> None:
    with seldom_collecting(_OBJECTS_BETWEEN_COLLECTIONS):
        async with AsyncExitStack() as stack:
            workers = await _cluster(plan, config, stack) if config.scheduler else config.workers
            await _Run(stack.enter_context(writing(plan.folder)), plan, forecast, config).complete(workers)


async def _cluster(plan: Plan, config: RunConfig, stack: AsyncExitStack) -> Workers:
    """Hosted calls stay here, under one limiter and one budget."""
    from swarmlens.runner.cluster import OnCluster, connected

    workers = await stack.enter_async_context(connected(str(config.scheduler), config.say))
    for service in (service for service in plan.services.values() if service.model.route.startswith("hf:")):
        service.route = OnCluster(service.model, workers)
    return workers


class _Run:
    def __init__(self, database: Database, plan: Plan, forecast: Forecast | None, config: RunConfig) -> None:
        self._database = database
        self._plan = plan
        self._forecast = forecast
        self._config = config
        self._ledger = Ledger(database)
        self._budget = Budget(Bills(database), list(plan.services.values()), plan.cap)
        self._admission = Admission(self._budget, forecast)
        self._client = LiveClient(database, self._budget, config)
        self._for_trials: Client = self._client
        if config.max_calls is not None:
            self._for_trials = LimitedClient(self._client, Journal(database), config.max_calls)

    async def complete(self, workers: Workers | int | None) -> None:
        plan = self._plan
        try:
            reveal(self._database, names_in(plan))
            await self._connect()
            self._ledger.plan(plan.heading, {c.id: c.store(self._database) for c in plan.conditions}, self._plan.seeds)
            await self._play_all(TrialQueue(self._ledger, plan.seeds, plan.conditions), workers)
        finally:
            try:
                if self._client.in_flight:
                    waiting = f"Waiting for {self._client.in_flight} replies that are already paid for"
                    self._config.say(f"{waiting}; a second Ctrl-C abandons them.")
                await self._client.close()
            finally:
                if self._client.sent:  # A server tells its own name only when it answers.
                    reveal(self._database, private_names(self._database))
                elif forgotten := self._ledger.forget_unplayed(c.id for c in plan.conditions):
                    # What is left counts as if the forgotten conditions had never been planned.
                    TrialQueue(self._ledger, plan.seeds, [c for c in plan.conditions if c.id not in forgotten])

    async def _connect(self) -> None:
        """Connect each model that has work left. A finished study needs no key."""
        for service in self._plan.services.values():
            self._client.locate(service)
        needed: dict[str, None] = {}
        for condition in (condition for condition in self._plan.conditions if condition.models):
            done = {seed for seed, _, complete, _ in self._ledger.states(condition.id) if complete}
            if not done.issuperset(self._plan.seeds):
                needed |= dict.fromkeys(model.variant for model in condition.models)
        for variant in needed:
            await self._client.connect(self._plan.services[variant])

    async def _play_all(self, queue: TrialQueue, workers: Workers | int | None) -> None:
        planned, config, left = len(self._plan.conditions) * len(self._plan.seeds), self._config, queue.left()
        unplayed, simulated = sum(count for _, count in left), [item for item in left if not item[0].models]
        questions = sum(job_of(c).most_questions() * count for c, count in left if c.models)
        asked = f", with at most {questions:,} questions to models" if questions else ""
        if config.tells_counts:
            trials = how_many(planned, "trial")
            config.say(f"{trials}: {planned - unplayed:,} already stored, {unplayed:,} to play{asked}.")
        with config.bar(unplayed) as bar:
            # The simulated trials go first, so that a seed counts as soon as it has been paid for.
            async with aclosing(
                play_all(queue.planned_trials(with_models=False), simulated, workers, config.may_compile)
            ) as batches:
                async for batch in batches:
                    for done in batch:
                        self._ledger.finish(done.number, done.measures, done.record)
                        queue.finish(done.seed)
                    queue.count_leading_seeds()
                    bar.update(len(batch))
            if len(simulated) == len(left):
                return
            await self._play_with_models(queue, bar)
        if config.tells_counts:
            config.say(f"{self._client.sent:,} calls made, {self._client.reused:,} reused from the journal.")

    async def _play_with_models(self, queue: TrialQueue, bar: "tqdm[Never]") -> None:
        at_once = _TRIALS_IN_A_WAVE if self._plan.batched else self._config.concurrency
        at_once = self._plan.conditions[0].game.trials_at_once or at_once
        running = asyncio.Semaphore(at_once)
        with ungrouped():
            async with asyncio.TaskGroup() as tasks:
                ticker = tasks.create_task(self._show_calls(bar))
                for trial in queue.planned_trials(with_models=True):
                    await running.acquire()
                    if not self._plan.batched:
                        await self._client.room()
                    await self._admission.admit(trial.seed)
                    tasks.create_task(self._play(trial, queue, bar)).add_done_callback(lambda _: running.release())
                    await asyncio.sleep(0)
                for _ in range(at_once):
                    await running.acquire()
                ticker.cancel()

    async def _play(self, trial: PlannedTrial, queue: TrialQueue, bar: "tqdm[Never]") -> None:
        self._ledger.start(trial.number)
        measures, record = await play(*trial, self._for_trials, self._config.may_compile)
        self._ledger.finish(trial.number, json.dumps(measures), pack(record))
        if self._forecast:
            self._forecast.observe(trial.condition, measures)
        if queue.finish(trial.seed):
            self._admission.finish(trial.seed)
            queue.count_leading_seeds()
        bar.update()

    async def _show_calls(self, bar: "tqdm[Never]") -> None:
        """One trial on a real model can take many minutes, so the bar counts calls and dollars too."""
        while True:
            await asyncio.sleep(1)
            if self._client.sent:
                spent = f", {dollars(self._budget.spent)}" if self._budget.spent else ""
                bar.set_postfix_str(f"{self._client.sent:,} calls{spent}")
