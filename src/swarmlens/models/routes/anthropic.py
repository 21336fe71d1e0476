"""`anthropic:` Anthropic's Messages."""

from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.request import Request
from swarmlens.models.routes.anthropic_batches import AnthropicBatches
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.routes.transport import Response
from swarmlens.models.wire import messages, schemas
from swarmlens.store.journal import Reply

_OUT_OF_CREDIT = ("spend_limit_reached", "credit balance", "usage limit", "spend limit", "billing_error")


class Anthropic(HttpRoute):
    options = (*HTTP_OPTIONS, "batch_calls")
    home = "https://api.anthropic.com"
    provider = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    url_endings = ("/v1",)
    desk = AnthropicBatches
    path = "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def stated(self, seed: int) -> Json:
        model = self.model
        if model.max_tokens is None:
            raise InputError(f"{model.name} needs max_tokens, which Anthropic requires")
        # Anthropic has no level of effort called none. Thinking has its own switch.
        thinks = model.reasoning_effort != "none"
        return {
            "model": self.served_name,
            "max_tokens": model.max_tokens,
            "temperature": model.temperature,
            "top_p": model.top_p,
            "output_config": {"effort": model.reasoning_effort if thinks else None},
            "thinking": None if thinks else {"type": "disabled"},
        }

    def takes_schema(self, schema: str, *, with_tools: bool) -> bool:
        return schemas.fit(schema, schemas.CLAUDE) is not None

    def content(self, request: Request, schema: str | None) -> Json:
        return messages.write_request(request, schema)

    def reply(self, body: Any, response: str) -> Reply:
        return messages.read_reply(body, response)

    def out_of_credit(self, response: Response) -> bool:
        return super().out_of_credit(response) or any(sign in response.text.lower() for sign in _OUT_OF_CREDIT)

    async def served_names(self) -> list[str]:
        return [model["id"] for model in (await self.transport.send("/v1/models?limit=1000")).json()["data"]]
