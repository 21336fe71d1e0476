"""Running a study, and estimating what it would cost."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from swarmlens import stats
from swarmlens.analysis.selection import Selection, Terms
from swarmlens.analysis.stopping import play_until, stopping_rule
from swarmlens.api.calling import (
    CallOptions,
    PriceOptions,
    agreed_forecast,
    changes_of,
    check_keywords,
    cut_to_pilot,
    planned,
    run_config_of,
)
from swarmlens.api.names import PathArg, game_for, reported_at, study_named
from swarmlens.blocking import block_on
from swarmlens.core.model_agent import TALLIES
from swarmlens.errors import InputError, Stopped
from swarmlens.report.estimate import Estimate as Estimate
from swarmlens.report.page import write_page
from swarmlens.report.results import Results
from swarmlens.runner.condition import Design
from swarmlens.runner.decisions import StoppingRule
from swarmlens.runner.forecast import forecast_of
from swarmlens.runner.last_stop import noting_cap
from swarmlens.runner.plan import Plan, check_patches
from swarmlens.runner.run_study import run_study
from swarmlens.runner.study import Seeds, as_list, parse_seeds
from swarmlens.runner.sweep import conditions_of
from swarmlens.store.ledger import Heading
from swarmlens.text import path_of


class StudyOptions(PriceOptions, total=False):
    """What is played, and at what price. These are the keywords of both `run` and `estimate`."""

    model: str | Iterable[str]
    seeds: Seeds | None
    out: PathArg | None


class ReportOptions(CallOptions, total=False):
    report: bool


class RunOptions(StudyOptions, ReportOptions, total=False):
    workers: int | None
    scheduler: str | None
    pilot: int | None
    until_resolved: bool
    until_width: float | None
    by: str | None
    baseline: object
    measure: str | None
    look_every: int | None
    where: Terms
    sort: Terms


def run(study: PathArg, **options: Unpack[RunOptions]) -> Results:
    """Play whatever a study's folder lacks, and return all of the folder's results. Works inside a running event loop.

    study: a game, a built-in study or a TOML file.
    model: `[ROLE=]MODEL`, or several to sweep.
    base_url: the models' endpoint.
    settings: values that replace the study's. A list sweeps a setting.
    seeds: a range, a list, or text such as "0-39".
    out: the folder; by default, `runs/` and the study's name.
    price: dollars per million tokens, in and out.
    max_cost: the most dollars that the folder may ever have spent.
    batch: use the half-price batch services.
    pilot: play only this many leading seeds.
    until_resolved, until_width: stop adding seeds once an always-valid interval excludes 0, or is at most this wide.
    by, baseline, measure: the comparison whose interval that is.
    look_every: the seeds between looks at it; by default, a tenth of those that were played.
    where, sort: the summary's rows to show, and their order, as in `Results.table`. Every condition is still played.
    yes: allow a paid study to start with no cap.
    concurrency: the most calls in flight at once; 32 by default.
    workers: processes for simulated trials; by default, every core if that pays. Results are the same.
    scheduler: the address of a Dask cluster, for simulated trials and `hf:` calls.
    engine: "live" plays simulated agents one question at a time, as real ones are played. Results are the same.
    moved: confirms that a model at a new endpoint is the one that this folder has already called.
    keep_going: do not stop when most questions go unanswered.
    resubmit: send again the calls of earlier batches that cannot be found or collected.
    report, progress: both on by default.

    Bad input raises `InputError` before any call. `Stopped` means that running again will continue. An interrupt waits
    for the replies in flight and then raises `KeyboardInterrupt`; a second one abandons them.
    """
    return block_on(run_async(study, **options))


async def run_async(study: PathArg, **options: Unpack[RunOptions]) -> Results:
    """`run`, for async programs."""
    check_keywords(options, RunOptions)
    plan = plan_of(study, options)
    cut_to_pilot(plan, options.get("pilot"))
    rule, selection = _rule_of(plan, options), _selection_of(plan, options)
    config = run_config_of(options, options.get("workers"), options.get("scheduler"))
    try:
        with noting_cap(plan.folder, plan.cap):
            forecast = await agreed_forecast(plan, config, options)
            if rule:
                await play_until(plan, rule, options.get("look_every"), config)
            else:
                await run_study(plan, forecast, config)
    except Stopped as stop:
        with suppress(InputError):  # What stopped the run may be a disk that can no longer be read.
            stop.results = conclude(plan, options)
        raise
    return conclude(plan, options, selection)


def _selection_of(plan: Plan, options: RunOptions) -> Selection:
    """Read `where` and `sort`, and refuse a mistyped column before any trial is played."""
    selection, game = Selection.parse(options.get("where"), options.get("sort")), plan.conditions[0].game
    if not selection or game.keeps_trace:  # The measures of a user's game are known only once it has been played.
        return selection
    columns = [name for each in plan.conditions for name in Design(each.id, game, each.design({})).columns]
    columns += [name for measure in game.measures for name in stats.columns(measure.name, None)]
    return selection.among(dict.fromkeys([*columns, "trials", "left_out", "measured_in", "answered_by", *TALLIES]))


def _rule_of(plan: Plan, options: RunOptions) -> StoppingRule | None:
    by, measure, every = options.get("by"), options.get("measure"), options.get("look_every")
    resolved, width = options.get("until_resolved", False), options.get("until_width")
    if not resolved and width is None:
        if any(given is not None for given in (by, options.get("baseline"), measure, every)):
            raise InputError("a comparison is named only to stop on it; add --until-resolved or --until-width W")
        return None
    if by is None or measure is None:
        raise InputError("name the comparison to stop on, with --by SETTING --baseline VALUE --measure NAME")
    if every is not None and (type(every) is not int or every < 1):
        raise InputError(f"--look-every takes a number of seeds from 1, not {every}")
    return stopping_rule(plan, by, options.get("baseline"), measure, resolved, width)


def estimate(study: PathArg, **options: Unpack[StudyOptions]) -> Estimate:
    """A dry run: the calls and dollars that `run` would need, less what is stored. Sends and writes nothing."""
    check_keywords(options, StudyOptions)
    return Estimate(block_on(forecast_of(plan_of(study, options))))


def plan_of(study: PathArg, options: StudyOptions) -> Plan:
    stated = study_named(study)
    seeds, out = options.get("seeds"), options.get("out")
    folder = Path("runs", stated.name) if out is None else path_of(out)
    game = game_for(stated.game, folder)
    plan = planned(
        folder=folder,
        heading=Heading(game.name, stated.name, stated.description),
        seeds=stated.seeds if seeds is None else parse_seeds(seeds),
        conditions=conditions_of(game, stated, as_list(options.get("model") or ()), changes_of(options)),
        options=options,
    )
    check_patches(plan.conditions, plan.seeds)
    return plan


def conclude(plan: Plan, options: ReportOptions, selection: Selection | None = None) -> Results:
    """Show the folder's warnings, write its report if one is wanted, and return its results."""
    stored, say = reported_at(plan.folder, plan.conditions[0].game), run_config_of(options).say
    for warning in stored.warnings():
        say(warning)
    if options.get("report", True) and (stored.summary_rows or stored.spending):
        say(f"Report: {write_page(stored)}")
    return Results(stored, selection)
