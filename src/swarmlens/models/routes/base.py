"""What a route must provide. Parsing, retries, limits and the budget are all above it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from swarmlens.errors import InputError, Stopped
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.wire.common import Json
from swarmlens.store.journal import Reply

if TYPE_CHECKING:
    from swarmlens.models.routes.batch import BatchDesk

__all__ = ["MISSHAPEN", "Json", "Lost", "Refused", "Route"]

# A response of the wrong shape raises one of these, wherever it is read.
MISSHAPEN = (TypeError, LookupError, AttributeError, ValueError, RecursionError)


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

    stands_for_others: ClassVar[bool] = False
    """Whether it is never called itself, and only holds the options of models that are named later."""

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
        unsupported = model.model_dump(exclude_defaults=True, exclude={"name", "route", "price", *self.options})
        if unsupported:
            option = next(iter(unsupported))
            raise InputError(
                f"{model.name} cannot use {option}; unset it with --set models.{model.name}.{option}=unset"
            )

    @property
    def where(self) -> str:
        return f"{self.model.name} at {self.endpoint}"

    @classmethod
    def defaults(cls, route: str, token_cap: int) -> Json:
        """Return the options that a model has unless the study says otherwise."""
        return {"max_tokens": token_cap}

    def takes_schema(self, schema: str, *, with_tools: bool) -> bool:
        """Say whether the service can hold an answer to this schema."""
        return True

    def sent_schema(self, request: Request) -> str | None:
        """Return the answer's schema if it goes to the model, and None if the prompt alone must ask for the form."""
        if request.schema and self.model.send_schema:
            return request.schema if self.takes_schema(request.schema, with_tools=bool(request.tools)) else None
        return None

    def check_takes_tools(self) -> None:
        if not self.takes_tools:
            raise InputError(
                f"{self.model.name} cannot be given tools; serve the model over HTTP, for example with Ollama, and "
                "use ollama:NAME or openai:NAME"
            )

    async def open(self) -> None:  # noqa: B027
        """Get ready to send, or raise `InputError`. Called once, before any call of the study."""

    @abstractmethod
    def parameters(self, seed: int) -> Json:
        """Return all that a call sends beside its prompt and schema. `seed` is the call's own random 31 bits."""

    @abstractmethod
    async def send(self, request: Request, parameters: Json) -> Reply:
        """Make one attempt. Raises `Transient` where waiting may help, and otherwise `Stopped` or `InputError`."""

    def answered_by(self, server: str) -> None:  # noqa: B027
        """Note who gave a reply, starting with the folder's latest."""

    @property
    def one_at_a_time(self) -> bool:
        return False

    async def close(self) -> None:  # noqa: B027
        """Let go of what `open` took. Called at the end of a run, even if `open` failed."""
