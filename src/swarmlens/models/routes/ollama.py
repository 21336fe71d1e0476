"""`ollama:` Ollama's own chat endpoint. Unlike its OpenAI one, it can be told never to shorten a prompt."""

from typing import Any

from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json, count
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.store.journal import Ending, Reply, Usage
from swarmlens.text import brief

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

    def content(self, request: Request, schema: Json | None) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        images = {"images": [picture.base64 for picture in request.pictures]} if request.pictures else {}
        return {"messages": [*system, {"role": "user", "content": request.user, **images}], "format": schema}

    def reply(self, body: Any, response: str) -> Reply:
        text = body["message"].get("content") or ""
        if body.get("error") or not body["done"] or not isinstance(text, str):
            raise ValueError("an unfinished reply")
        ending: Ending = "cut_off" if body.get("done_reason") == "length" else "finished"
        usage = Usage(count(body, "prompt_eval_count"), 0, 0, count(body, "eval_count"))
        return Reply(text, ending, response, brief(body.get("model") or ""), usage)

    def ollama_details(self, reply: Reply) -> str | None:
        return "/api/show" if '"total_duration"' in reply.response else None

    async def served_names(self) -> list[str]:
        return [model["name"] for model in (await self.transport.send("/api/tags")).json()["models"]]
