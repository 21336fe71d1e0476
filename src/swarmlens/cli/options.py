"""The options that commands share."""

import re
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
    add_completion=False,
    rich_markup_mode=None,
    # Typer's own tracebacks can print local variables, and so keys.
    pretty_exceptions_enable=False,
)

_QUOTED = r"""(?:'[^']*'|"(?:\\.|[^"\\])*")"""
# A quote opens only at the start of a value or after =, so the apostrophe in d'Ivoire opens none.
_SWEPT_VALUE = re.compile(rf"\s*{_QUOTED}\s*(?=,|$)|(?:={_QUOTED}+|[^,])+")

Folder = Annotated[Path, Argument(metavar="DIR", help="A study folder.")]
Format = Annotated[str, Option("--format", metavar="table|csv|json", help="CSV and JSON hold every column.")]
TrialId = Annotated[str, Option("--trial", metavar="ID", help="From `swarmlens results DIR --trials`.")]
DefenceFile = Annotated[Path | None, Option("--defence", metavar="FILE.py", help="The code of a defence of your own.")]
GameFile = Annotated[Path | None, Option("--game", metavar="FILE.py", help="The code of a game of your own.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=V[,V...]", help="Change a setting. Several values sweep it.")
]
Study = Annotated[str, Argument(metavar="STUDY", help="A game, a built-in study, a TOML file or a .py file.")]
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
    return pick("format", name, ("table", "csv", "json"))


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
