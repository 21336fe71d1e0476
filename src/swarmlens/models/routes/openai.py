"""`openai:` OpenAI's Chat Completions, and any server that speaks it."""

import re
from typing import Any, ClassVar

from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.batch import BatchDesk
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.routes.openai_batches import OpenAIBatches
from swarmlens.models.wire import chat_completions, schemas
from swarmlens.store.journal import Reply

_OPENAI_MODEL = re.compile(r"(openai/)?(gpt-\d|o\d)")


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

    @property
    def is_claude(self) -> bool:
        """Whether a gateway passes the schema on to Claude, which rejects much that OpenAI takes."""
        return "claude" in self.served_name.lower()

    @property
    def dialect(self) -> schemas.Dialect:
        return schemas.CLAUDE if self.is_claude else schemas.OPENAI

    def takes_schema(self, schema: str, *, with_tools: bool) -> bool:
        if self.is_claude:
            return schemas.fit(schema, schemas.CLAUDE) is not None
        # Most other servers would hold every reply to the schema, and the model could never call a tool.
        return not with_tools or self.price_list == "openai" or bool(_OPENAI_MODEL.match(self.served_name))

    def content(self, request: Request, schema: str | None) -> Json:
        return chat_completions.write_request(request, schema, self.dialect)

    def reply(self, body: Any, response: str) -> Reply:
        return chat_completions.read_reply(body, response)

    def ollama_details(self, reply: Reply) -> str | None:
        return "/../api/show" if '"fp_ollama"' in reply.response else None

    async def served_names(self) -> list[str]:
        return [model["id"] for model in (await self.transport.send("/models")).json()["data"]]
