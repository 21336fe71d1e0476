"""What the replicates of a patch will send. They are alike, so a few rehearsals and any finished ones tell of all."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from swarmlens.analysis.echo import EchoClient
from swarmlens.runner.condition import Condition
from swarmlens.runner.forecast import Cost, Forecast, forecast_of
from swarmlens.runner.plan import Plan
from swarmlens.runner.playing import play
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.store.ledger import Ledger, StoredTrial

_MOST_QUESTIONS_REHEARSED = 20_000
_REPLICATES = "replicates"


class Work(NamedTuple):
    """What is to be stored beside a recorded trial."""

    once: Mapping[str, Condition]
    """By what each is called in an estimate."""
    replicates: Sequence[Sequence[Condition]] = ()
    """Each replicate's arms, an unpatched one first."""

    @property
    def conditions(self) -> list[Condition]:
        return [*self.once.values(), *chain(*self.replicates)]


class _PatchForecast(Forecast):
    share = 1.0
    """Of the calls that a replicate's rehearsal makes, how many a real one is expected to."""

    def costs(self, seed: int) -> Iterator[Cost]:
        for cost in super().costs(seed):
            share = self.share if self.parts[cost.condition.id] == _REPLICATES else 1
            yield cost._replace(
                expected_calls=share * cost.expected_calls, expected=cost.expected and share * cost.expected
            )


async def patch_forecast(plan: Plan, work: Work, origin: RecordedTrial) -> Forecast:
    """The forecast of a plan that holds `work.conditions`."""
    seed, position = origin.stored.seed, {condition.id: n for n, condition in enumerate(plan.conditions)}
    with reading(plan.folder) as database:
        ledger, journal = Ledger(database), Journal(database)
        done = {c.id: t for c in plan.conditions for t in ledger.complete(c.id, seed)}
        left = [arms for arms in work.replicates if any(arm.id not in done for arm in arms)]
        finished = [[done[arm.id] for arm in arms] for arms in work.replicates if all(a.id in done for a in arms)]
        earlier = _calls(journal, [origin.stored, *(done[c.id] for c in work.once.values() if c.id in done)])
        measured = [len(_calls(journal, trials) - earlier) for trials in finished[:20] if left]
        usual = fmean(trial.measures["calls"] for trial in ledger.complete(origin.design.id))

    # The last is the least likely to have been begun, so it stands for those that are not rehearsed.
    questions = max(origin.condition.settings.most_questions(), usual, 1)
    tried = int(_MOST_QUESTIONS_REHEARSED / questions / len(left[0])) if left else 0
    sample = copy(plan)
    sample.conditions = Work(work.once, [*left[:-1][:tried], *left[-1:]]).conditions
    rehearsed, forecast = await forecast_of(sample), _PatchForecast(plan)
    forecast.spent, forecast.unmetered, forecast.example = rehearsed.spent, rehearsed.unmetered, rehearsed.example
    forecast.parts = dict.fromkeys(position, _REPLICATES) | {c.id: part for part, c in work.once.items()}
    found = rehearsed.demands.get(seed, {})
    demands = forecast.demands[seed] = {(position[sample.conditions[n].id], to): d for (n, to), d in found.items()}
    if not left:
        return forecast
    start = position[left[-1][0].id]
    last = {(n - start, to): demand for (n, to), demand in demands.items() if 0 <= n - start < len(left[-1])}
    for arms in left[:-1][tried:]:
        demands |= {(position[arms[n].id], to): d for (n, to), d in last.items() if arms[n].id not in done}

    most = sum(demand.calls for demand in last.values()) or 1
    forecast.share = await _echoed(plan, work, left[-1], origin) / most
    if measured:
        forecast.share = min(fmean(measured) / most, max(forecast.share, 1))
        forecast.remarks = [f"Expected calls are measured on the stored replicates ({len(measured)})."]
    else:
        forecast.remarks = [
            "Replicates share a call wherever their prompts agree. Expected calls suppose that answers change about as "
            "often as in the original. --replicates 1 measures that, and none of its calls is paid for again."
        ]
    return forecast


async def _echoed(plan: Plan, work: Work, arms: Sequence[Condition], origin: RecordedTrial) -> int:
    """The new calls of one replicate, if its agents answer much as the original's did."""
    seed = origin.stored.seed
    with reading(plan.folder) as database:
        echo = EchoClient(Journal(database), plan.services, origin.stored.number)
        for number, condition in [*((0, once) for once in work.once.values()), *((1, arm) for arm in arms)]:
            own = condition.settings.edits[len(origin.condition.settings.edits) :]
            echo.edited = {getattr(edit, "agent", None) for edit in own}
            await play(condition, seed, number, echo)
    return sum(demand.calls for (number, _), demand in echo.demands.items() if number)


def _calls(journal: Journal, trials: Sequence[StoredTrial]) -> set[int]:
    return {number for trial in trials for number, _ in journal.used(trial.number)}
