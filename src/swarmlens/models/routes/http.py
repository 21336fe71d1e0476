"""What the routes over HTTP share: the endpoint, the key, and the meaning of each kind of failure."""

import json
import os
from abc import abstractmethod
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import urlsplit

from swarmlens.errors import InputError, Stopped
from swarmlens.models.model import Model, plain_url
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import MISSHAPEN, Json, Route
from swarmlens.models.routes.batch import BatchDesk
from swarmlens.models.routes.transport import Response, Transport, is_loopback
from swarmlens.store.journal import Reply, Usage
from swarmlens.text import brief, unknown

HTTP_OPTIONS = (
    "base_url",
    "key_env",
    "timeout",
    "temperature",
    "top_p",
    "max_tokens",
    "reasoning_effort",
    "send_schema",
    "extra",
)


class HttpRoute(Route):
    home: ClassVar[str]
    """The service's own endpoint."""
    provider: ClassVar[str | None] = None
    key_variable: ClassVar[str] = ""
    url_variable: ClassVar[str] = ""
    url_endings: ClassVar[tuple[str, ...]] = ()
    """What users may add to a base URL, although the route's paths already hold it."""
    desk: ClassVar[type[BatchDesk] | None] = None
    path: str
    takes_tools = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        usual = plain_url(os.environ.get(self.url_variable) or self.home)
        self.endpoint = model.base_url or usual
        self.at_home = urlsplit(self.endpoint)[:2] == urlsplit(self.home)[:2]
        self.remote = not is_loopback(self.endpoint)
        self.price_list = self.provider if self.at_home else None
        # Another host gets a key only when the user names one for it.
        trusted = self.at_home or self.endpoint == usual or not self.remote
        self._variable = model.key_env or (self.key_variable if trusted else "")
        for ending in self.url_endings:
            self.endpoint = self.endpoint.removesuffix(ending)
        self.batches = self.desk(self) if self.desk else None
        self._transport: Transport | None = None
        self._sees = False
        self.body(
            Request.single_turn("", "", schema="{}"), self.parameters(0)
        )  # Finds a clash with `extra` before any call.

    async def open(self) -> None:
        self._key = os.environ.get(self._variable, "").strip()
        if not self._key and self._variable and (self.at_home or self.model.key_env):
            named = "the variable named by key_env" if self.model.key_env else self._variable
            raise InputError(
                f"{self.model.name} needs a key, but {named} is not set; for your own server give --base-url"
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"the key in {self._variable} holds a line break or another character that no key has")
        self._transport = Transport(self.endpoint, self.headers(self._key), self._key, self.model.timeout)

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def stated(self, seed: int) -> Json:
        """The model's options as the service spells them. Those that are None are not sent."""

    @abstractmethod
    def content(self, request: Request, schema: str | None) -> Json:
        """The fields that carry the prompt and the schema."""

    @abstractmethod
    def reply(self, body: Any, response: str) -> Reply:
        """Read a successful response."""

    def out_of_credit(self, response: Response) -> bool:
        return response.status == 402 and not response.retry_after

    @abstractmethod
    async def served_names(self) -> list[str]: ...

    def parameters(self, seed: int) -> Json:
        return _merged(_pruned(self.stated(seed)), self.model.extra)

    def body(self, request: Request, parameters: Json) -> Json:
        sent = self.sent_schema(request)
        schema = (request.described_schema or sent) if sent else None
        return _merged(parameters, _pruned(self.content(request, schema), deep=False))

    async def send(self, request: Request, parameters: Json) -> Reply:
        response = await self.transport.send(self.path, self.body(request, parameters))
        if response.status == 404:
            raise InputError(f"{self.failure(response)}; {await self._why_not_found()}")
        reply = self.read(response)
        if request.pictures and not self._sees and (path := self.ollama_details(reply)):
            await self._check_vision(path)
        return reply

    def ollama_details(self, reply: Reply) -> str | None:
        """The path at which the server describes a model, if a reply shows it to be Ollama."""
        return None

    async def _check_vision(self, path: str) -> None:
        """Ollama answers for a text model as if no image had been sent."""
        response = await self.transport.send(path, {"model": self.served_name})
        if response.status not in (200, 404):
            raise self.failure(response)
        details = response.json()
        if isinstance(details, dict) and "vision" not in str(details.get("capabilities", "vision")):
            raise InputError(f"{self.model.name} cannot see images, and Ollama would drop them; add --set crops=text")
        self._sees = True

    @property
    def transport(self) -> Transport:
        assert self._transport, "the route is not open"
        return self._transport

    def read(self, response: Response) -> Reply:
        """The reply in a response, or the failure that it stands for."""
        if response.status in (400, 403) and any(sign in response.text for sign in _POLICY):
            # It concerns this prompt alone. As an error, it would block the study for good.
            rejection = json.dumps({"status": response.status, "error": brief(response.text)})
            return Reply("", "refused", rejection, usage=Usage(0, 0, 0, 0))
        if response.status != 200:
            raise self.failure(response)
        body = response.json()
        try:
            reply = self.reply(body, response.text)
        except MISSHAPEN:
            # Some services put an error's true status in the body of a 200.
            code = 402 if self.out_of_credit(response) else _error_of(response).get("code")
            if type(code) is int and 400 <= code < 500 and code != 408:
                raise self.failure(response._replace(status=code)) from None
            raise Transient(f"the response held no reply: {brief(response.text)}", billable=True) from None
        # No prompt is empty and no text is free, so such counts are missing, not zero.
        metered = reply.usage and reply.usage.prompt and (reply.usage.output or not reply.text)
        return reply if metered else reply._replace(usage=None)

    def failure(self, response: Response) -> Exception:
        error = _error_of(response)
        said = f"HTTP {response.status}: {brief(error.get('message') or response.text)}"
        if self.out_of_credit(response):
            return Stopped(f"{self.where} is out of credit or quota ({said})")
        said += next((f"; {advice}" for sign, advice in _ADVICE.items() if sign in said.lower()), "")
        if response.status in (402, 408, 409, 429) or response.status >= 500:
            # A gateway's time-out says nothing of whether the model behind it finished, and charged.
            return Transient(said, response.retry_after, status=response.status, billable=response.status in (504, 524))
        if response.status == 401:
            said += f"; check the key in {self._variable}" if self._key else "; no key was sent; name one with key_env"
        elif error.get("param"):
            said += f" (parameter {brief(error['param'])})"
        return InputError(f"{self.where} rejected a request: {said}")

    async def _why_not_found(self) -> str:
        with suppress(Transient, *MISSHAPEN):
            served = await self.served_names()
            if served and self.served_name not in served:
                return str(unknown("model", self.served_name, map(str, served)))
        return "check the model's name and the base URL"

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()


_POLICY = ('content_filter"', 'policy_violation"', '"invalid_prompt"', '"flagged_input"', "content filtering policy")
_ADVICE = {
    "max_completion_tokens' instead": "add --set cap_field=max_completion_tokens",
    "image": "for a model without vision, add --set crops=text",
    "multimodal": "for a model without vision, add --set crops=text",
    "context length": "the prompt does not fit; lower memory or agents, or for ollama: raise --set context=TOKENS",
}


def _error_of(response: Response) -> Json:
    body = response.json()
    error = body.get("error", body) if isinstance(body, dict) else None
    return error if isinstance(error, dict) else {"message": error}


def _pruned(fields: Json, deep: bool = True) -> Json:
    kept = {name: _pruned(value) if deep and isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in kept.items() if value is not None and value != {}}


def _merged(fields: Json, more: Json) -> Json:
    merged = dict(fields)
    for name, value in more.items():
        if name in merged and not (isinstance(value, dict) and isinstance(merged[name], dict)):
            raise InputError(f"extra cannot set {name!r}, which SwarmLens already sends; use the model's own option")
        merged[name] = _merged(merged[name], value) if name in merged else value
    return merged
