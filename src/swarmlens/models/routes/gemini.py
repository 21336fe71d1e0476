"""`gemini:` Google's generateContent."""

import re
from typing import Any
from urllib.parse import quote

from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json, count
from swarmlens.models.routes.http import HTTP_OPTIONS, HttpRoute
from swarmlens.models.routes.transport import Response
from swarmlens.store.journal import Ending, Reply, Usage
from swarmlens.text import brief

_REFUSALS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")


class Gemini(HttpRoute):
    options = (*HTTP_OPTIONS, "send_seed")
    home = "https://generativelanguage.googleapis.com"
    provider = "google"
    key_variable = "GEMINI_API_KEY"
    url_endings = ("/v1beta",)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.path = f"/v1beta/models/{quote(self.served_name.removeprefix('models/'), safe='')}:generateContent"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def stated(self, seed: int) -> Json:
        model = self.model
        config = {
            "maxOutputTokens": model.max_tokens,
            "temperature": model.temperature,
            "topP": model.top_p,
            "seed": seed if model.send_seed else None,
            "thinkingConfig": {"thinkingLevel": model.reasoning_effort and model.reasoning_effort.upper()},
        }
        return {"generationConfig": config}

    def content(self, request: Request, schema: Json | None) -> Json:
        images = [{"inlineData": {"mimeType": "image/png", "data": picture.base64}} for picture in request.pictures]
        return {
            "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
            "contents": [{"role": "user", "parts": [*images, {"text": request.user}]}],
            "generationConfig": schema and {"responseMimeType": "application/json", "responseJsonSchema": schema},
        }

    def reply(self, body: Any, response: str) -> Reply:
        prompt, cached, written, thought = (
            count(body, "usageMetadata", f"{name}TokenCount")
            for name in ("prompt", "cachedContent", "candidates", "thoughts")
        )
        usage = Usage(max(prompt - cached, 0), cached, 0, written + thought)
        served_by = brief(body.get("modelVersion") or "")
        if (body.get("promptFeedback") or {}).get("blockReason"):
            return Reply("", "refused", response, served_by, usage)
        if thought and not body.get("candidates"):  # Thinking used up the cap.
            return Reply("", "cut_off", response, served_by, usage)
        candidate = body["candidates"][0]
        parts, reason = (candidate.get("content") or {}).get("parts") or [], candidate["finishReason"]
        ending: Ending = "cut_off" if reason == "MAX_TOKENS" else "refused" if reason in _REFUSALS else "finished"
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return Reply(text, ending, response, served_by, usage)

    def out_of_credit(self, response: Response) -> bool:
        # A daily quota and a per-minute one have the same message, and both suggest a short wait.
        return super().out_of_credit(response) or bool(re.search(r'"quotaId":\s*"[^"]*PerDay', response.text))

    def failure(self, response: Response) -> Exception:
        hint = re.search(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"', response.text)
        return super().failure(response._replace(retry_after=float(hint[1])) if hint else response)

    async def served_names(self) -> list[str]:
        models = (await self.transport.send("/v1beta/models?pageSize=1000")).json()["models"]
        return [model["name"].removeprefix("models/") for model in models]
