"""The command that labels language."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import Folder, Format, GameFile, app, format_of, print_table
from swarmlens.errors import InputError

_NEEDS = {
    **dict.fromkeys(("seeds", "pilot", "base_url", "set_", "max_cost", "price", "dry_run", "batch"), ("model",)),
    **dict.fromkeys(("sample", "sample_seed"), ("sheet",)),
    "channel": ("model", "sheet"),
    "rater": ("read",),
    "questions": ("model", "sheet", "read"),
}


@app.command()
@calls_models
def label(
    context: typer.Context,
    folder: Folder,
    questions: Annotated[
        str | None, Option(metavar="FILE.toml", help="Your own questions, or the id of some that the folder keeps.")
    ] = None,
    model: Annotated[list[str] | None, Option(metavar="ROUTE:NAME", help="Have this model grade.")] = None,
    sheet: Annotated[Path | None, Option(metavar="FILE.csv", help="Write a blind sheet to fill in.")] = None,
    read: Annotated[Path | None, Option(metavar="FILE.csv", help="Read a filled sheet. Its labels win.")] = None,
    forget: Annotated[str | None, Option(metavar="RATER", help="Remove one rater's labels.")] = None,
    channel: Annotated[list[str] | None, Option(metavar="NAME", help="Only this kind of text.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="A stratified sample of N items.")] = None,
    sample_seed: Annotated[int, Option(metavar="K", help="Another sample, in another order.")] = 0,
    rater: Annotated[str | None, Option(metavar="NAME", help="Who filled the sheet.  [default: FILE.csv]")] = None,
    seeds: Annotated[str | None, Option("--seeds", metavar="0-4", help="Grade only these seeds.")] = None,
    *,
    calling: Calling,
    pilot: Annotated[int | None, Option(metavar="K", help="Grade K seeds, and estimate the rest from them.")] = None,
    no_report: Annotated[bool, Option("--no-report", help="Leave the HTML report as it is.")] = False,
    game: GameFile = None,
    format: Format = "table",
) -> None:
    """Label a study's language, with a model or on a sheet, and print the rates and the raters' agreement."""
    chosen, report = format_of(format), not no_report
    _check({name for name, value in context.params.items() if value})
    asked: dict[str, Any] = {"questions": questions, "game": game}
    if sheet:
        count = swarmlens.write_sheet(folder, sheet, sample=sample, sample_seed=sample_seed, channels=channel, **asked)
        typer.echo(f"{count:,} items are in {sheet}. Fill in the empty cells, and give the file to --read.")
        return
    if model:
        what: dict[str, Any] = calling.pricing() | asked | {"channels": channel, "seeds": seeds}
        how: dict[str, Any] = calling.config() | {"pilot": pilot, "report": report}
        if not calling.dry_run:
            calling.confirmed(partial(swarmlens.label, folder, model, **what, **how))
        if calling.dry_run or pilot:
            print_table(swarmlens.estimate_labels(folder, model, **what).text, chosen, example=calling.dry_run)
            return
    elif read:
        count = swarmlens.read_sheet(folder, read, rater=rater, report=report, **asked)
        typer.echo(f"{count:,} labels read.", err=True)
    elif forget:
        typer.echo(f"{swarmlens.forget_labels(folder, forget, report=report, game=game):,} labels removed.", err=True)
    print_table(partial(swarmlens.label_text, folder), chosen, questions=questions)


def _check(given: set[str]) -> None:
    if len(given & {"model", "sheet", "read", "forget"}) > 1:
        raise InputError("give one of --model, --sheet, --read and --forget")
    for name, actions in _NEEDS.items():
        if name in given and given.isdisjoint(actions):
            raise InputError(f"--{name.strip('_').replace('_', '-')} goes with --{' or --'.join(actions)}")
