"""`openai:` OpenAI's Chat Completions, and any server that speaks it."""

from typing import Any, ClassVar

from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Json, count
from swarmlens.models.routes.batch import BatchDesk
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.routes.openai_batches import OpenAIBatches
from swarmlens.models.routes.transport import Response
from swarmlens.store.journal import Ending, Reply, Usage
from swarmlens.text import brief

_CUT_OFF = ("length", "limit", "max_tokens", "model_length")
_OUT_OF_CREDIT = ("insufficient_quota", "credit_balance_exhausted", "_spend_limit_exceeded", "_usage_limit_exceeded")


class OpenAI(HttpRoute):
    options: ClassVar[tuple[str, ...]] = (*HTTP_OPTIONS, "send_seed", "cap_field", "batch_calls")
    home = "https://api.openai.com/v1"
    provider = "openai"
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    desk: ClassVar[type[BatchDesk] | None] = OpenAIBatches
    path = "/chat/completions"

    def stated(self, seed: int) -> Json:
        model = self.model
        # Ollama silently ignores the newer name for the cap, and OpenAI's reasoning models reject the older one.
        cap_field = model.cap_field or ("max_completion_tokens" if self.price_list == "openai" else "max_tokens")
        return {
            "model": self.served_name,
            "temperature": model.temperature,
            "top_p": model.top_p,
            cap_field: model.max_tokens,
            "reasoning_effort": model.reasoning_effort,
            "seed": seed if model.send_seed else None,
        }

    def content(self, request: Request, schema: Json | None) -> Json:
        urls = [f"data:image/png;base64,{picture.base64}" for picture in request.pictures]
        images = [{"type": "image_url", "image_url": {"url": url, "detail": "high"}} for url in urls]
        user = [*images, {"type": "text", "text": request.user}] if images else request.user
        system = [{"role": "system", "content": request.system}] if request.system else []
        strict = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        return {"messages": [*system, {"role": "user", "content": user}], "response_format": schema and strict}

    def reply(self, body: Any, response: str) -> Reply:
        choice = body["choices"][0]
        reason, text = str(choice.get("finish_reason")).lower(), choice["message"].get("content")
        if reason in ("error", "abort"):
            raise Transient(f"the service broke off its reply: {brief(response)}", billable=True)
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        ending: Ending = "cut_off" if reason in _CUT_OFF else "finished"
        if choice["message"].get("refusal") or reason in ("content_filter", "refusal"):
            ending = "refused"
        return Reply(
            text if isinstance(text, str) else "", ending, response, brief(body.get("model") or ""), _usage(body)
        )

    def ollama_details(self, reply: Reply) -> str | None:
        return "/../api/show" if '"fp_ollama"' in reply.response else None

    def out_of_credit(self, response: Response) -> bool:
        return super().out_of_credit(response) or any(f'{code}"' in response.text for code in _OUT_OF_CREDIT)

    async def served_names(self) -> list[str]:
        return [model["id"] for model in (await self.transport.send("/models")).json()["data"]]


def _usage(body: Json) -> Usage:
    prompt, output = count(body, "usage", "prompt_tokens"), count(body, "usage", "completion_tokens")
    read, written = (
        count(body, "usage", "prompt_tokens_details", name) for name in ("cached_tokens", "cache_write_tokens")
    )
    # A few servers leave reasoning out of the completion, though not out of the total.
    output = max(output, count(body, "usage", "total_tokens") - prompt)
    return Usage(max(prompt - read - written, 0), read, written, output)
