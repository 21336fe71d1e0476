"""The options that commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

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
TrialId = Annotated[str, Option("--trial", metavar="ID", help="From `swarmlens results DIR --trials`.")]
GameFile = Annotated[Path | None, Option("--game", metavar="FILE.py", help="The code of a game of your own.")]

# A command that can call a model takes these under the names that `call_options` reads.
BaseUrl = Annotated[str | None, Option(metavar="URL", help="The models' endpoint.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=V[,V...]", help="Change a setting. Several values sweep it.")
]
Concurrency = Annotated[int, Option(metavar="K", help="The most calls in flight at once.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="A cap on the folder's whole spending.")]
Price = Annotated[str | None, Option(metavar="IN,OUT", help="Dollars per million tokens.")]
DryRun = Annotated[bool, Option("--dry-run", help="Send nothing; estimate the calls and dollars.")]
Batch = Annotated[bool, Option("--batch", help="Use the half-price batch services.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Start paid calls with no cap and no question.")]
KeepGoing = Annotated[bool, Option("--keep-going", help="Go on although most replies fail.")]
Moved = Annotated[bool, Option("--moved", help="A model at a new endpoint is the same model.")]
Resubmit = Annotated[bool, Option("--resubmit", help="Pay again for batches that cannot be found.")]

T = TypeVar("T")


def call_options(context: typer.Context) -> dict[str, Any]:
    """Those of the options above that a command has, as keywords of the Python API."""
    names = ("base_url", "price", "max_cost", "batch", "concurrency", "keep_going", "moved", "resubmit")
    given = {name: context.params[name] for name in names if name in context.params}
    return given | {"settings": _settings(context.params.get("set_") or [])}


def confirmed(start: Callable[..., T], yes: bool) -> T:
    """Call `start(yes=...)`, asking at the terminal if it would spend money with no cap."""
    try:
        try:
            return start(yes=yes)
        except Unconfirmed:
            if not (sys.stdin and sys.stdin.isatty()):
                raise
        if not typer.confirm("Start it, with no cap on spending?", err=True):
            raise InputError("not confirmed, so nothing was sent")
        return start(yes=True)
    except KeyboardInterrupt:
        raise Stopped("interrupted") from None


def format_of(name: str) -> Any:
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
