"""The command that finds the cause of a trial's outcome."""

from functools import partial
from typing import Annotated, Any

import typer
from typer import Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import DefenceFile, Folder, Format, GameFile, app, format_of, print_table
from swarmlens.cli.patching import Allowed, Workers
from swarmlens.cli.programs import ProgramLine
from swarmlens.errors import Stopped


@app.command()
@calls_models
def explain(
    folder: Folder,
    trial: Annotated[str | None, Option(metavar="ID", help="From `swarmlens results DIR --trials`.")] = None,
    where: Annotated[
        str | None, Option(metavar='"MEASURE<X"', help="Explain every trial that meets this, and say what recurs.")
    ] = None,
    measure: Annotated[str | None, Option(metavar="NAME", help="The outcome.  [default: the game's main one]")] = None,
    direction: Annotated[str | None, Option(metavar="up|down", help="Count only this change of the measure.")] = None,
    trusted: Annotated[str | None, Option(metavar="MODEL", help="Also try handing answers to this model.")] = None,
    max_calls: Annotated[int | None, Option(metavar="K", help="The most calls, for all trials together.")] = None,
    max_replays: Annotated[
        int | None, Option(metavar="K", help="The most replays of a trial.  [default: 300, or 1,200 if simulated]")
    ] = None,
    replicates: Annotated[
        int | None, Option(metavar="K", help="The fewest pairs that confirm a cause.  [default: 8, or 32 if simulated]")
    ] = None,
    game: GameFile = None,
    defence: DefenceFile = None,
    model: Allowed = None,
    *,
    program: ProgramLine,
    calling: Calling,
    workers: Workers = None,
    no_report: Annotated[bool, Option("--no-report", help="Do not write the report and its replay.")] = False,
    format: Format = "table",
) -> None:
    """Find the messages or the agent that caused a trial's outcome."""
    chosen = format_of(format)
    options: dict[str, Any] = {
        **calling.keywords(),
        **program.keywords(),
        "where": where,
        "measure": measure,
        "direction": direction,
        "trusted": trusted,
        "max_calls": max_calls,
        "max_replays": max_replays,
        "replicates": replicates,
        "game": game,
        "defence": defence,
        "model": model,
        "workers": workers,
    }
    if calling.dry_run:
        print_table(swarmlens.estimate_explanation(folder, trial, **options).text, chosen)
        return
    try:
        explanation = calling.confirmed(partial(swarmlens.explain, folder, trial, **options))
    except Stopped as stop:
        if stop.results:
            print_table(stop.results.text, chosen)
        raise
    print_table(explanation.text, chosen)
    if not no_report:
        page = swarmlens.write_report(folder, game=game)
        link = f"{page}#explanations" if where else page.with_name(explanation.accounts[0].link)
        typer.echo(f"{'Report' if where else 'Replay'}: {link}", err=True)
