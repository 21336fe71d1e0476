"""The command that records an unchanged program."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import Format, app, format_of, print_table
from swarmlens.cli.programs import ProgramLine
from swarmlens.errors import InputError, Stopped


@app.command()
@calls_models
def record(
    *,
    model: Annotated[
        list[str] | None, Option(metavar="[judge=]MODEL", help="Replace each request's model. Repeat it to sweep.")
    ] = None,
    seeds: Annotated[str | None, Option("--seeds", metavar="0-39", help="Seeds, as ranges or a list.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study folder.  [default: runs/SCRIPT]")] = None,
    judge: Annotated[str | None, Option(metavar="QUESTION", help="A model's yes or no to this gives `passed`.")] = None,
    stakes: Annotated[
        str | None,
        Option(metavar="PART=NAME,...", help="Judge defences by performance=MEASURE,harm=MEASURE,attack=SETTING."),
    ] = None,
    program: ProgramLine,
    calling: Calling,
    pilot: Annotated[int | None, Option(metavar="K", help="Run only the first K seeds.")] = None,
    no_report: Annotated[bool, Option("--no-report", help="Do not write the HTML report.")] = False,
    format: Format = "table",
) -> None:
    """Run an unchanged program once for each seed, and record its calls."""
    chosen = format_of(format)
    if calling.dry_run:
        raise InputError("a program is never run on made-up replies; to learn what it costs, give --pilot 1")
    options: dict[str, Any] = calling.keywords() | program.keywords() | {"model": model, "seeds": seeds, "out": out}
    options |= {"judge": judge, "stakes": stakes, "pilot": pilot, "report": not no_report}
    try:
        results = calling.confirmed(partial(swarmlens.record, options.pop("command", ()), **options))
    except Stopped as stop:
        if stop.results:
            print_table(stop.results.text, chosen)
        raise
    print_table(results.text, chosen)
    typer.echo(results.ending(), err=True)
