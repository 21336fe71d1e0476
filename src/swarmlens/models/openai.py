"""The `openai:` route: OpenAI's Chat Completions, and any server that speaks it."""

import json
import os
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from swarmlens.errors import InputError, Stopped
from swarmlens.models.model import Model, plain_url
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.transport import Response, Transport, is_loopback
from swarmlens.store.journal import Ending, Reply
from swarmlens.text import unknown

_OFFICIAL = "https://api.openai.com/v1"
_FINISHED = (None, "", "stop", "eos", "eos_token", "end_turn", "stop_sequence")
_OUT_OF_MONEY = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
)


class OpenAI:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._served_name = model.route.partition(":")[2]
        usual = plain_url(os.environ.get("OPENAI_BASE_URL") or _OFFICIAL)
        self.endpoint = model.base_url or usual
        official = urlsplit(self.endpoint).netloc == urlsplit(_OFFICIAL).netloc
        # Ollama silently ignores the newer name, and OpenAI's reasoning models reject the older one.
        self._cap_field = model.cap_field or ("max_completion_tokens" if official else "max_tokens")

        # Another host gets a key only when the user names one for it.
        trusted = official or self.endpoint == usual or is_loopback(self.endpoint)
        variable = model.key_env or ("OPENAI_API_KEY" if trusted else "")
        key = os.environ.get(variable, "").strip()
        if not key and (official or model.key_env):
            named = "the variable named by key_env" if model.key_env else variable
            raise InputError(f"{model.name} needs a key, but {named} is not set; for your own server give --base-url")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"the key in {variable} holds a line break or another character that no key has")
        self._key_advice = f"check the key in {variable}" if key else "no key was sent; name one with --set key_env=VAR"
        self._transport = Transport(
            self.endpoint, {"Authorization": f"Bearer {key}"} if key else {}, key, model.timeout
        )

    def parameters(self, seed: int) -> dict[str, Any]:
        """Every field of a request other than its messages and schema. Only what the study states is sent."""
        model = self._model
        stated = {
            "model": self._served_name,
            "temperature": model.temperature,
            "top_p": model.top_p,
            self._cap_field: model.max_tokens,
            "reasoning_effort": model.reasoning_effort,
            "seed": seed if model.send_seed else None,
        }
        return {name: value for name, value in stated.items() if value is not None} | model.extra

    async def send(self, request: Request, parameters: dict[str, Any]) -> Reply:
        content: Any = request.user
        if request.pictures:
            urls = [f"data:image/png;base64,{picture.base64}" for picture in request.pictures]
            content = [{"type": "image_url", "image_url": {"url": url, "detail": "high"}} for url in urls]
            content.append({"type": "text", "text": request.user})
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = {**parameters, "messages": [*system, {"role": "user", "content": content}]}
        if self._model.send_schema:
            schema = {"name": "answer", "strict": True, "schema": json.loads(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        response = await self._transport.send("/chat/completions", body)
        if response.status != 200:
            raise await self._failure(response, request)
        return _reply(response)

    async def _failure(self, response: Response, request: Request) -> Exception:
        body = response.json()
        error = body.get("error", body) if isinstance(body, dict) else response.text
        details = error if isinstance(error, dict) else {"message": error}
        said = f"HTTP {response.status}: {_brief(details.get('message') or response.text)}"
        where = f"{self._model.name} at {self.endpoint}"
        if response.status == 402 or details.get("type") in _OUT_OF_MONEY or details.get("code") in _OUT_OF_MONEY:
            return Stopped(f"{where} is out of credit ({said})")
        if request.pictures and "image" in said.lower():
            said += "; for a model without vision, add --set crops=text"
        if response.status in (408, 409, 429) or response.status >= 500:
            return Transient(said, response.retry_after)
        if response.status == 401:
            said += f"; {self._key_advice}"
        elif response.status == 404:
            said += f"; {await self._why_not_found()}"
        elif "max_completion_tokens" in said and self._cap_field == "max_tokens":
            said += "; add --set cap_field=max_completion_tokens"
        elif details.get("param"):
            said += f" (parameter {_brief(details['param'])})"
        return InputError(f"{where} rejected a request: {said}")

    async def _why_not_found(self) -> str:
        with suppress(Transient, TypeError, KeyError):
            served = [str(model["id"]) for model in (await self._transport.send("/models")).json()["data"]]
            if served and self._served_name not in served:
                return str(unknown("model", self._served_name, served))
        return "check the model's name, and that the base URL ends as the server expects (usually /v1)"

    async def close(self) -> None:
        await self._transport.close()


def _reply(response: Response) -> Reply:
    try:
        choice = response.json()["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        content, refusal = message.get("content"), message.get("refusal")
    except (TypeError, LookupError, AttributeError):
        raise Transient(f"the response was not a chat completion: {_brief(response.text)}") from None
    if reason in ("error", "abort"):
        raise Transient(f"the service broke off its reply: {_brief(response.text)}")
    if isinstance(content, list):
        content = "".join(str(p.get("text")) for p in content if isinstance(p, dict) and p.get("type") == "text")
    ending: Ending = "finished" if reason in _FINISHED else "cut_off"
    if refusal or reason in ("content_filter", "refusal"):
        ending = "refused"
    return Reply(content if isinstance(content, str) else "", ending, response.text)


def _brief(said: object) -> str:
    """Services echo whole requests, images included, in their errors."""
    return " ".join(str(said)[:300].split())
