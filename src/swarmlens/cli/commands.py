"""The commands that run a study and read its folder. Results go to standard output, and all else to standard error."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import (
    DefenceFile,
    Engine,
    Folder,
    Format,
    GameFile,
    Models,
    NoReport,
    Out,
    Scheduler,
    Set,
    Sort,
    Study,
    TrialId,
    Where,
    Workers,
    app,
    format_of,
    print_table,
    settings_of,
)
from swarmlens.cli.programs import ProgramLine
from swarmlens.errors import InputError, Stopped
from swarmlens.text import quote

_SUFFIXES = {"markdown": ".md", "latex": ".tex"}


@app.command()
@calls_models
def run(
    study: Study,
    model: Models = None,
    seeds: Annotated[str | None, Option("--seeds", metavar="0-39", help="Seeds, as ranges or a list.")] = None,
    out: Out = None,
    *,
    calling: Calling,
    pilot: Annotated[int | None, Option(metavar="K", help="Play K seeds, and estimate the rest from them.")] = None,
    until_resolved: Annotated[
        bool, Option("--until-resolved", help="Stop once the comparison's always-valid interval excludes 0.")
    ] = False,
    until_width: Annotated[float | None, Option(metavar="W", help="Stop once that interval is this narrow.")] = None,
    by: Annotated[str | None, Option(metavar="SETTING", help="The comparison's setting.")] = None,
    baseline: Annotated[str | None, Option(metavar="VALUE", help="The comparison's baseline.")] = None,
    measure: Annotated[str | None, Option(metavar="NAME", help="The comparison's measure.")] = None,
    look_every: Annotated[
        int | None, Option(metavar="K", help="Seeds between looks at it.  [default: a tenth of those played]")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    engine: Engine = "auto",
    no_report: NoReport = False,
    where: Where = None,
    sort: Sort = None,
    format: Format = "table",
) -> None:
    """Run a study, or continue or extend the one in its folder."""
    chosen = format_of(format)
    what: dict[str, Any] = calling.pricing() | {"model": model, "seeds": seeds, "out": out}
    how: dict[str, Any] = calling.config() | {"pilot": pilot, "engine": engine, "report": not no_report}
    how |= {"workers": workers, "scheduler": scheduler}
    how |= {"until_resolved": until_resolved, "until_width": until_width, "look_every": look_every}
    how |= {"by": by, "baseline": baseline, "measure": measure, "where": where, "sort": sort}
    if calling.dry_run and (where or sort):
        raise InputError("--where and --sort choose among results, and a dry run has none; leave them out")
    try:
        if not calling.dry_run:
            played = calling.confirmed(partial(swarmlens.run, study, **what, **how))
            if not pilot or chosen == "table":
                _print_played(played, chosen)
            if not pilot:
                typer.echo(played.ending(), err=True)
            elif chosen == "table":
                typer.echo()
        if calling.dry_run or pilot:
            print_table(swarmlens.estimate(study, **what).text, chosen, example=calling.dry_run)
    except Stopped as stop:
        if stop.results:
            print_table(stop.results.text, chosen)
        raise


def _print_played(played: "swarmlens.Results", format: str) -> None:
    """Print a run's summary. Some mistakes in --where and --sort show only once there are results."""
    try:
        print_table(played.text, format)
    except InputError as error:
        raise InputError(f"{error}. Every trial is saved; `swarmlens results` prints {quote(played.folder)}") from None


@app.command()
def studies(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the games and built-in studies, or print one as TOML to edit."""
    if name is None:
        described = swarmlens.list_studies()
        width = max(map(len, described))
        for study, description in described.items():
            typer.echo(f"{study:<{width}}  {description}")
    else:
        typer.echo(swarmlens.study_text(name), nl=False)


@app.command()
def conform(
    game: Annotated[str, Argument(metavar="GAME", help="Anything that `run` takes.")],
    set_: Set = None,
    seeds: Annotated[str, Option("--seeds", metavar="0-2")] = "0-2",
) -> None:
    """Check a game for repeatable seeds, exact replay and leaks."""
    typer.echo(swarmlens.conform(game, settings=settings_of(set_), seeds=seeds))


@app.command()
def prompts(game: Annotated[str, Argument(metavar="GAME")], out: Annotated[Path, Option(metavar="DIR")]) -> None:
    """Write a game's prompt templates, to edit."""
    for path in swarmlens.write_prompts(game, out):
        typer.echo(path)


@app.command()
def results(
    folder: Folder,
    trials: Annotated[bool, Option("--trials", help="One row for each trial.")] = False,
    table: Annotated[
        str, Option(metavar="NAME", help="messages, spending, costs, claims, or one of the game's own.")
    ] = "summary",
    where: Where = None,
    sort: Sort = None,
    game: GameFile = None,
    format: Format = "table",
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write it to a .parquet, .csv, .json, .md or .tex file.")
    ] = None,
) -> None:
    """Print a folder's results."""
    if trials and table not in ("summary", "trials"):
        raise InputError("give --trials or --table, not both")
    if out and format != "table" and _SUFFIXES.get(format, f".{format}") != out.suffix.lower():
        raise InputError("the name of the file after --out gives its format; leave out --format")
    loaded, name = swarmlens.load(folder, game=game), "trials" if trials else table
    if out:
        typer.echo(loaded.save(out, name, where=where, sort=sort))
    elif (chosen := format_of(format)) == "parquet":
        loaded.table(name, where=where, sort=sort).write_parquet(sys.stdout.buffer)
    else:
        loaded.write(sys.stdout, name, chosen, where=where, sort=sort)


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...")],
    by: Annotated[str, Option(metavar="SETTING")],
    baseline: Annotated[str, Option(metavar="VALUE")],
    format: Format = "table",
) -> None:
    """Print differences from a baseline, paired by seed."""
    print_table(partial(swarmlens.compare_text, *folders), format_of(format), by=by, baseline=baseline)


@app.command()
def show(
    folder: Folder,
    trial: TrialId,
    call: Annotated[int | None, Option(metavar="N", help="Entry #N alone, with its exact prompt and reply.")] = None,
    prompts: Annotated[bool, Option("--prompts", help="Every entry's exact prompt and reply.")] = False,
    images: Annotated[Path | None, Option(metavar="DIR", help="Save the pictures that were sent.")] = None,
) -> None:
    """Print one trial's transcript."""
    typer.echo(swarmlens.show(folder, trial, call=call, prompts=prompts, images=images), nl=False)


@app.command()
@calls_models
def replay(folder: Folder, game: GameFile = None, defence: DefenceFile = None, *, program: ProgramLine) -> None:
    """Check that the journal alone reproduces every stored trial."""
    replayed = swarmlens.replay(folder, game=game, defence=defence, **program.keywords())
    typer.echo(f"{replayed:,} trials replayed with no call; all match what is stored.")


@app.command()
def report(
    folder: Folder,
    trial: Annotated[list[str] | None, Option(metavar="ID", help="Add this trial's replay, with every prompt.")] = None,
    all_replays: Annotated[bool, Option("--all-replays", help="Replay every trial of a large study.")] = False,
    game: GameFile = None,
) -> None:
    """Write DIR/report/index.html."""
    typer.echo(swarmlens.write_report(folder, trials=trial or (), all_replays=all_replays, game=game))
