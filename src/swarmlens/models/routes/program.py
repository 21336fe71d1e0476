"""`program:own` stands in a recorded program's team for whichever models its requests name."""

from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.anthropic import Anthropic
from swarmlens.models.routes.base import Json, Route
from swarmlens.models.routes.openai import OpenAI
from swarmlens.store.journal import Reply


class Program(Route):
    options = ("base_url", "key_env", "timeout")
    stands_for_others = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.endpoint = model.base_url or "each model's own endpoint"
        reached = model.model_dump(include=set(self.options))
        routes = [
            kind(Model(name=model.name, route=model.route, max_tokens=1, **reached)) for kind in (OpenAI, Anthropic)
        ]
        # A maker's own service answers nobody who has no key.
        self.remote = any(route.remote and (route.key_is_set or not route.at_home) for route in routes)

    @classmethod
    def defaults(cls, route: str, token_cap: int) -> Json:
        return {}

    def parameters(self, seed: int) -> Json:
        return {}

    async def send(self, request: Request, parameters: Json) -> Reply:
        raise InputError("only the program's own requests name a model; give this role one with --model ROLE=MODEL")
