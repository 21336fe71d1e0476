"""The commands and their options. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import swarmlens
from swarmlens.errors import InputError, Stopped, Unconfirmed
from swarmlens.text import pick, quote

app = typer.Typer(
    help=swarmlens.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's own tracebacks can print local variables, and so keys.
    pretty_exceptions_enable=False,
)

Folder = Annotated[Path, Argument(metavar="DIR", help="A study folder.")]
Format = Annotated[str, Option("--format", metavar="table|csv|json", help="CSV and JSON hold every column.")]


@app.command()
def run(
    study: Annotated[str, Argument(metavar="STUDY", help="A game, a built-in study or a TOML file.")],
    model: Annotated[
        list[str] | None, Option(metavar="[ROLE=]MODEL", help="sim:NAME or ROUTE:NAME. Repeat it to sweep.")
    ] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="The models' endpoint.")] = None,
    set_: Annotated[
        list[str] | None, Option("--set", metavar="KEY=V[,V...]", help="Change a setting. Several values sweep it.")
    ] = None,
    seeds: Annotated[str | None, Option("--seeds", metavar="0-39", help="Seeds, as ranges or a list.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study folder.  [default: runs/STUDY]")] = None,
    concurrency: Annotated[int, Option(metavar="K", help="The most calls in flight at once.")] = 32,
    max_cost: Annotated[float | None, Option(metavar="USD", help="A cap on the folder's whole spending.")] = None,
    price: Annotated[str | None, Option(metavar="IN,OUT", help="Dollars per million tokens.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Send nothing; estimate the calls and dollars.")] = False,
    pilot: Annotated[int | None, Option(metavar="K", help="Play K seeds, and estimate the rest from them.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use the half-price batch services.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Start a paid study with no cap and no question.")] = False,
    keep_going: Annotated[bool, Option("--keep-going", help="Go on although most replies fail.")] = False,
    moved: Annotated[bool, Option("--moved", help="A model at a new endpoint is the same model.")] = False,
    resubmit: Annotated[bool, Option("--resubmit", help="Pay again for batches that cannot be found.")] = False,
    engine: Annotated[str, Option(metavar="auto|live", help="live never compiles simulated agents.")] = "auto",
    no_report: Annotated[bool, Option("--no-report", help="Do not write the HTML report.")] = False,
    format: Format = "table",
) -> None:
    """Run a study, or continue or extend the one in its folder."""
    chosen = _format(format)
    what: dict[str, Any] = {"model": model, "base_url": base_url, "settings": _settings(set_ or []), "seeds": seeds}
    what |= {"out": out, "price": price, "max_cost": max_cost, "batch": batch}
    how: dict[str, Any] = {"pilot": pilot, "concurrency": concurrency, "engine": engine, "report": not no_report}
    how |= {"moved": moved, "keep_going": keep_going, "resubmit": resubmit}
    try:
        if not dry_run:
            played = _confirmed(partial(swarmlens.run, study, **what, **how), yes)
            if not pilot or chosen == "table":
                typer.echo(played.text(format=chosen), nl=bool(pilot))
        if dry_run or pilot:
            typer.echo(swarmlens.estimate(study, **what).text(chosen, example=dry_run), nl=False)
    except Stopped as stop:
        if stop.results:
            typer.echo(stop.results.text(format=chosen), nl=False)
        raise
    except KeyboardInterrupt:
        raise Stopped("interrupted") from None


def _confirmed(start: Callable[..., "swarmlens.Results"], yes: bool) -> "swarmlens.Results":
    try:
        return start(yes=yes)
    except Unconfirmed:
        if not (sys.stdin and sys.stdin.isatty()):
            raise
    if not typer.confirm("Start it, with no cap on spending?", err=True):
        raise InputError("not confirmed, so nothing was sent")
    return start(yes=True)


@app.command()
def studies(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the games and built-in studies, or print one as TOML to edit."""
    if name is None:
        for study, description in swarmlens.list_studies().items():
            typer.echo(f"{study:<17}{description}")
    else:
        typer.echo(swarmlens.study_text(name), nl=False)


@app.command()
def prompts(game: Annotated[str, Argument(metavar="GAME")], out: Annotated[Path, Option(metavar="DIR")]) -> None:
    """Write a game's prompt templates, to edit."""
    for path in swarmlens.write_prompts(game, out):
        typer.echo(path)


@app.command()
def results(
    folder: Folder,
    trials: Annotated[bool, Option("--trials", help="One row for each trial.")] = False,
    table: Annotated[str, Option(metavar="NAME", help="spending, trajectory or thresholds.")] = "summary",
    format: Format = "table",
) -> None:
    """Print a folder's results."""
    if trials and table not in ("summary", "trials"):
        raise InputError("give --trials or --table, not both")
    typer.echo(swarmlens.load(folder).text("trials" if trials else table, _format(format)), nl=False)


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...")],
    by: Annotated[str, Option(metavar="SETTING")],
    baseline: Annotated[str, Option(metavar="VALUE")],
    format: Format = "table",
) -> None:
    """Print differences from a baseline, paired by seed."""
    typer.echo(swarmlens.compare_text(*folders, by=by, baseline=baseline, format=_format(format)), nl=False)


@app.command()
def show(
    folder: Folder,
    trial: Annotated[str, Option(metavar="ID", help="From `swarmlens results DIR --trials`.")],
    call: Annotated[int | None, Option(metavar="N", help="Entry #N alone, with its exact prompt and reply.")] = None,
    prompts: Annotated[bool, Option("--prompts", help="Every entry's exact prompt and reply.")] = False,
    images: Annotated[Path | None, Option(metavar="DIR", help="Save the pictures that were sent.")] = None,
) -> None:
    """Print one trial's transcript."""
    typer.echo(swarmlens.show(folder, trial, call=call, prompts=prompts, images=images), nl=False)


@app.command()
def replay(folder: Folder) -> None:
    """Check that the journal alone reproduces every stored trial."""
    typer.echo(f"{swarmlens.replay(folder):,} trials replayed with no call; all match what is stored.")


@app.command()
def report(folder: Folder) -> None:
    """Write DIR/report/index.html."""
    typer.echo(swarmlens.write_report(folder))


def _format(name: str) -> Any:
    return pick("format", name, ("table", "csv", "json"))


def _settings(assignments: list[str]) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for assignment in assignments:
        key, equals, values = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set agents=4,8, not {quote(assignment)}")
        # The commas inside a JSON value do not sweep it.
        is_json = "extra" in key.split(".") and values.startswith(("{", "[", '"'))
        listed = [value.strip() for value in values.split(",") if value.strip()]
        settings.setdefault(key, []).extend([values] if is_json or not listed else listed)
    return settings
