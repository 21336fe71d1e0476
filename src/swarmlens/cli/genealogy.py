"""The command that draws a trial of the false-claims game."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import swarmlens
from swarmlens.cli.options import Folder, TrialId, app


@app.command()
def genealogy(
    folder: Folder,
    trial: TrialId,
    out: Annotated[Path, Option(metavar="FILE", help="A PNG, SVG or PDF file.")] = Path("genealogy.png"),
) -> None:
    """Draw how a trial's false claims spread."""
    swarmlens.genealogy(folder, trial, out=out)
    typer.echo(out)
