"""Searching a sweep for its best condition, and planning the size of a study."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Unpack

from swarmlens.analysis.compare import costs_of
from swarmlens.analysis.power import power_rows
from swarmlens.api.calling import check_keywords, confirm, run_config_of
from swarmlens.api.names import PathArg, stored_at
from swarmlens.api.running import ReportOptions, StudyOptions, conclude, plan_of
from swarmlens.blocking import block_on
from swarmlens.errors import InputError, Stopped
from swarmlens.report.estimate import Estimate
from swarmlens.report.listing import Format
from swarmlens.report.power import power_listing
from swarmlens.report.search import SearchResult as SearchResult
from swarmlens.runner import teams
from swarmlens.runner.condition import AnyGame
from swarmlens.runner.decisions import Goal, Limit
from swarmlens.runner.last_stop import noting_cap
from swarmlens.runner.search import Search
from swarmlens.runner.study import as_list
from swarmlens.text import pick, quote

if TYPE_CHECKING:
    import polars as pl


class GoalOptions(StudyOptions, total=False):
    """What is searched, and for what. These are the keywords of both `search` and `estimate_search`."""

    maximize: str | None
    minimize: str | None
    at_most: Mapping[str, float | str] | None
    at_least: Mapping[str, float | str] | None
    max_trials: int | None
    screen_with: str | Iterable[str] | None


class SearchOptions(GoalOptions, ReportOptions, total=False):
    workers: int | None
    scheduler: str | None


def search(study: PathArg, **options: Unpack[SearchOptions]) -> SearchResult:
    """Find the best condition of a sweep, and measure it and the study's first condition on fresh seeds.

    maximize, minimize: the measure. Give one of the two.
    at_most, at_least: limits on the means of other measures, or of a trial's `calls`, `tokens` or `dollars`.
    max_trials: the most trials to play in all; by default, as many as `run` would.
    screen_with: `twin:FILE`, to screen in place of the real model; or one twin for each real model.
    seeds: the fresh seeds. Screening has seeds of its own.

    The other keywords and the errors are those of `run`.
    """
    check_keywords(options, SearchOptions)
    return block_on(_search(_planned(study, options), options))


async def _search(planned: Search, options: SearchOptions) -> SearchResult:
    plan, config = planned.plan, run_config_of(options, options.get("workers"), options.get("scheduler"))
    confirm(await planned.prepare(), config, options.get("yes", False))
    try:
        with noting_cap(plan.folder, plan.cap):
            found = await planned.complete(config)
    except Stopped:
        with suppress(InputError):  # What stopped the search may be a disk that can no longer be read.
            conclude(plan, options)
        raise
    conclude(plan, options)
    return SearchResult(stored_at(plan.folder), found)


def pilot_search(study: PathArg, seeds_played: int, **options: Unpack[SearchOptions]) -> Estimate:
    """Play a search's first few screening seeds, and estimate the rest from the tokens that they took."""
    check_keywords(options, SearchOptions)
    if seeds_played < 1 or options.get("screen_with"):
        raise InputError("--pilot takes a number of seeds from 1, and no --screen-with beside it")
    planned, config = _planned(study, options), run_config_of(options, options.get("workers"), options.get("scheduler"))
    confirm(block_on(planned.prepare()), config, options.get("yes", False))
    block_on(planned.play_pilot(seeds_played, config))
    return Estimate(block_on(_planned(study, options).prepare()))


def estimate_search(study: PathArg, **options: Unpack[GoalOptions]) -> Estimate:
    """Return the calls and dollars that `search` would need, less what is stored. Sends and writes nothing."""
    check_keywords(options, GoalOptions)
    return Estimate(block_on(_planned(study, options).prepare()))


def _planned(study: PathArg, options: GoalOptions) -> Search:
    plan = plan_of(study, options)
    game = plan.conditions[0].game
    stand_ins = [_stand_in(game, str(name)) for name in as_list(options.get("screen_with") or ())]
    return Search(plan, _goal(game, options), options.get("max_trials"), stand_ins)


def _stand_in(game: AnyGame, name: str) -> str:
    stand_in = teams.resolve(game, name, {}, set()) if name.lower().startswith(("twin:", "sim:")) else None
    if not isinstance(stand_in, str):
        raise InputError(f"--screen-with takes twin:FILE or sim:NAME, not {quote(name)}")
    return stand_in


def _goal(game: AnyGame, options: GoalOptions) -> Goal:
    maximize, minimize = options.get("maximize"), options.get("minimize")
    if (maximize is None) == (minimize is None):
        raise InputError("give either --maximize MEASURE or --minimize MEASURE")
    measures, limits = [measure.name for measure in game.measures], []
    for at_most, given in ((True, options.get("at_most")), (False, options.get("at_least"))):
        for name, value in (given or {}).items():
            limited = pick("measure or cost", name, [*measures, *costs_of(game)])
            limits.append(Limit(name=limited, at_most=at_most, value=_number(limited, value)))
    return Goal(measure=pick("measure", maximize or minimize, measures), maximize=maximize is not None, limits=limits)


def _number(name: str, value: float | str) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise InputError(f"the limit on {name} must be a number, as in {name}=0.1, not {quote(value)}")


def power(
    folder: PathArg, *, by: str, baseline: object, measure: str, effect: float, power: float = 0.8
) -> "pl.DataFrame":
    """Return the seeds and dollars with which each comparison resolves a true difference of `effect`. Makes no call.

    The folder holds the pilot. `by` and `baseline` are as for `compare`, and `power` is the chance of resolving it.
    """
    study = stored_at(folder)
    return power_listing(study, power_rows(study, by, baseline, measure, effect, power)).frame()


def power_text(
    folder: PathArg,
    *,
    by: str,
    baseline: object,
    measure: str,
    effect: float,
    power: float = 0.8,
    format: Format = "table",
) -> str:
    """Return `power` as the command line prints it."""
    study = stored_at(folder)
    return power_listing(study, power_rows(study, by, baseline, measure, effect, power)).text(format)
