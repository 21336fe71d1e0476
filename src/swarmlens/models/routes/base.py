"""What a route must provide. Parsing, retries, limits and the budget are all above it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from swarmlens.errors import InputError, Stopped
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.store.journal import Reply

if TYPE_CHECKING:
    from swarmlens.models.routes.batch import BatchDesk

Json = dict[str, Any]
# A response of the wrong shape raises one of these, wherever it is read.
MISSHAPEN = (TypeError, LookupError, AttributeError, ValueError, RecursionError)


def count(usage: Any, *path: str) -> int:
    """A count that a service may leave out when it is zero."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and 0 <= usage < 10**9 else 0


class Lost(Stopped):
    """A batch may be at its service, and paid for, but cannot be found or collected."""


class Refused(Exception):
    """A batch is certainly not at its service, so it has cost nothing."""

    def __init__(self, reason: Exception) -> None:
        self.reason = reason


class Route(ABC):
    """Making one is cheap, and needs no key, network or weights: a dry run goes no further."""

    options: ClassVar[tuple[str, ...]]
    """The options of a model that this route honours. Stating any other is an error, never ignored."""

    takes_tools: ClassVar[bool] = False
    """Whether a request may offer tools."""

    endpoint: str
    remote: bool = False
    """Whether calls leave this machine, and so may cost money although no price is known."""
    free: bool = False
    """Whether calls are known to cost nothing."""
    price_list: str | None = None
    """The provider whose listed prices apply, by its id in genai-prices."""
    batches: "BatchDesk | None" = None

    def __init__(self, model: Model) -> None:
        self.model = model
        self.served_name = model.route.partition(":")[2]
        for option in model.model_dump(exclude_defaults=True, exclude={"name", "route", "price", *self.options}):
            raise InputError(
                f"{model.name} cannot use {option}; unset it with --set models.{model.name}.{option}=unset"
            )

    @property
    def where(self) -> str:
        return f"{self.model.name} at {self.endpoint}"

    @classmethod
    def defaults(cls, route: str, token_cap: int) -> Json:
        """The options that a model has unless the study says otherwise."""
        return {"max_tokens": token_cap}

    def sent_schema(self, request: Request) -> str | None:
        """Return the answer's schema if it goes to the model, and None if the prompt alone must ask for the form."""
        return request.schema if self.model.send_schema else None

    async def open(self) -> None:  # noqa: B027
        """Get ready to send, or raise `InputError`. Called once, before any call of the study."""

    @abstractmethod
    def parameters(self, seed: int) -> Json:
        """All that a call sends beside its prompt and schema. `seed` is the call's own 31-bit random number."""

    @abstractmethod
    async def send(self, request: Request, parameters: Json) -> Reply:
        """Make one attempt. Raises `Transient` where waiting may help, and otherwise `Stopped` or `InputError`."""

    def answered_by(self, server: str) -> None:  # noqa: B027
        """Told who gave each reply, starting with the folder's latest."""

    @property
    def one_at_a_time(self) -> bool:
        return False

    async def close(self) -> None:  # noqa: B027
        """Called at the end of a run, even if `open` failed."""
