"""A search of a sweep: screening that drops weak conditions, and then the winner's trials on fresh seeds.

Screening has seeds of its own and is set aside. So no summary holds it, and no later run of the winner on the study's
seeds can meet the luck that made it win.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarmlens.core.results.failures import failed_replies, observe
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.models.aliases import alias
from swarmlens.models.model import Model
from swarmlens.runner import differences
from swarmlens.runner.condition import Condition, Design
from swarmlens.runner.decisions import SCREENING, Goal, Limit, SearchRecord
from swarmlens.runner.dry_run import DryRunClient
from swarmlens.runner.forecast import Forecast, forecast_of
from swarmlens.runner.plan import Plan, check_patches
from swarmlens.runner.playing import play
from swarmlens.runner.run_study import RunConfig
from swarmlens.runner.stages import play_stage, record, stage_of
from swarmlens.runner.stored import current_trials, span
from swarmlens.runner.study import MAX_TRIALS
from swarmlens.runner.trial_costs import COSTS, cost_columns, trial_costs
from swarmlens.runner.twinned import TwinName
from swarmlens.stats.halving import Bound, Floats, Halving, Round, fewest_trials
from swarmlens.store.database import previewing
from swarmlens.store.journal import Journal, Usage
from swarmlens.store.ledger import COMPLETE, Ledger
from swarmlens.text import dollars

FIRST_SCREENING_SEED = 1_000_000_000
_FEWEST_FRESH_SEEDS = 2
_FREE_TRIALS_A_CONDITION = 100


class Search:
    """`plan` holds the sweep and its fresh seeds. `stand_ins` screen in place of its real models."""

    def __init__(self, plan: Plan, goal: Goal, max_trials: int | None, stand_ins: Sequence[str]) -> None:
        if len(plan.conditions) < 2:
            raise InputError("a search needs several conditions; sweep a setting, as in --set memory=2,4,8")
        if any(0 <= seed - FIRST_SCREENING_SEED < MAX_TRIALS for seed in plan.seeds):
            raise InputError(f"the seeds from {FIRST_SCREENING_SEED:,} are kept for screening; choose lower ones")
        self.plan, self._goal, self._stand_ins = plan, goal, stand_ins
        screening_trials, fresh_seeds = _split_budget(plan, max_trials, bool(stand_ins))
        self._fresh = plan.seeds[:fresh_seeds]
        self._screened = _screened(plan.conditions, stand_ins)
        swept = differences.swept([Design(c.id, c.game, c.design({})) for c in plan.conditions])
        self._varied = list(dict.fromkeys(name for values in swept.values() for name in values))
        self._halving = Halving(_levels(list(swept.values()), self._varied), screening_trials)
        self._measures = {measure.name: measure for measure in plan.conditions[0].game.measures}
        self._rehearsed = np.zeros((len(plan.conditions), len(COSTS)))
        self._failed_replies = 0
        check_patches(plan.conditions, [seed for each in self._halving.rounds for seed in _seeds_of(each)])

    async def prepare(self) -> Forecast:
        """Take in the rounds that the folder already holds, and return the forecast of what is left."""
        confirming = list(self.plan.conditions)
        forecast = await forecast_of(stage_of(self.plan, [*confirming, *self._screened], []))
        await self._rehearse(forecast.plan)
        self._check_cost_limits()
        while self._advance():
            pass
        positions = {condition.id: position for position, condition in enumerate(forecast.plan.conditions)}
        for stage in (stage for stage in self._dearest_stages() if stage.services):
            own = await forecast_of(stage)
            forecast.example = forecast.example or own.example
            for seed, demands in own.demands.items():
                forecast.demands[seed] = {
                    (positions[stage.conditions[position].id], variant): demand
                    for (position, variant), demand in demands.items()
                }
        forecast.parts = {c.id: SCREENING for c in self._screened} | {c.id: "fresh seeds" for c in confirming}
        if self._halving.round:
            forecast.remarks.append("This supposes that the dearest conditions win every round.")
        cap = self.plan.cap
        if cap is not None and forecast.spent + sum(map(forecast.expected, forecast.demands)) > cap:
            forecast.remarks.append(
                f"The cap of {dollars(cap)} may stop the search before it has a result. Lower --max-trials to fit it."
            )
        return forecast

    async def complete(self, config: RunConfig) -> SearchRecord:
        """Play the rounds that are left, and then the winner and the first condition on the fresh seeds."""
        halving = self._halving
        while current := halving.round:
            config.say(
                f"Round {halving.played + 1} of {len(halving.rounds)}: "
                f"{current.conditions:,} conditions on {current.seeds:,} new seeds."
            )
            await play_stage(self._screening_stage(halving.left.tolist(), current), replace(config, tells_counts=False))
            if not self._advance():
                raise AssertionError("a round was played and is not stored")
        found = self._record()
        record(self.plan, found)
        config.say(f"Measuring the winner and the study's first condition on {len(self._fresh):,} fresh seeds.")
        await play_stage(self._fresh_stage(int(halving.left[0])), config)
        return found

    async def play_pilot(self, seeds: int, config: RunConfig) -> None:
        """Play the first seeds of the first round, from whose calls the rest can be estimated."""
        stage = self._screening_stage(range(len(self._screened)), self._halving.rounds[0])
        await play_stage(stage_of(stage, stage.conditions, stage.seeds[:seeds]), config)

    def _screening_stage(self, positions: Sequence[int], played: Round) -> Plan:
        return stage_of(self.plan, [self._screened[position] for position in positions], _seeds_of(played))

    def _fresh_stage(self, winner: int) -> Plan:
        return stage_of(self.plan, [self.plan.conditions[position] for position in sorted({0, winner})], self._fresh)

    def _dearest_stages(self) -> list[Plan]:
        """Return the stages that are left, were the conditions that cost most to stay in."""
        calls, _, spent = np.nan_to_num(self._rehearsed).T
        dearest = sorted(self._halving.left.tolist(), key=lambda position: (-spent[position], -calls[position]))
        rounds = self._halving.rounds[self._halving.played :]
        stages = [self._screening_stage(sorted(dearest[: each.conditions]), each) for each in rounds]
        # The first condition is played in any case, so any other winner costs more.
        return [*stages, self._fresh_stage(next((position for position in dearest if position), 0))]

    async def _rehearse(self, priced: Plan) -> None:
        """Guess each condition's costs by a dry run with nothing stored, so that a resumed search guesses the same."""
        with previewing(Path(os.devnull)) as nothing:
            for position, condition in enumerate(self.plan.conditions):
                if not condition.models:
                    continue
                client = DryRunClient(Journal(nothing), priced.services)
                await play(condition, self._fresh[0], position, client)
                for (_, variant), demand in client.demands.items():
                    service = priced.services[variant]
                    each = service.cost(
                        Usage(*(tokens / max(demand.calls, 1) for tokens in demand.usage)), service.tier
                    )
                    spent = math.nan if each is None else each * demand.calls
                    self._rehearsed[position] += demand.calls, sum(demand.usage), spent

    def _check_cost_limits(self) -> None:
        for limit in self._goal.limits:
            if limit.name in self._measures:
                continue
            if not self.plan.services:
                raise InputError(f"simulated agents cost nothing, so a limit on {limit.name} needs a real --model")
            if np.isnan(self._rehearsed[:, COSTS.index(limit.name)]).any():
                raise InputError("a limit on dollars needs every model's price; give it with --price IN,OUT")

    def _advance(self) -> bool:
        """Drop the weaker conditions if the folder holds the whole of the next round, and say whether it does."""
        if (current := self._halving.round) is None:
            return False
        goal, seeds, rows, failed = self._goal, _seeds_of(current), [], 0
        # A goal is read like a limit: one to maximize is to be "at least", and is negated so that lower is better.
        wanted = [Limit(name=goal.measure, at_most=not goal.maximize, value=0), *goal.limits]
        with previewing(self.plan.folder) as database:
            designs = Ledger(database).designs(SCREENING)
            for position in self._halving.left.tolist():
                condition = self._screened[position]
                if condition.id not in designs:
                    return False
                design = Design(condition.id, condition.game, designs[condition.id])
                # Earlier rounds are read too, since they tell how often the condition's replies fail.
                stored = (trial for trial in current_trials(database, design) if trial.seed < seeds.stop)
                trials = {trial.seed: trial.measures for trial in stored if trial.status == COMPLETE}
                if len(trials) < current.first + current.seeds:
                    return False
                failed += failed_replies(trials[seed] for seed in seeds)
                rows.append([self._at_worst(limit, position, design, trials)[current.first :] for limit in wanted])
        own, *limited = np.array(rows).transpose(1, 0, 2)
        ends = [limit.value if limit.at_most else -limit.value for limit in goal.limits]
        self._halving.advance(-own, list(map(Bound, limited, ends)))
        self._failed_replies += failed
        return True

    def _at_worst(self, limit: Limit, position: int, design: Design, trials: dict[int, Row]) -> Floats:
        """Return each trial's value, signed so that lower is better, and as bad as its failed replies allow."""
        if measure := self._measures.get(limit.name):
            observed = observe(measure, span(measure, design), trials).values()
            values, downs, ups = np.array([(each.value, each.down, each.up) for each in observed], float).T
            worst: Floats = values + ups if limit.at_most else downs - values
            return worst
        if self._stand_ins:
            costs = np.full(len(trials), self._rehearsed[position, COSTS.index(limit.name)])
        else:
            costs = cost_columns(trial_costs(self.plan.folder, design.id), np.array(list(trials)))[limit.name]
        return costs if limit.at_most else -costs

    def _record(self) -> SearchRecord:
        screened_by = None
        if self._stand_ins:
            screened_by = "a twin" if isinstance(self._stand_ins[0], TwinName) else "a simulated agent"
        return SearchRecord(
            goal=self._goal,
            varied=self._varied,
            rounds=[(each.conditions, each.seeds) for each in self._halving.rounds],
            screened_by=screened_by,
            extrapolated=any(condition.extrapolation for condition in self._screened),
            failed_replies=self._failed_replies,
            winner=self.plan.conditions[self._halving.left[0]].id,
            first=self.plan.conditions[0].id,
            seeds=self._fresh,
        )


def _seeds_of(played: Round) -> range:
    return range(FIRST_SCREENING_SEED + played.first, FIRST_SCREENING_SEED + played.first + played.seeds)


def _split_budget(plan: Plan, max_trials: int | None, screening_is_free: bool) -> tuple[int, int]:
    """Return how many trials screening gets, and how many of the study's seeds the winner is measured on."""
    conditions, seeds = len(plan.conditions), len(plan.seeds)
    fewest = fewest_trials(conditions)
    if max_trials is None:
        free = _FREE_TRIALS_A_CONDITION * conditions if screening_is_free else 0
        return max(fewest, (conditions - 2) * seeds, free), seeds
    least = fewest + 2 * min(seeds, _FEWEST_FRESH_SEEDS)
    if type(max_trials) is not int or not least <= max_trials <= MAX_TRIALS:
        raise InputError(f"a search of {conditions:,} conditions needs --max-trials from {least:,} to {MAX_TRIALS:,}")
    fresh = min(seeds, max(max_trials // 8, _FEWEST_FRESH_SEEDS), (max_trials - fewest) // 2)
    return max_trials - 2 * fresh, fresh


def _levels(swept: Sequence[Row], names: Sequence[str]) -> NDArray[np.intp]:
    """Give each value of each setting a number."""
    columns = [np.unique([repr(values.get(name)) for values in swept], return_inverse=True)[1] for name in names]
    return np.array(columns, np.intp).reshape(len(names), len(swept)).T


def _screened(conditions: Sequence[Condition], stand_ins: Sequence[str]) -> list[Condition]:
    """Return each condition as it is screened: set aside, and with any stand-ins in the seats of its real models."""
    real = {model.name for condition in conditions for model in condition.models}
    replacing = _matched(real, stand_ins) if stand_ins else {}
    screened = []
    for condition in conditions:
        # A twin there would follow a made-up rule, and rank the defences by it.
        unfitted = [role for role in condition.settings.side_roles() if isinstance(condition.team.get(role), Model)]
        if stand_ins and unfitted:
            raise InputError(f"a twin cannot play the {unfitted[0]}; search this sweep without --screen-with")
        team = {
            role: replacing.get(seat.name, seat) if isinstance(seat, Model) else seat
            for role, seat in condition.team.items()
        }
        screened.append(replace(condition, team=team, purpose={"purpose": SCREENING}))
        _ = screened[-1].extrapolation  # Refuses a twin that cannot play.
    prompts = conditions[0].settings.prompts
    unprompted = (replace(c, settings=c.settings.model_copy(update={"prompts": prompts})) for c in screened)
    if stand_ins and len({condition.id for condition in unprompted}) < len(conditions):
        raise InputError(
            "some conditions differ only in their prompts or in a model's options, which a twin cannot tell apart; "
            "search those without --screen-with"
        )
    return screened


def _matched(real: set[str], stand_ins: Sequence[str]) -> dict[str, str]:
    """Return the stand-in of each real model. Several twins go to the models that they were fitted to."""
    if not real:
        raise InputError("--screen-with replaces real models, and every seat is simulated; add --model openai:NAME")
    if len(real) == len(stand_ins) == 1:
        return dict.fromkeys(real, stand_ins[0])
    twins = {alias(name.twin.model): name for name in stand_ins if isinstance(name, TwinName)}
    if len(twins) != len(stand_ins) or twins.keys() != set(map(alias, real)):
        raise InputError(f"give --screen-with one twin for each of these, fitted to it: {', '.join(sorted(real))}")
    return {name: twins[alias(name)] for name in real}
