"""What every function that can call a model shares: its options, the question before spending, and the run."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Literal, TypedDict

from swarmlens.errors import InputError, Unconfirmed
from swarmlens.report.estimate import Estimate
from swarmlens.runner.condition import Condition
from swarmlens.runner.forecast import Forecast, forecast_of
from swarmlens.runner.plan import Plan
from swarmlens.runner.progress import Progress
from swarmlens.runner.run_study import RunConfig, run_study
from swarmlens.runner.study import Sweep, as_sweep
from swarmlens.store.ledger import Heading
from swarmlens.text import pick, unknown

MAX_CONCURRENCY = 4_096
MAX_WORKERS = 512


class PriceOptions(TypedDict, total=False):
    base_url: str | None
    settings: Mapping[str, Any] | None
    price: str | Sequence[float] | None
    max_cost: float | None
    batch: bool
    resubmit: bool


class CallOptions(PriceOptions, total=False):
    """See `run` for each."""

    yes: bool
    concurrency: int
    engine: Literal["auto", "live"]
    moved: bool
    keep_going: bool
    progress: bool


def check_keywords(options: Mapping[str, object], known: type) -> None:
    for keyword in options.keys() - known.__annotations__.keys():
        raise InputError(
            f"{unknown('keyword', keyword, known.__annotations__)}; a game's settings go in settings={{...}}"
        )


def changes_of(options: PriceOptions) -> Sweep:
    shortcuts = {name: options.get(name) for name in ("base_url", "price") if options.get(name) is not None}
    return as_sweep({**(options.get("settings") or {}), **shortcuts})


def planned(
    folder: Path, heading: Heading, conditions: Sequence[Condition], seeds: Sequence[int], options: PriceOptions
) -> Plan:
    batch, resubmit = options.get("batch", False), options.get("resubmit", False)
    return Plan(folder, heading, conditions, seeds, batch, options.get("max_cost"), resubmit)


def cut_to_pilot(plan: Plan, pilot: int | None) -> None:
    if pilot is not None and pilot < 1:
        raise InputError(f"--pilot takes a number of seeds from 1, not {pilot}")
    plan.seeds = plan.seeds[:pilot]


async def carry_out(plan: Plan, options: CallOptions) -> None:
    """Play what the plan's folder lacks. Paid calls need a cap or the user's yes."""
    config = run_config_of(options)
    await run_study(plan, await agreed_forecast(plan, config, options), config)


async def agreed_forecast(plan: Plan, config: RunConfig, options: CallOptions) -> Forecast | None:
    """Return the forecast of a paid plan once the user has allowed it, or None for a free one that can be played."""
    forecast = None
    if plan.paid:
        forecast = await forecast_of(plan)
        confirm(forecast, config, options.get("yes", False))
    elif any(c.game.keeps_trace for c in plan.conditions) and not all(
        s.route.takes_tools for s in plan.services.values()
    ):
        # Only playing shows whether a user's game has tools, and a route that takes none must refuse before any call.
        first_seed = copy(plan)
        first_seed.seeds = plan.seeds[:1]
        await forecast_of(first_seed)
    return forecast


def checked_workers(workers: int | None, scheduler: str | None = None) -> int | None:
    if workers is not None and (scheduler or type(workers) is not int or not 1 <= workers <= MAX_WORKERS):
        raise InputError(f"--workers takes a number from 1 to {MAX_WORKERS}, and no --scheduler beside it")
    return workers


def run_config_of(options: CallOptions, workers: int | None = None, scheduler: str | None = None) -> RunConfig:
    concurrency, progress = options.get("concurrency", 32), Progress(options.get("progress", True))
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}")
    return RunConfig(
        concurrency=concurrency,
        moved=options.get("moved", False),
        keep_going=options.get("keep_going", False),
        resubmit=options.get("resubmit", False),
        say=progress.say,
        may_compile=pick("engine", options.get("engine", "auto"), ("auto", "live")) == "auto",
        bar=progress.bar,
        workers=checked_workers(workers, scheduler),
        scheduler=scheduler,
    )


def confirm(forecast: Forecast, config: RunConfig, yes: bool) -> None:
    if any(cost.service.paid and cost.demand.calls for seed in forecast.demands for cost in forecast.costs(seed)):
        expected = Estimate(forecast)
        config.say(expected.text(example=False))
        if forecast.plan.cap is None and not yes:
            raise Unconfirmed(
                f"this study needs {expected.headline()}. To start it, give --max-cost USD, or --yes for no cap "
                "(in Python, max_cost= or yes=True)"
            )
