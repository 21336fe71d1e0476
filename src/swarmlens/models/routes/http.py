"""What the routes over HTTP share: the endpoint, the key, and the meaning of each kind of failure."""

import os
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import urlsplit

from swarmlens.errors import InputError, Stopped
from swarmlens.models.model import Model, plain_url
from swarmlens.models.request import Forwarded, Request
from swarmlens.models.retries import Rejected, Transient
from swarmlens.models.routes import failures
from swarmlens.models.routes.base import MISSHAPEN, Json, Route
from swarmlens.models.routes.batch import BatchDesk
from swarmlens.models.routes.transport import Response, Transport, is_loopback
from swarmlens.models.wire import embeddings
from swarmlens.store.journal import Reply
from swarmlens.store.rejected import rejection_reply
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
# These concern the key, the address or the model's name, and so every request alike.
_NOT_THE_REQUEST = (401, 404, 405, 407)
_WORTH_WAITING = (402, 408, 409, 429)
# A gateway's time-out says nothing of whether the model behind it finished, and charged.
_GATEWAY_TIMEOUTS = (504, 524)
# Gateways pass on an error of the service behind them under these statuses.
_WRAPPED = (200, 500, 502)
_JSON = "application/json"
Reader = Callable[[Any, str], Reply]


class HttpRoute(Route):
    home: ClassVar[str]
    """The service's own endpoint."""
    provider: ClassVar[str | None] = None
    key_variable: ClassVar[str] = ""
    other_key_variable: ClassVar[str] = ""
    """Read when `key_variable` is not set."""
    url_variable: ClassVar[str] = ""
    url_endings: ClassVar[tuple[str, ...]] = ()
    """What users may add to a base URL, although the route's paths already hold it."""
    desk: ClassVar[type[BatchDesk] | None] = None
    path: str
    takes_tools = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        usual = plain_url(self.default_endpoint())
        self.endpoint = model.base_url or usual
        self.at_home = urlsplit(self.endpoint)[:2] == urlsplit(self.home)[:2]
        self.remote = not is_loopback(self.endpoint)
        self.price_list = self.provider if self.at_home else None
        # Another host gets a key only when the user names one for it.
        trusted = self.at_home or self.endpoint == usual or not self.remote
        self._variable = model.key_env or (self._default_key_variable() if trusted else "")
        for ending in self.url_endings:
            self.endpoint = self.endpoint.removesuffix(ending)
        self.batches = self.desk(self) if self.desk else None
        self._transport: Transport | None = None
        self._sees = False
        self._has_replied = False
        self._key = ""
        # This finds a clash with `extra` before any call.
        self.body(Request.single_turn("", "", schema="{}"), self.parameters(0))

    def default_endpoint(self) -> str:
        return os.environ.get(self.url_variable) or self.home

    def _default_key_variable(self) -> str:
        if not os.environ.get(self.key_variable) and os.environ.get(self.other_key_variable):
            return self.other_key_variable
        return self.key_variable

    @property
    def key_is_set(self) -> bool:
        return bool(os.environ.get(self._variable, "").strip())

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
        """Return the model's options as the service spells them. Those that are None are not sent."""

    @abstractmethod
    def content(self, request: Request, schema: str | None) -> Json:
        """Return the fields that carry the prompt and the schema."""

    @abstractmethod
    def reply(self, body: Any, response: str) -> Reply:
        """Read a successful response."""

    def out_of_credit(self, response: Response) -> bool:
        return failures.is_out_of_credit(response)

    @abstractmethod
    async def served_names(self) -> list[str]: ...

    def parameters(self, seed: int) -> Json:
        return _merged(_pruned(self.stated(seed)), self.model.extra)

    def body(self, request: Request, parameters: Json) -> Json:
        sent = self.sent_schema(request)
        schema = (request.described_schema or sent) if sent else None
        return _merged(parameters, _pruned(self.content(request, schema), deep=False))

    async def send(self, request: Request, parameters: Json) -> Reply:
        if request.forwarded:
            return await self._forward(request, request.forwarded)
        response = await self.transport.send(self.path, self.body(request, parameters))
        if response.status == 404:
            raise InputError(f"{self.failure(response)}; {await self._why_not_found()}")
        reply = self.read(response)
        if request.pictures and not self._sees and (path := self.ollama_details(reply)):
            await self._check_vision(path)
        return reply

    async def _forward(self, request: Request, forwarded: Forwarded) -> Reply:
        """Send a program's request."""
        body: object = forwarded.body
        if body is None:
            written = {"input": request.user} if forwarded.is_embedding else self.content(request, None)
            body = forwarded.options | _pruned(written, deep=False)
        path = embeddings.PATH if forwarded.is_embedding else self.path
        response = await self.transport.send(path, body, headers={"Content-Type": _JSON, **forwarded.headers})
        if response.status == 404:
            raise InputError(f"{self.failure(response)}; {await self._why_not_found()}")
        return self.read(response, embeddings.read_reply if forwarded.is_embedding else None)

    def ollama_details(self, reply: Reply) -> str | None:
        """Return the path at which the server describes a model, if a reply shows it to be Ollama."""
        return None

    async def _check_vision(self, path: str) -> None:
        """Refuse a text model, for which Ollama answers as if no image had been sent."""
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

    def read(self, response: Response, reader: Reader | None = None) -> Reply:
        """Return the reply in a response, or raise the failure that it stands for."""
        try:
            if response.status == 200:
                return self._read_success(response, reader or self.reply)
            return self._read_error(response)
        except Transient as failure:
            failure.status = failure.status or response.status
            if failure.status in _WRAPPED and not failure.wait:
                failure.cause = str(failure)
            raise

    def _read_success(self, response: Response, reader: Reader) -> Reply:
        try:
            reply = reader(response.json(), response.text)
        except MISSHAPEN:
            # Some services put an error's true status in the body of a 200.
            code = 402 if self.out_of_credit(response) else failures.error_of(response).get("code")
            if type(code) is int and 400 <= code < 500 and code != 408:
                return self._read_error(response._replace(status=code))
            raise self._no_reply(response, code if type(code) is int and 400 <= code < 600 else 200) from None
        self._has_replied = True
        # No prompt is empty and no text is free, so such counts are missing, not zero.
        metered = reply.usage and reply.usage.prompt and (reply.usage.output or not reply.text)
        return reply if metered else reply._replace(usage=None)

    def _no_reply(self, response: Response, status: int) -> Exception:
        """Explain a 200 that holds no reply. It may be charged for unless it is plain that no model ran."""
        cause = f"the response held no reply: {brief(response.text)}"
        if status != 200 or failures.shows_generation(response):
            return Transient(cause, status=status, billable=True)
        is_error = failures.is_error_body(response)
        if self._has_replied:
            return Transient(cause, billable=not is_error)
        said = f"{cause}; {self._check_address()}"
        if is_error and not failures.is_busy(response):
            overflow = failures.is_overflow(response)
            return Rejected(f"{self.where} rejected a request: {said}", cause, status, overflow=overflow)
        return Transient(said, reached=is_error)

    def _read_error(self, response: Response) -> Reply:
        if failures.is_filtered(response):
            return rejection_reply(response.status, brief(response.text))
        failure = self.failure(response)
        overflow = failures.is_overflow(response)
        # Every request carries the same options, so an error that names one needs no experiment.
        names_option = failures.error_of(response).get("param") in ("temperature", "top_p", "reasoning_effort")
        may_be_request = response.status >= 400 and response.status not in _NOT_THE_REQUEST and not names_option
        if isinstance(failure, InputError) and may_be_request:
            cause = failures.cause_of(response)
            if overflow:
                cause += f"; {failures.advice_for(response, self.model)}"
            raise Rejected(str(failure), cause, response.status, overflow=overflow)
        raise failure

    def failure(self, response: Response) -> Exception:
        """Return the error that a failed response stands for, with its cure."""
        status = response.status
        said = f"HTTP {status}: {failures.cause_of(response)}"
        if self.out_of_credit(response):
            return Stopped(f"{self.where} is out of credit or quota ({said})")
        if status == 401:
            said += f"; check the key in {self._variable}" if self._key else "; no key was sent; name one with key_env"
        elif status == 405:
            said += f"; {self._check_address()}"
        elif status != 429 and (advice := failures.advice_for(response, self.model)):
            said += f"; {advice}"
        if status in _WORTH_WAITING or (status >= 500 and not failures.is_overflow(response)):
            return Transient(said, response.retry_after, status=status, billable=status in _GATEWAY_TIMEOUTS)
        return InputError(f"{self.where} rejected a request: {said}")

    def _check_address(self) -> str:
        if self.home.endswith("/v1") and not self.endpoint.endswith("/v1"):
            return f"check the base URL, which most often ends in /v1, as in {self.endpoint}/v1"
        return "check the base URL"

    async def _why_not_found(self) -> str:
        with suppress(Transient, *MISSHAPEN):
            served = await self.served_names()
            if served and self.served_name not in served:
                return str(unknown("model", self.served_name, map(str, served)))
        return f"check the model's name, and {self._check_address()}"

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()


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
