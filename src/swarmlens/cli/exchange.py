"""The commands that export, import and check an archive."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import swarmlens
from swarmlens.cli.options import Folder, Moved, app
from swarmlens.errors import CheckFailed
from swarmlens.text import dollars, printable

Archive = Annotated[Path, Argument(metavar="FILE.zip", help="From `swarmlens export`.")]


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, Option(metavar="FILE.zip")],
    no_messages: Annotated[bool, Option("--no-messages", help="Leave out messages.csv.")] = False,
    verbatim: Annotated[bool, Option("--verbatim", help="Keep commands, paths and endpoints. Not to publish.")] = False,
) -> None:
    """Write a study as one zip file, to share or publish."""
    typer.echo(swarmlens.export(folder, out, messages=not no_messages, verbatim=verbatim))


@app.command("import")
def import_archive(
    archive: Archive,
    into: Annotated[Path, Option(metavar="DIR", help="A study folder, which may be new.")],
    moved: Moved = False,
    calls_only: Annotated[bool, Option("--calls-only", help="Take no trials, only calls for another game.")] = False,
) -> None:
    """Merge an exported study into a folder."""
    gained = swarmlens.import_archive(archive, into, moved=moved, calls_only=calls_only)
    played = f"{gained.trials:,} trials, {gained.calls:,} calls, {gained.patches:,} patches"
    typer.echo(f"Added {played} and {gained.labels:,} labels to {into}.")
    if gained.dollars:
        typer.echo(f"They cost {dollars(gained.dollars)}, which counts towards --max-cost in this folder.")
    if gained.owed:
        typer.echo(
            f"WARNING: the sender's batches still owed {gained.owed:,} replies. A run here would pay for them again; "
            "ask for a new export once they are collected.",
            err=True,
        )


@app.command()
def check(archive: Archive) -> None:
    """Recompute an archive's numbers. Exits with 1 on any mismatch."""
    try:
        typer.echo(swarmlens.check(archive))
    except CheckFailed as failure:
        typer.echo(printable(str(failure)))
        raise CheckFailed("the archive does not pass the check") from None
