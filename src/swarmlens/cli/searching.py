"""The commands that search a sweep, and that plan the size of a study."""

from functools import partial
from typing import Annotated, Any

from typer import Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import (
    Engine,
    Folder,
    Format,
    Models,
    NoReport,
    Out,
    Scheduler,
    Study,
    Workers,
    app,
    format_of,
    print_table,
)
from swarmlens.errors import InputError
from swarmlens.text import quote

_LIMITED = "Limit the mean of a measure, or a trial's calls, tokens or dollars."


@app.command()
@calls_models
def search(
    study: Study,
    maximize: Annotated[str | None, Option(metavar="MEASURE", help="Find the highest mean of this.")] = None,
    minimize: Annotated[str | None, Option(metavar="MEASURE", help="Find the lowest mean of this.")] = None,
    at_most: Annotated[list[str] | None, Option(metavar="NAME=X", help=_LIMITED)] = None,
    at_least: Annotated[list[str] | None, Option(metavar="NAME=X", help="The same, from below.")] = None,
    max_trials: Annotated[
        int | None, Option(metavar="K", help="The most trials in all.  [default: as many as run would play]")
    ] = None,
    screen_with: Annotated[
        list[str] | None, Option(metavar="twin:FILE", help="Screen with this in place of the real model.")
    ] = None,
    model: Models = None,
    seeds: Annotated[str | None, Option("--seeds", metavar="0-39", help="The winner's fresh seeds.")] = None,
    out: Out = None,
    *,
    calling: Calling,
    pilot: Annotated[int | None, Option(metavar="K", help="Screen on K seeds, and estimate the rest.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    engine: Engine = "auto",
    no_report: NoReport = False,
    format: Format = "table",
) -> None:
    """Find the best condition of a sweep, and measure it on fresh seeds."""
    chosen = format_of(format)
    what: dict[str, Any] = calling.pricing() | {"model": model, "seeds": seeds, "out": out}
    what |= {"maximize": maximize, "minimize": minimize, "at_most": _limits(at_most), "at_least": _limits(at_least)}
    what |= {"max_trials": max_trials, "screen_with": screen_with}
    if calling.dry_run:
        print_table(swarmlens.estimate_search(study, **what).text, chosen)
        return
    how: dict[str, Any] = calling.config() | {"engine": engine, "report": not no_report}
    how |= {"workers": workers, "scheduler": scheduler}
    if pilot is not None:
        estimate = calling.confirmed(partial(swarmlens.pilot_search, study, pilot, **what, **how))
        print_table(estimate.text, chosen, example=False)
        return
    print_table(calling.confirmed(partial(swarmlens.search, study, **what, **how)).text, chosen)


def _limits(assignments: list[str] | None) -> dict[str, str]:
    limits: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or name in limits:
            raise InputError(f"give each limit once, as NAME=NUMBER, not {quote(assignment)}")
        limits[name] = value
    return limits


@app.command()
def power(
    folder: Folder,
    by: Annotated[str, Option(metavar="SETTING")],
    baseline: Annotated[str, Option(metavar="VALUE")],
    measure: Annotated[str, Option(metavar="NAME")],
    effect: Annotated[float, Option(metavar="X", help="The true difference from the baseline to plan for.")],
    power: Annotated[float, Option(metavar="P", help="The chance of resolving it.")] = 0.8,
    format: Format = "table",
) -> None:
    """Say from a pilot how many seeds and dollars will resolve an effect."""
    text = partial(swarmlens.power_text, folder, by=by, baseline=baseline, measure=measure, effect=effect, power=power)
    print_table(text, format_of(format))
