"""The routes by name, and what each must provide."""

from importlib import import_module
from typing import Any, Protocol

from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.store.journal import Reply

# Imported on use, so that a simulated study loads no HTTP library.
ROUTES = {"openai": "OpenAI"}


class Route(Protocol):
    endpoint: str

    def parameters(self, seed: int) -> dict[str, Any]: ...

    async def send(self, request: Request, parameters: dict[str, Any]) -> Reply:
        """Make one attempt. Raises `Transient` where waiting may help, and otherwise `Stopped` or `InputError`."""

    async def close(self) -> None: ...


def connect(model: Model) -> Route:
    """Check a model's endpoint and key, and prepare to call it. Nothing is sent."""
    prefix = model.route.partition(":")[0]
    route: Route = getattr(import_module(f"swarmlens.models.{prefix}"), ROUTES[prefix])(model)
    return route
