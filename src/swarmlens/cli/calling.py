"""The options of every command that can call a model, and the question before it spends money."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, TypeVar

import typer
from typer import Option

from swarmlens.cli.options import Moved, Set, settings_of
from swarmlens.errors import InputError, Stopped, Unconfirmed

T = TypeVar("T")


@dataclass(frozen=True)
class Calling:
    """Each field is an option. A command gets them all through `calls_models`."""

    base_url: Annotated[str | None, Option(metavar="URL", help="The models' endpoint.")] = None
    set_: Set = None
    concurrency: Annotated[int, Option(metavar="K", help="The most calls in flight at once.")] = 32
    max_cost: Annotated[float | None, Option(metavar="USD", help="A cap on the folder's whole spending.")] = None
    price: Annotated[str | None, Option(metavar="IN,OUT", help="Dollars per million tokens.")] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Send nothing; estimate the calls and dollars.")] = False
    batch: Annotated[bool, Option("--batch", help="Use the half-price batch services.")] = False
    yes: Annotated[bool, Option("--yes", "-y", help="Start paid calls with no cap and no question.")] = False
    keep_going: Annotated[bool, Option("--keep-going", help="Go on although most replies fail.")] = False
    moved: Moved = False
    resubmit: Annotated[bool, Option("--resubmit", help="Pay again for batches that cannot be found.")] = False

    def pricing(self) -> dict[str, Any]:
        """The keywords of the Python API that say what is played, and at what price."""
        priced = {"base_url": self.base_url, "price": self.price, "max_cost": self.max_cost, "batch": self.batch}
        return priced | {"resubmit": self.resubmit, "settings": settings_of(self.set_)}

    def config(self) -> dict[str, Any]:
        """Those that say how the calls are made."""
        return {name: getattr(self, name) for name in ("concurrency", "keep_going", "moved")}

    def keywords(self) -> dict[str, Any]:
        return self.pricing() | self.config()

    def confirmed(self, start: Callable[..., T]) -> T:
        """Call `start(yes=...)`, asking at the terminal if it would spend money with no cap."""
        try:
            try:
                return start(yes=self.yes)
            except Unconfirmed:
                if not (sys.stdin and sys.stdin.isatty()):
                    raise
            if not typer.confirm("Start it, with no cap on spending?", err=True):
                raise InputError("not confirmed, so nothing was sent")
            return start(yes=True)
        except KeyboardInterrupt:
            raise Stopped("interrupted") from None


def calls_models(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Calling` in place of the command's keyword-only parameter `calling`."""
    fields = inspect.signature(Calling).parameters
    parameters: list[inspect.Parameter] = []
    for own in inspect.signature(command).parameters.values():
        parameters += [field.replace(kind=own.kind) for field in fields.values()] if own.name == "calling" else [own]

    @wraps(command)
    def gathered(**given: Any) -> None:
        calling = Calling(**{name: given.pop(name) for name in fields})
        command(calling=calling, **given)

    vars(gathered)["__signature__"] = inspect.Signature(parameters)
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
