"""`ollama:` Ollama's own chat endpoint. Unlike its OpenAI one, it can be told never to shorten a prompt."""

import os
from typing import Any
from urllib.parse import urlsplit

from swarmlens.errors import InputError
from swarmlens.models.model import Model, is_http_url
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.wire import ollama
from swarmlens.store.journal import Reply

_CONTEXT = 8_192
_THINK = {"none": False, "false": False, "true": True}


class Ollama(HttpRoute):
    options = (*HTTP_OPTIONS, "send_seed", "context")
    home = "http://localhost:11434"
    url_endings = ("/v1", "/api")
    path = "/api/chat"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # A local Ollama forwards a model tagged `cloud` to its maker's service.
        self.remote = self.remote or self.served_name.endswith("cloud")
        self.free = not self.remote

    def default_endpoint(self) -> str:
        """Read OLLAMA_HOST as Ollama's own client does: the scheme, the host and the port may each be left out."""
        given = os.environ.get("OLLAMA_HOST", "").strip("\"' ")
        if self.model.base_url or not given:
            return self.home
        url = given if "://" in given else f"http://{given}"
        url = url.replace("://:", "://localhost:")
        if not is_http_url(url):
            raise InputError("OLLAMA_HOST must be a host, with or without a port, as in localhost:11434")
        parts = urlsplit(url)
        address = parts.netloc if "://" in given or parts.port else f"{parts.netloc}:11434"
        # The server reads the same variable for where to listen. One spelling keeps a folder's endpoint the same.
        for here in ("0.0.0.0", "127.0.0.1", "[::]"):
            if parts.hostname == here.strip("[]"):
                address = address.replace(here, "localhost")
        return parts._replace(netloc=address).geturl()

    def stated(self, seed: int) -> Json:
        model = self.model
        return {
            "model": self.served_name,
            "stream": False,
            "truncate": False,
            "shift": False,
            "think": _THINK.get(model.reasoning_effort or "", model.reasoning_effort),
            "options": {
                "num_ctx": model.context or _CONTEXT,
                "num_predict": model.max_tokens,
                "temperature": model.temperature,
                "top_p": model.top_p,
                "seed": seed if model.send_seed else None,
            },
        }

    def takes_schema(self, schema: str, *, with_tools: bool) -> bool:
        # Ollama would hold every reply to the schema, and the model could never call a tool.
        return not with_tools

    def content(self, request: Request, schema: str | None) -> Json:
        return ollama.write_request(request, schema)

    def reply(self, body: Any, response: str) -> Reply:
        return ollama.read_reply(body, response)

    def ollama_details(self, reply: Reply) -> str | None:
        return "/api/show" if '"total_duration"' in reply.response else None

    async def served_names(self) -> list[str]:
        return [model["name"] for model in (await self.transport.send("/api/tags")).json()["models"]]
