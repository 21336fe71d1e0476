"""The commands that replay a recorded trial with something changed."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import swarmlens
from swarmlens.cli.calling import Calling, calls_models
from swarmlens.cli.options import DefenceFile, Folder, Format, GameFile, TrialId, app, format_of, print_table
from swarmlens.cli.programs import ProgramLine

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

Replicates = Annotated[
    int | None,
    Option(metavar="K", help="Redraws of the causal cone in both arms.  [default: 10, or up to 200 if simulated]"),
]
Allowed = Annotated[
    list[str] | None, Option("--model", metavar="MODEL", help="Allow the trial's command: or hf: model to start.")
]
Workers = Annotated[
    int | None, Option(metavar="K", help="Processes for simulated replicates.  [default: every core, if that pays]")
]
NoFigure = Annotated[bool, Option("--no-figure", help="Do not draw into DIR/figures, or update the report.")]


@app.command()
@calls_models
def patch(
    folder: Folder,
    trial: TrialId,
    edit: Annotated[
        list[str] | None, Option(metavar='"VERB FIELD=VALUE"', help="Repeat it for more. With none, they are listed.")
    ] = None,
    replicates: Replicates = None,
    game: GameFile = None,
    defence: DefenceFile = None,
    model: Allowed = None,
    *,
    program: ProgramLine,
    calling: Calling,
    workers: Workers = None,
    no_figure: NoFigure = False,
    format: Format = "table",
) -> None:
    """Replay a trial with an edit, and measure the edit's effect."""
    chosen = format_of(format)
    if not edit:
        for usage, meaning in swarmlens.list_edits(folder).items():
            typer.echo(f"{usage}\n    {meaning}")
        return
    options: dict[str, Any] = (
        calling.keywords()
        | program.keywords()
        | {
            "replicates": replicates,
            "model": model,
            "workers": workers,
            "game": game,
            "defence": defence,
        }
    )
    if calling.dry_run:
        print_table(swarmlens.estimate_patch(folder, trial, *edit, **options).text, chosen)
        return
    patched = calling.confirmed(partial(swarmlens.patch, folder, trial, *edit, **options))
    print_table(patched.text, chosen)
    if not no_figure:
        _save(patched.plot(), folder)
        if (folder / "report").is_dir():
            replay = swarmlens.write_report(folder, trials=patched.trial).with_name("replay.html")
            typer.echo(f"Replay: {replay}#trial={patched.trial}", err=True)


@app.command()
@calls_models
def attribute(
    folder: Folder,
    trial: TrialId,
    twin: Annotated[Path | None, Option(metavar="FILE", help="Also simulate each patch with this twin.")] = None,
    verify: Annotated[bool, Option("--verify", help="Also patch each agent in turn.")] = False,
    replicates: Replicates = None,
    source: Annotated[
        int | None, Option("--from", metavar="AGENT", help="Draw the paths from this agent.  [default: the top score]")
    ] = None,
    model: Allowed = None,
    *,
    calling: Calling,
    workers: Workers = None,
    no_figure: NoFigure = False,
    format: Format = "table",
) -> None:
    """Score each agent of a Flag Game by how much its evidence matters."""
    chosen = format_of(format)
    options: dict[str, Any] = calling.keywords() | {"replicates": replicates, "model": model, "workers": workers}
    if calling.dry_run:
        print_table(swarmlens.estimate_attribution(folder, trial, verify=verify, **options).text, chosen)
        return
    found = calling.confirmed(partial(swarmlens.attribute, folder, trial, verify=verify, twin=twin, **options))
    print_table(found.text, chosen)
    if not no_figure:
        _save(found.plot(source), folder)


def _save(plot: "Plot | None", folder: Path) -> None:
    from swarmlens.report.figures import save_plot

    if plot:
        (folder / "figures").mkdir(exist_ok=True)
        typer.echo(f"Figure: {save_plot(plot, folder / 'figures')}, and beside it as SVG, PDF and data", err=True)
