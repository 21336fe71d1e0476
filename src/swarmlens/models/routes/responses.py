"""`responses:` OpenAI's Responses API. Nothing is stored at the service, so the journal holds the whole call."""

from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.http import HTTP_OPTIONS
from swarmlens.models.routes.openai import OpenAI
from swarmlens.models.wire import responses
from swarmlens.store.journal import Reply

# With one of these, a reply would depend on something that the journal does not hold, or would come later.
_STATEFUL = ("previous_response_id", "conversation", "prompt", "background")


class Responses(OpenAI):
    options = (*HTTP_OPTIONS, "batch_calls")
    path = "/responses"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        stateful = [name for name in _STATEFUL if name in model.extra]
        if stateful:
            raise InputError(f"{model.name}: extra cannot set {stateful[0]!r}, since each call must stand alone")

    def stated(self, seed: int) -> Json:
        model = self.model
        return {
            "model": self.served_name,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "temperature": model.temperature,
            "top_p": model.top_p,
            "max_output_tokens": model.max_tokens,
            "reasoning": {"effort": model.reasoning_effort},
        }

    def content(self, request: Request, schema: str | None) -> Json:
        return responses.write_request(request, schema, self.dialect)

    def reply(self, body: Any, response: str) -> Reply:
        return responses.read_reply(body, response)
