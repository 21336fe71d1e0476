"""The command that follows a claim through a trial."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import Folder, Format, TrialId, app, format_of, print_table
from swarmlens.errors import InputError


@app.command()
@calls_models
def genealogy(
    folder: Folder,
    trial: TrialId,
    claim: Annotated[
        str | None, Option(metavar="TEXT", help="The claim to follow. Without it, draw the plants of false-claims.")
    ] = None,
    model: Annotated[str | None, Option(metavar="ROUTE:NAME", help="Have this model grade each message.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="A PNG, SVG or PDF file for the figure.")] = None,
    report: Annotated[
        bool, Option("--report", help="Write the report, and print the address of a replay that shows the spread.")
    ] = False,
    *,
    calling: Calling,
    format: Format = "table",
) -> None:
    """Show how a claim spread: who said it first, who was shown it, and who repeated it."""
    chosen = format_of(format)
    if model is None and calling != Calling():
        raise InputError("the options for calling a model go with --model")
    if claim is None:
        if model or report or chosen != "table":
            raise InputError("--model, --report and --format go with --claim TEXT")
        swarmlens.genealogy(folder, trial, out=(out := out or Path("genealogy.png")))
        typer.echo(out)
    elif model and calling.dry_run:
        estimate = swarmlens.estimate_claim(folder, trial, claim, model=model, **calling.pricing())
        print_table(estimate.text, chosen, example=True)
    else:
        start = partial(swarmlens.trace_claim, folder, trial, claim, model=model, out=out, report=report)
        found = calling.confirmed(partial(start, **calling.keywords()))
        print_table(found.text, chosen)
        if found.replay:
            typer.echo(f"Replay: {found.replay}", err=True)
