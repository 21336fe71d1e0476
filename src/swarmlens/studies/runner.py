"""The runner: plays what a folder lacks, in order of seed, and loses nothing when it is stopped."""

import asyncio
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Never

from tqdm import tqdm

from swarmlens.errors import InputError
from swarmlens.models.caller import Caller
from swarmlens.store.database import Database, writing
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import COMPLETE, Heading, Ledger
from swarmlens.studies.condition import Condition
from swarmlens.studies.playing import first_of, play
from swarmlens.studies.study import MAX_TRIALS

MAX_CONCURRENCY = 4_096


@dataclass(frozen=True)
class Manner:
    """How a study is run. None of it can change a result."""

    concurrency: int
    may_compile: bool
    moved: bool
    progress: bool

    def say(self, message: str) -> None:
        if self.progress:
            tqdm.write(message, file=sys.stderr)


class _Job(NamedTuple):
    condition: Condition
    seed: int
    number: int


async def run_study(
    folder: Path, heading: Heading, conditions: Sequence[Condition], seeds: Sequence[int], manner: Manner
) -> None:
    if len(conditions) * len(seeds) > MAX_TRIALS:
        raise InputError(f"the study has {len(conditions) * len(seeds):,} trials and the limit is {MAX_TRIALS:,}")
    if not 1 <= manner.concurrency <= MAX_CONCURRENCY:
        raise InputError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {manner.concurrency}")
    with writing(folder) as database:
        await _Run(database, conditions, seeds, manner).complete(heading)


class _Run:
    def __init__(
        self, database: Database, conditions: Sequence[Condition], seeds: Sequence[int], manner: Manner
    ) -> None:
        self._database = database
        self._conditions = conditions
        self._seeds = seeds
        self._manner = manner
        self._ledger = Ledger(database)
        self._caller = Caller(Journal(database), manner.concurrency)
        self._uncounted: defaultdict[int, list[int]] = defaultdict(list)
        self._unplayed = dict.fromkeys(seeds, 0)
        self._open_seeds = deque(seeds)

    async def complete(self, heading: Heading) -> None:
        try:
            await self._connect()
            self._ledger.plan(heading, {c.id: c.store(self._database) for c in self._conditions}, self._seeds)
            await self._play_all(self._jobs())
        finally:
            try:
                if self._caller.in_flight:
                    waiting = f"Waiting for {self._caller.in_flight} replies that are already paid for"
                    self._manner.say(f"{waiting}; interrupt to abandon them.")
                await self._caller.close()
            finally:
                if not self._caller.sent:
                    self._ledger.forget_unplayed(condition.id for condition in self._conditions)

    async def _connect(self) -> None:
        """Check the key and endpoint of each model that has work left. A finished study needs neither."""
        for condition in self._conditions:
            if condition.models:
                done = {trial.seed for trial in self._ledger.trials(condition.id) if trial.status == COMPLETE}
                for model in condition.models if not done.issuperset(self._seeds) else ():
                    await self._caller.connect(model, self._manner.moved)

    def _jobs(self) -> list[_Job]:
        jobs = []
        for condition in self._conditions:
            for trial in self._ledger.trials(condition.id):
                if trial.seed in self._unplayed and not trial.counted:
                    self._uncounted[trial.seed].append(trial.number)
                    if trial.status != COMPLETE:
                        self._unplayed[trial.seed] += 1
                        jobs.append(_Job(condition, trial.seed, trial.number))
        self._count_leading_seeds()
        return sorted(jobs, key=lambda job: job.seed)

    def _count_leading_seeds(self) -> None:
        """Games that finish first are a biased sample, so a seed counts once it and all before it are complete."""
        while self._open_seeds and not self._unplayed[self._open_seeds[0]]:
            self._ledger.count(self._uncounted.pop(self._open_seeds.popleft(), []))

    async def _play_all(self, jobs: list[_Job]) -> None:
        planned = len(self._conditions) * len(self._seeds)
        questions = sum(c.game.most_questions(c.settings) for c, _, _ in jobs if c.models)
        paid = f", with at most {questions:,} questions to models" if questions else ""
        self._manner.say(f"{planned:,} trials: {planned - len(jobs):,} already stored, {len(jobs):,} to play{paid}.")
        running = asyncio.Semaphore(self._manner.concurrency)
        with tqdm(total=len(jobs), unit="trial", disable=not (self._manner.progress and jobs), mininterval=0.5) as bar:
            try:
                async with asyncio.TaskGroup() as tasks:
                    ticker = tasks.create_task(self._show_calls(bar))
                    for job in jobs:
                        await running.acquire()
                        await self._caller.room()
                        task = tasks.create_task(self._play(job, bar))
                        task.add_done_callback(lambda _: running.release())
                        await asyncio.sleep(0)
                    for _ in range(self._manner.concurrency):
                        await running.acquire()
                    ticker.cancel()
            except ExceptionGroup as group:
                raise first_of(group) from None
        if questions:
            self._manner.say(f"{self._caller.sent:,} calls made, {self._caller.reused:,} reused from the journal.")

    async def _play(self, job: _Job, bar: "tqdm[Never]") -> None:
        if job.condition.models:
            self._ledger.start(job.number)
        self._ledger.finish(job.number, *await play(*job, self._caller, self._manner.may_compile))
        self._unplayed[job.seed] -= 1
        self._count_leading_seeds()
        bar.update()

    async def _show_calls(self, bar: "tqdm[Never]") -> None:
        """One trial on a real model can take many minutes, so the bar counts calls too."""
        while True:
            await asyncio.sleep(1)
            if self._caller.sent:
                bar.set_postfix_str(f"{self._caller.sent:,} calls")
