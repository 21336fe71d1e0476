"""The runner: plays what a folder lacks, in order of seed, and loses nothing when it is stopped."""

import asyncio
import gc
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Never

from tqdm import tqdm

from swarmlens.models.budget import Budget
from swarmlens.models.caller import Caller, Calling
from swarmlens.store.bills import Bills
from swarmlens.store.database import Database, writing
from swarmlens.store.ledger import COMPLETE, Ledger
from swarmlens.studies.admission import Admission
from swarmlens.studies.condition import Condition
from swarmlens.studies.forecast import Forecast
from swarmlens.studies.plan import Plan
from swarmlens.studies.playing import first_of, play
from swarmlens.text import dollars

# A wave should hold the whole study, but a trial in progress takes memory.
_TRIALS_IN_A_WAVE = 10_000
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


@dataclass(frozen=True)
class Manner(Calling):
    may_compile: bool
    bar: Callable[[int], "tqdm[Never]"]


class _Job(NamedTuple):
    condition: Condition
    seed: int
    number: int


async def run_study(plan: Plan, forecast: Forecast | None, manner: Manner) -> None:
    # At its usual pace the cycle collector keeps scanning the calls in flight, for a fifth of a run's CPU.
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], _OBJECTS_BETWEEN_COLLECTIONS))
    try:
        with writing(plan.folder) as database:
            await _Run(database, plan, forecast, manner).complete()
    finally:
        gc.set_threshold(*usual)


class _Run:
    def __init__(self, database: Database, plan: Plan, forecast: Forecast | None, manner: Manner) -> None:
        self._database = database
        self._plan = plan
        self._forecast = forecast
        self._manner = manner
        self._ledger = Ledger(database)
        self._budget = Budget(Bills(database), list(plan.services.values()), plan.cap)
        self._admission = Admission(self._budget, forecast)
        self._caller = Caller(database, self._budget, manner)

    async def complete(self) -> None:
        plan = self._plan
        try:
            await self._connect()
            self._ledger.plan(plan.heading, {c.id: c.store(self._database) for c in plan.conditions}, self._plan.seeds)
            await self._play_all(self._take_stock())
        finally:
            try:
                if self._caller.in_flight:
                    waiting = f"Waiting for {self._caller.in_flight} replies that are already paid for"
                    self._manner.say(f"{waiting}; interrupt to abandon them.")
                await self._caller.close()
            finally:
                if not self._caller.sent and self._ledger.forget_unplayed(c.id for c in plan.conditions):
                    self._take_stock()

    async def _connect(self) -> None:
        """Connect each model that has work left. A finished study needs no key."""
        for service in self._plan.services.values():
            self._caller.locate(service)
        needed: dict[str, None] = {}
        for condition in (condition for condition in self._plan.conditions if condition.models):
            done = {trial.seed for trial in self._ledger.trials(condition.id) if trial.status == COMPLETE}
            if not done.issuperset(self._plan.seeds):
                needed |= dict.fromkeys(model.variant for model in condition.models)
        for variant in needed:
            await self._caller.connect(self._plan.services[variant])

    def _take_stock(self) -> list[_Job]:
        """The trials to play, in order of seed. Those already complete are counted afresh, against this run's plan."""
        jobs = []
        self._uncounted: defaultdict[int, list[int]] = defaultdict(list)
        self._unplayed = dict.fromkeys(self._plan.seeds, 0)
        self._open_seeds = deque(self._plan.seeds)
        for condition in self._plan.conditions:
            for trial in self._ledger.trials(condition.id):
                if trial.seed in self._unplayed:
                    self._uncounted[trial.seed].append(trial.number)
                    if trial.status != COMPLETE:
                        self._unplayed[trial.seed] += 1
                        jobs.append(_Job(condition, trial.seed, trial.number))
        self._count_leading_seeds()
        self._ledger.count(chain.from_iterable(self._uncounted.values()), counted=False)
        return sorted(jobs, key=lambda job: job.seed)

    def _count_leading_seeds(self) -> None:
        """Games that finish first are a biased sample, so a seed counts once it and all before it are complete."""
        while self._open_seeds and not self._unplayed[self._open_seeds[0]]:
            self._ledger.count(self._uncounted.pop(self._open_seeds.popleft(), []))

    async def _play_all(self, jobs: list[_Job]) -> None:
        planned, manner = len(self._plan.conditions) * len(self._plan.seeds), self._manner
        questions = sum(c.game.most_questions(c.settings) for c, _, _ in jobs if c.models)
        asked = f", with at most {questions:,} questions to models" if questions else ""
        manner.say(f"{planned:,} trials: {planned - len(jobs):,} already stored, {len(jobs):,} to play{asked}.")
        at_once = _TRIALS_IN_A_WAVE if self._plan.batched else manner.concurrency
        running = asyncio.Semaphore(at_once)
        with manner.bar(len(jobs)) as bar:
            try:
                async with asyncio.TaskGroup() as tasks:
                    ticker = tasks.create_task(self._show_calls(bar))
                    for job in jobs:
                        await running.acquire()
                        if not self._plan.batched:
                            await self._caller.room()
                        await self._admission.admit(job.seed)
                        tasks.create_task(self._play(job, bar)).add_done_callback(lambda _: running.release())
                        await asyncio.sleep(0)
                    for _ in range(at_once):
                        await running.acquire()
                    ticker.cancel()
            except ExceptionGroup as group:
                raise first_of(group) from None
        if questions:
            manner.say(f"{self._caller.sent:,} calls made, {self._caller.reused:,} reused from the journal.")

    async def _play(self, job: _Job, bar: "tqdm[Never]") -> None:
        if job.condition.models:
            self._ledger.start(job.number)
        measures, record = await play(*job, self._caller, self._manner.may_compile)
        self._ledger.finish(job.number, measures, record)
        if self._forecast:
            self._forecast.observe(job.condition, measures["calls"])
        self._unplayed[job.seed] -= 1
        if not self._unplayed[job.seed]:
            self._admission.finish(job.seed)
            self._count_leading_seeds()
        bar.update()

    async def _show_calls(self, bar: "tqdm[Never]") -> None:
        """One trial on a real model can take many minutes, so the bar counts calls and dollars too."""
        while True:
            await asyncio.sleep(1)
            if self._caller.sent:
                spent = f", {dollars(self._budget.spent)}" if self._budget.spent else ""
                bar.set_postfix_str(f"{self._caller.sent:,} calls{spent}")
