"""The commands of twins."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import Folder, Format, app, format_of, print_table
from swarmlens.errors import CheckFailed, InputError

twin = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(twin, name="twin", help="Fit a simulated twin to a model, check it, and correct estimates with it.")

File = Annotated[Path, Argument(metavar="FILE", help="A twin, from `swarmlens twin fit`.")]


@twin.command()
@calls_models
def fit(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the twin.")],
    study: Annotated[
        str | None, Argument(metavar="[STUDY]", help="The game or study whose settings apply.  [default: flag]")
    ] = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="The model to fit.")] = None,
    calls: Annotated[int, Option(metavar="K", help="The most calls for probes, counting retries.")] = 0,
    recorded: Annotated[
        list[Path] | None, Option("--from", metavar="DIR", help="Also learn from a study folder, at no cost.")
    ] = None,
    journal: Annotated[Path | None, Option(metavar="DIR", help="For the probes.  [default: FILE-probes]")] = None,
    *,
    calling: Calling,
    no_figure: Annotated[bool, Option("--no-figure", help="Do not draw FILE-profile.png.")] = False,
    format: Format = "table",
) -> None:
    """Fit a twin to a model's single answers, or continue such a fit."""
    chosen = format_of(format)
    options: dict[str, Any] = calling.keywords()
    options |= {"model": model, "calls": calls, "recorded": recorded, "journal": journal, "out": out}
    if calling.dry_run:
        print_table(swarmlens.estimate_twin(study, **options).text, chosen)
        return
    profile = calling.confirmed(partial(swarmlens.fit_twin, study, **options))
    print_table(profile.text, chosen)
    typer.echo(f"Twin: {out}", err=True)
    if not no_figure:
        _draw(profile, out.expanduser().with_name(f"{out.stem}-profile.png"))


@twin.command()
def show(
    file: File,
    figure: Annotated[Path | None, Option(metavar="PNG", help="Also draw the profile.")] = None,
    format: Format = "table",
) -> None:
    """Print a twin's settings, weights and held-out log loss."""
    if figure and figure.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("--figure takes a file that ends in .png, .svg or .pdf")
    profile = swarmlens.load_twin(file)
    print_table(profile.text, format_of(format))
    if figure:
        _draw(profile, figure)


@twin.command()
@calls_models
def check(
    file: File,
    study: Annotated[
        str | None,
        Argument(metavar="[STUDY|DIR]", help="What to play, or a folder of games.  [default: the fit's settings]"),
    ] = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="[default: the twin's own]")] = None,
    seeds: Annotated[str | None, Option("--seeds", metavar="0-9", help="[default: ten, or a folder's]")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="For the live games.  [default: FILE-check]")] = None,
    *,
    calling: Calling,
    format: Format = "table",
) -> None:
    """Compare a twin with a few live games. A bad twin exits with status 1."""
    chosen = format_of(format)
    options: dict[str, Any] = calling.keywords() | {"model": model, "seeds": seeds, "out": out}
    if calling.dry_run:
        print_table(swarmlens.estimate_check(file, study, **options).text, chosen)
        return
    checked = calling.confirmed(partial(swarmlens.check_twin, file, study, **options))
    _print(checked, chosen)
    if checked.verdict == "bad":
        raise CheckFailed(f"{file} is a bad twin")


@twin.command()
def correct(
    file: File,
    folder: Folder,
    games: Annotated[int, Option(metavar="K", help="Fresh seeds for the twin, in each condition.")] = 4_000,
    draws: Annotated[int, Option(metavar="K", help="The twin's games on each live seed.")] = 50,
    format: Format = "table",
) -> None:
    """Narrow a folder's intervals with a twin. They hold however wrong it is."""
    chosen = format_of(format)
    _print(swarmlens.correct(file, folder, games=games, draws=draws), chosen)


def _print(found: "swarmlens.TwinCheck | swarmlens.Corrections", format: Any) -> None:
    print_table(found.text, format)
    for note in found.left_out if format != "table" else ():
        typer.echo(note, err=True)


def _draw(profile: "swarmlens.TwinProfile", path: Path) -> None:
    from swarmlens.plotting import save

    save(profile.plot().figure, path)
    typer.echo(f"Figure: {path}", err=True)
