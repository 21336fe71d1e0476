"""The options that commands share."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import swarmlens
from swarmlens.errors import InputError
from swarmlens.text import pick, quote

app = typer.Typer(
    help=swarmlens.__doc__,
    no_args_is_help=True,
    rich_markup_mode=None,
    # Typer's own tracebacks can print local variables, and so keys.
    pretty_exceptions_enable=False,
)

_QUOTED = r"""(?:'[^']*'|"(?:\\.|[^"\\])*")"""
# A quote opens only at the start of a value or after =, so the apostrophe in d'Ivoire opens none.
_SWEPT_VALUE = re.compile(rf"\s*{_QUOTED}\s*(?=,|$)|(?:={_QUOTED}+|[^,])+")

Folder = Annotated[Path, Argument(metavar="DIR", help="A study folder.")]
FORMATS = ("table", "csv", "json", "parquet", "markdown", "latex")
Format = Annotated[
    str,
    Option(
        "--format",
        metavar="NAME",
        help="table, markdown or latex; or, for every column, csv, json or parquet.",
        autocompletion=lambda: FORMATS,
    ),
]
Where = Annotated[
    list[str] | None, Option(metavar='"COLUMN<VALUE"', help="Show the rows that pass: < <= > >= = or !=. Repeat it.")
]
Sort = Annotated[list[str] | None, Option(metavar="[-]COLUMN", help="Order the rows. A minus puts the highest first.")]
TrialId = Annotated[str, Option("--trial", metavar="ID", help="From `swarmlens results DIR --trials`.")]
DefenceFile = Annotated[Path | None, Option("--defence", metavar="FILE.py", help="The code of a defence of your own.")]
GameFile = Annotated[Path | None, Option("--game", metavar="FILE.py", help="The code of a game of your own.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=V[,V...]", help="Change a setting. Several values sweep it.")
]
Study = Annotated[
    str,
    Argument(
        metavar="STUDY",
        help="A game, a built-in study, a TOML file or a .py file.",
        autocompletion=lambda: list(swarmlens.list_studies()),
    ),
]
Models = Annotated[list[str] | None, Option(metavar="[ROLE=]MODEL", help="sim:NAME or ROUTE:NAME. Repeat it to sweep.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The study folder.  [default: runs/STUDY]")]
Workers = Annotated[
    int | None, Option(metavar="K", help="Processes for simulated trials.  [default: all cores, if that pays]")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask cluster, for simulated trials and hf: calls.")]
Engine = Annotated[str, Option(metavar="auto|live", help="live never compiles simulated agents.")]
NoReport = Annotated[bool, Option("--no-report", help="Do not write the HTML report.")]
Moved = Annotated[bool, Option("--moved", help="A model at a new endpoint is the same model.")]


def format_of(name: str) -> Any:
    """Read --format. Commands do so first, so that a wrong one costs no call."""
    chosen = pick("format", name, FORMATS)
    if chosen == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text, so it needs a file: add > FILE.parquet to the command")
    return chosen


def print_table(text: Callable[..., str], format: str, **options: Any) -> None:
    """Print a result, given the function that spells it in a `format`."""
    if format != "parquet":
        typer.echo(text(format=format, **options), nl=False)
        return
    from swarmlens.report.formats import to_frame

    to_frame(json.loads(text(format="json", **options))).write_parquet(sys.stdout.buffer)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"swarmlens {version('swarmlens')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def settings_of(assignments: list[str] | None) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for assignment in assignments or ():
        key, equals, values = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set agents=4,8, not {quote(assignment)}")
        # The commas inside a JSON value do not sweep it.
        is_json = "extra" in key.split(".") and values.startswith(("{", "[", '"'))
        listed = [_unquoted(value.strip()) for value in _SWEPT_VALUE.findall(values) if value.strip()]
        settings.setdefault(key, []).extend([values] if is_json or not listed else listed)
    return settings


def _unquoted(value: str) -> str:
    """Take off quotes that only keep a comma from sweeping. Those inside a patch are its own to read."""
    return value[1:-1] if "," in value and re.fullmatch(_QUOTED, value) else value
