"""The options of every command that can run a program."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from swarmlens.errors import InputError
from swarmlens.text import quote


@dataclass(frozen=True)
class ProgramLine:
    """Each field is an option. A command gets them all through `calls_models`, as its parameter `program`."""

    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="The program, if it is one that is recorded.")
    ] = None
    check: Annotated[
        str | None, Option(metavar="COMMAND", help="Runs after a program; its exit status gives `passed`.")
    ] = None
    range_: Annotated[
        list[str] | None, Option("--range", metavar="NAME=LOW:HIGH", help="Of a program's measure that is no share.")
    ] = None
    ignore: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="What varies in a program's requests, such as a time.")
    ] = None
    jobs: Annotated[int | None, Option(metavar="K", help="Runs of a program at once.  [default: 1]")] = None
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="A program with no call for so long has hung.  [default: 600]")
    ] = None
    max_output: Annotated[
        int | None, Option(metavar="TOKENS", help="The most that a program's model can write, for --max-cost.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Return the keywords of the Python API for the options that were given."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        if ranges := given.pop("range_", None):
            given["ranges"] = dict(map(_read_range, ranges))
        return given


def _read_range(typed: str) -> tuple[str, list[str]]:
    name, equals, ends = typed.partition("=")
    if not equals:
        raise InputError(f"--range takes NAME=LOW:HIGH, as in --range turns=0:20, not {quote(typed)}")
    return name.strip(), ends.split(":")
