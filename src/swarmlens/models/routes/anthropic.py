"""`anthropic:` Anthropic's Messages."""

from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.request import Request
from swarmlens.models.routes.anthropic_batches import AnthropicBatches
from swarmlens.models.routes.base import Json, count
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.routes.transport import Response
from swarmlens.store.journal import Ending, Reply, Usage
from swarmlens.text import brief

_ENDINGS: dict[str, Ending] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "pause_turn": "cut_off",
    "refusal": "refused",
}
_BUCKETS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_OUT_OF_CREDIT = ("spend_limit_reached", "credit balance", "usage limit", "spend limit", "billing_error")
_BOUNDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)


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
        return {
            "model": self.served_name,
            "max_tokens": model.max_tokens,
            "temperature": model.temperature,
            "top_p": model.top_p,
            "output_config": {"effort": model.reasoning_effort},
        }

    def content(self, request: Request, schema: Json | None) -> Json:
        sources = [
            {"type": "base64", "media_type": "image/png", "data": picture.base64} for picture in request.pictures
        ]
        parts = [*({"type": "image", "source": source} for source in sources), {"type": "text", "text": request.user}]
        return {
            "system": request.system or None,
            "messages": [{"role": "user", "content": parts}],
            "output_config": schema and {"format": {"type": "json_schema", "schema": _accepted(schema)}},
        }

    def reply(self, body: Any, response: str) -> Reply:
        text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
        usage = Usage(*(count(body, "usage", bucket) for bucket in _BUCKETS))
        ending = _ENDINGS.get(body["stop_reason"], "finished")
        return Reply(text, ending, response, brief(body.get("model") or ""), usage)

    def out_of_credit(self, response: Response) -> bool:
        return super().out_of_credit(response) or any(sign in response.text.lower() for sign in _OUT_OF_CREDIT)

    async def served_names(self) -> list[str]:
        return [model["id"] for model in (await self.transport.send("/v1/models?limit=1000")).json()["data"]]


def _accepted(schema: Json) -> Json:
    """Anthropic rejects a schema with bounds, so they go in its descriptions. Replies are still held to them."""
    bounds = ", ".join(f"{name}: {schema[name]}" for name in _BOUNDS if name in schema)
    kept = {name: value for name, value in schema.items() if name not in _BOUNDS}
    for name in kept.keys() & {"properties", "$defs"}:
        kept[name] = {field: _accepted(part) for field, part in kept[name].items()}
    if "items" in kept:
        kept["items"] = _accepted(kept["items"])
    if "anyOf" in kept:
        kept["anyOf"] = list(map(_accepted, kept["anyOf"]))
    return kept | ({"description": f"{kept.get('description', '')} {bounds}".strip()} if bounds else {})
