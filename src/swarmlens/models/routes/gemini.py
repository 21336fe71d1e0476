"""`gemini:` Google's generateContent."""

import re
from typing import Any
from urllib.parse import quote

from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.routes.transport import Response
from swarmlens.models.wire import gemini, schemas
from swarmlens.store.journal import Reply


class Gemini(HttpRoute):
    options = (*HTTP_OPTIONS, "send_seed")
    home = "https://generativelanguage.googleapis.com"
    provider = "google"
    key_variable = "GEMINI_API_KEY"
    other_key_variable = "GOOGLE_API_KEY"
    url_endings = ("/v1beta",)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.path = f"/v1beta/models/{quote(self.served_name.removeprefix('models/'), safe='')}:generateContent"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def stated(self, seed: int) -> Json:
        model = self.model
        effort = model.reasoning_effort
        # Gemini has no level called none. A budget of no tokens turns thinking off.
        thinking = {"thinkingBudget": 0} if effort == "none" else {"thinkingLevel": effort and effort.upper()}
        config = {
            "maxOutputTokens": model.max_tokens,
            "temperature": model.temperature,
            "topP": model.top_p,
            "seed": seed if model.send_seed else None,
            "thinkingConfig": thinking,
        }
        return {"generationConfig": config}

    def takes_schema(self, schema: str, *, with_tools: bool) -> bool:
        version = re.search(r"gemini-(\d+)", self.served_name)
        # Before Gemini 3, a request with both tools and a schema is rejected.
        if with_tools and (version is None or int(version[1]) < 3):
            return False
        return schemas.fit(schema, schemas.GEMINI) is not None

    def content(self, request: Request, schema: str | None) -> Json:
        return gemini.write_request(request, schema)

    def reply(self, body: Any, response: str) -> Reply:
        return gemini.read_reply(body, response)

    def out_of_credit(self, response: Response) -> bool:
        # A daily quota and a per-minute one have the same message, and both suggest a short wait.
        return super().out_of_credit(response) or bool(re.search(r'"quotaId":\s*"[^"]*PerDay', response.text))

    def failure(self, response: Response) -> Exception:
        hint = re.search(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"', response.text)
        return super().failure(response._replace(retry_after=float(hint[1])) if hint else response)

    async def served_names(self) -> list[str]:
        models = (await self.transport.send("/v1beta/models?pageSize=1000")).json()["models"]
        return [model["name"].removeprefix("models/") for model in models]
