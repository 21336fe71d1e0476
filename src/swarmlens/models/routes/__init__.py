"""The routes, one file each. They are imported on use, so a simulated study loads no HTTP library."""

from importlib import import_module

from swarmlens.models.model import Model
from swarmlens.models.routes.base import Route

__all__ = ["AS_REQUESTED", "ROUTES", "Route", "route_class", "route_of"]

ROUTES = {
    "openai": "OpenAI",
    "responses": "Responses",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
    "openrouter": "OpenRouter",
    "ollama": "Ollama",
    "command": "Command",
    "hf": "HuggingFace",
}
AS_REQUESTED = "program:own"
"""The model of a recorded program whose requests each keep the model that they name."""


def route_class(route: str) -> type[Route]:
    prefix = route.partition(":")[0]
    found: type[Route] = getattr(
        import_module(f"{__name__}.{prefix}"), "Program" if route == AS_REQUESTED else ROUTES[prefix]
    )
    return found


def route_of(model: Model) -> Route:
    return route_class(model.route)(model)
