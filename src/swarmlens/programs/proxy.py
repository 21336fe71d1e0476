"""The server on 127.0.0.1 that one run of a program takes for its model service."""

import asyncio
import hmac
import json
import re
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from aiohttp import web

from swarmlens.errors import InputError
from swarmlens.models.routes.base import MISSHAPEN
from swarmlens.programs.requests import SCRATCH_NAME, SCRATCH_PREFIX, WIRES, Ignored, ProgramRequest
from swarmlens.store.journal import Reply
from swarmlens.store.rejected import cause_in
from swarmlens.text import brief

AGENT_HEADER = "X-SwarmLens-Agent"
MAX_REQUEST_BYTES = 64_000_000
_AGENT_IN_PATH = re.compile(r"/agents/([^/]+)/")
_PASSED_ON = ("anthropic-beta", "anthropic-version", "openai-beta", "openai-organization", "openai-project")


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(eq=False)
class _Exchange:
    """One reply, on its way or waiting to be fetched."""

    asker: web.BaseRequest | None
    """None once it has been delivered."""
    fetching: "asyncio.Task[object] | None"
    """The task that serves the request's first try, for as long as it waits for the reply."""
    reply: Reply | None = None

    @property
    def is_abandoned(self) -> bool:
        if self.asker is None:
            return False
        return self.asker.transport is None or self.asker.transport.is_closing()


class Proxy:
    def __init__(
        self, answer: Callable[[ProgramRequest, int], Awaitable[Reply]], ignored: Ignored, scratch_name: str
    ) -> None:
        """`answer` is given each new request, with how many replies that same request has had."""
        self.token = f"swarmlens-{secrets.token_hex(16)}"
        self.refusal: str | None = None
        """Why the latest request that reached no model was refused."""
        self.refused_last = False
        """Whether no request has been served since."""
        self._answer, self._ignored, self._scratch_name = answer, ignored, scratch_name
        self._exchanges = defaultdict[str, list[_Exchange]](list)
        self._abandonable = defaultdict[str, list[_Exchange]](list)
        """Those that have not been delivered."""
        self._pending: set[asyncio.Task[object]] = set()
        self._last_reply = time.monotonic()
        self._failure: BaseException | None = None
        self._failed = asyncio.Event()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Listen, and yield the address. On leaving, wait for any calls still under way, and raise their error."""
        server = web.Server(self._handle, access_log=None, handler_cancellation=False)
        listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0, backlog=1_024)
        try:
            yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            listener.close()
            while self._pending and not self._failure:
                await asyncio.wait(self._pending, return_when=asyncio.FIRST_COMPLETED)
            if self._failure:
                raise self._failure
        finally:
            listener.close()
            for task in self._pending:
                task.cancel()  # The client still stores a reply that is already paid for.
            server.pre_shutdown()
            await server.shutdown(timeout=1)

    async def until_idle(self, seconds: float) -> None:
        """Return once the program has had no call under way for so long. Raise the error that breaks a call."""
        self._last_reply = time.monotonic()
        while (left := seconds if self._pending else self._last_reply + seconds - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._failed.wait(), left)
            if self._failure:
                raise self._failure

    async def _handle(self, asker: web.BaseRequest) -> web.Response:
        try:
            request = await self._read(asker)
        except _Refusal as refusal:
            self.refusal, self.refused_last = str(refusal), True
            return _error(refusal.status, f"SwarmLens refused this request: {refusal}")
        except ConnectionError:
            return _error(400, "the request broke off")
        self.refused_last = False
        exchange = self._retried(request, asker) or await self._fetch(request, asker)
        if exchange.fetching:
            await asyncio.wait([exchange.fetching])
        if exchange.reply is None or self._failure:
            return _error(400, "SwarmLens has stopped this run")
        if exchange.asker is asker and not exchange.is_abandoned:
            exchange.asker = None
            self._abandonable[request.hash].remove(exchange)
        try:
            return self._respond(request, exchange.reply)
        except MISSHAPEN as error:
            self._fail(InputError(f"a reply of {request.model} cannot be passed on as a stream ({error!r})"))
            return _error(400, "SwarmLens has stopped this run")

    async def _read(self, asker: web.BaseRequest) -> ProgramRequest:
        headers = asker.headers
        offered = (headers.get("Authorization", "").removeprefix("Bearer "), headers.get("x-api-key", ""))
        if not any(hmac.compare_digest(key.encode(errors="replace"), self.token.encode()) for key in offered):
            raise _Refusal(
                401, "its key is not the one that the program was given in OPENAI_API_KEY or ANTHROPIC_API_KEY"
            )
        wire = next((wire for wire in WIRES if asker.path.endswith(wire.path)), None)
        if wire is None or asker.method != "POST":
            known = ", ".join(wire.name for wire in WIRES)
            raise _Refusal(404, f"{asker.method} {brief(asker.path)} is none of {known}")
        raw = bytearray()
        while not asker.content.at_eof():
            raw += await asker.content.readany()
            if len(raw) > MAX_REQUEST_BYTES:
                raise _Refusal(413, f"it is larger than the limit of {MAX_REQUEST_BYTES // 10**6} MB")
        in_path = _AGENT_IN_PATH.search(asker.path)
        stated = headers.get(AGENT_HEADER) or (in_path and in_path[1])
        name = brief(stated) if stated else ""
        passed_on = {header: headers[header] for header in _PASSED_ON if header in headers}
        try:
            request = ProgramRequest(wire, bytes(raw), name, passed_on, self._ignored)
            is_whole = request.incoming.messages and request.body["model"].strip()
        except MISSHAPEN:
            is_whole = False
        if not is_whole:
            raise _Refusal(400, f"its body is not a request of {wire.name} with a model and a message")
        if request.body.get("background"):
            raise _Refusal(400, "a reply cannot be recorded in the background")
        return request

    def _retried(self, request: ProgramRequest, asker: web.BaseRequest) -> _Exchange | None:
        """Return the exchange of a request's first try, if the request is a retry."""
        earlier, undelivered = self._exchanges[request.hash], self._abandonable[request.hash]
        for exchange in undelivered:
            if exchange.is_abandoned:
                exchange.asker = asker
                return exchange
        # The makers' SDKs say when they try again, as they do if a reply came just as they gave up on it.
        if earlier and not undelivered and asker.headers.get("x-stainless-retry-count", "0") != "0":
            return earlier[-1]
        return None

    async def _fetch(self, request: ProgramRequest, asker: web.BaseRequest) -> _Exchange:
        """Get a new reply. aiohttp gives each request a task, and lets it go on if the program hangs up."""
        task = asyncio.current_task()
        assert task
        exchange, count = _Exchange(asker, task), len(self._exchanges[request.hash])
        self._exchanges[request.hash].append(exchange)
        self._abandonable[request.hash].append(exchange)
        self._pending.add(task)
        try:
            exchange.reply = await self._answer(request, count)
        except Exception as error:
            self._fail(error)
        finally:
            exchange.fetching = None
            self._pending.discard(task)
            self._last_reply = time.monotonic()
        return exchange

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._failed.set()

    def _respond(self, request: ProgramRequest, reply: Reply) -> web.Response:
        text = reply.response
        if text.startswith('{"status": ') and (cause := cause_in(text)):
            status = json.loads(text)["status"]
            return _error(status if status in range(400, 500) else 400, cause)
        if SCRATCH_PREFIX in text:  # A stored reply can name a file in the copy that an earlier run had.
            text = SCRATCH_NAME.sub(self._scratch_name, text)
        if not request.body.get("stream"):
            return web.Response(body=text.encode(), content_type="application/json")
        events = request.wire.format.write_stream(json.loads(text), request.body)
        return web.Response(body="".join(events).encode(), content_type="text/event-stream")


def _error(status: int, message: str) -> web.Response:
    """Return an error that both makers' SDKs read, and that neither tries again."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})
