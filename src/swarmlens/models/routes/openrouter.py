"""`openrouter:` OpenRouter, held to one host, since hosts differ in quantisation and in what they honour."""

import json
from typing import Any

from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.http import HTTP_OPTIONS
from swarmlens.models.routes.openai import OpenAI
from swarmlens.models.wire import chat_completions
from swarmlens.store.journal import Reply
from swarmlens.text import brief

_AT = " at "


class OpenRouter(OpenAI):
    options = (*HTTP_OPTIONS, "send_seed", "host")
    home = "https://openrouter.ai/api/v1"
    provider = "openrouter"
    key_variable = "OPENROUTER_API_KEY"
    url_variable = ""
    desk = None

    _first_host: str | None = None
    """Unless the study names a host, the first to answer keeps the model. Empty if the service names none."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if '"order":' in json.dumps(model.extra.get("provider")):
            raise InputError(f"{model.name}: name its host with the option host, not under extra")

    def stated(self, seed: int) -> Json:
        host = self.model.host or self._first_host
        return super().stated(seed) | {
            "reasoning_effort": None,
            "reasoning": {"effort": self.model.reasoning_effort},
            "provider": {"order": [host] if host else None, "allow_fallbacks": False, "require_parameters": True},
            "plugins": [{"id": "context-compression", "enabled": False}],
        }

    def content(self, request: Request, schema: str | None) -> Json:
        fields = super().content(request, schema)
        if self.is_claude:
            chat_completions.ask_for_caching(fields["messages"])
        return fields

    def reply(self, body: Any, response: str) -> Reply:
        reply = super().reply(body, response)
        host = _AT + brief(body["provider"]) if body.get("provider") else ""
        usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
        # With the user's own key for the host, the cost is only OpenRouter's fee.
        cost = None if usage.get("is_byok") else usage.get("cost")
        charged = float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else None
        return reply._replace(served_by=reply.served_by + host, charged=charged)

    def answered_by(self, server: str) -> None:
        if self._first_host is None:
            self._first_host = server.partition(_AT)[2]

    @property
    def one_at_a_time(self) -> bool:
        return not self.model.host and self._first_host is None
