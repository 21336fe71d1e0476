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
from swarmlens.cli.programs import ProgramLine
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
    yes: Annotated[
        bool, Option("--yes", "-y", help="Start paid calls with no cap, or run a program again, with no question.")
    ] = False
    keep_going: Annotated[
        bool, Option("--keep-going", help="Go on although most replies fail, or a program departs from its record.")
    ] = False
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
            except Unconfirmed as unconfirmed:
                if not (sys.stdin and sys.stdin.isatty()):
                    raise
                question = unconfirmed.question
            if not typer.confirm(question, err=True):
                raise InputError("not confirmed, so nothing was sent")
            return start(yes=True)
        except KeyboardInterrupt:
            raise Stopped("interrupted") from None


_BUNDLES: dict[str, type] = {"calling": Calling, "program": ProgramLine}


def calls_models(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's keyword-only parameters `calling` and `program` in their place."""
    own = inspect.signature(command).parameters
    bundles = {name: bundle for name, bundle in _BUNDLES.items() if name in own}
    fields = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}
    parameters: list[inspect.Parameter] = []
    for name, parameter in own.items():
        if name in bundles:
            parameters += [field.replace(kind=parameter.kind) for field in fields[name].values()]
        else:
            parameters.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> None:
        bundled = {
            name: bundle(**{field: given.pop(field) for field in fields[name]}) for name, bundle in bundles.items()
        }
        command(**bundled, **given)

    vars(gathered)["__signature__"] = inspect.Signature(parameters)
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
