"""The commands that export and check an archive, and import one or a log."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import typer
from typer import Argument, Option

import swarmlens
from swarmlens.cli.options import Folder, Moved, app
from swarmlens.errors import CheckFailed, InputError
from swarmlens.text import dollars, printable, quote

Archive = Annotated[Path, Argument(metavar="FILE.zip", help="From `swarmlens export`.")]


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, Option(metavar="FILE.zip|DIR", help="The archive, or a folder for Inspect's logs.")],
    format: Annotated[str, Option("--format", metavar="zip|inspect")] = "zip",
    no_messages: Annotated[bool, Option("--no-messages", help="Leave out messages.csv.")] = False,
    verbatim: Annotated[bool, Option("--verbatim", help="Keep commands, paths and endpoints. Not to publish.")] = False,
) -> None:
    """Write a study as one zip file, to share or publish, or as logs for Inspect."""
    chosen: Any = format
    typer.echo(swarmlens.export(folder, out, format=chosen, messages=not no_messages, verbatim=verbatim))


@app.command("import")
def import_files(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Archives (.zip), or logs: tables of messages, Inspect logs or OTLP JSON."),
    ],
    into: Annotated[Path, Option(metavar="DIR", help="A study folder, which may be new.")],
    column: Annotated[
        list[str] | None,
        Option(metavar="OURS=THEIRS", help="A log's own name for text, agent, trial, time, to or prompt."),
    ] = None,
    moved: Moved = False,
    calls_only: Annotated[bool, Option("--calls-only", help="Take no trials, only calls for another game.")] = False,
) -> None:
    """Bring exported studies, or the logs of a swarm that ran elsewhere, into a folder."""
    are_archives = {file.suffix.lower() == ".zip" or _is_archive(file) for file in files}
    if len(are_archives) > 1:
        raise InputError("import archives and logs separately")
    if are_archives == {False}:
        if moved or calls_only:
            raise InputError("--moved and --calls-only go with an archive, not with a log")
        _import_logs(files, into, column or [])
        return
    if column:
        raise InputError("--column goes with a log, not with an archive; unzip a log first")
    for archive in files:
        _import_archive(archive, into, moved, calls_only)


def _is_archive(file: Path) -> bool:
    """Recognise an archive that has been renamed. An Inspect log and a workbook are zip files too."""
    if not is_zipfile(file):
        return False
    with suppress(BadZipFile), ZipFile(file) as opened:
        return any(name.endswith("swarmlens.db") for name in opened.namelist())
    return True


def _import_logs(files: list[Path], into: Path, assignments: list[str]) -> None:
    columns = {}
    for assignment in assignments:
        ours, equals, theirs = assignment.partition("=")
        if not equals or ours in columns:
            raise InputError(f"--column takes OURS=THEIRS once for each, as in text=content, not {quote(assignment)}")
        columns[ours] = theirs
    for log in swarmlens.import_logs(files, into, columns=columns):
        typer.echo(log)
    typer.echo(f"To read them: swarmlens report {shlex.quote(str(into))}", err=True)


def _import_archive(archive: Path, into: Path, moved: bool, calls_only: bool) -> None:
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
