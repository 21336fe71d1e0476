"""HTTP, for every route. The key is removed from whatever comes back."""

import json
import ssl
import time
import urllib.request
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import truststore

from swarmlens.models.retries import Transient
from swarmlens.text import brief

MAX_RESPONSE_BYTES = 20_000_000
# Local servers are given placeholders such as "x" or "EMPTY", and removing those would damage replies.
_SHORTEST_SECRET = 8


class Response(NamedTuple):
    status: int
    text: str
    retry_after: float = 0
    """Seconds that the service asks for, or 0."""

    def json(self) -> Any:
        """The body's value, or None if it is not JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return None


class Transport:
    def __init__(self, endpoint: str, headers: dict[str, str], key: str, timeout: float) -> None:
        self._endpoint = endpoint
        self._secrets = [key]
        url = urlsplit(endpoint)
        # aiohttp's own `trust_env` would repeat this look-up in a thread for every request.
        proxy = None if urllib.request.proxy_bypass(url.netloc) else urllib.request.getproxies().get(url.scheme)
        self._session = aiohttp.ClientSession(
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=30),
            connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
            proxy=None if is_loopback(endpoint) else proxy,
        )

    async def send(self, path: str, body: object = None, limit: int = MAX_RESPONSE_BYTES) -> Response:
        """POST JSON or a form, or GET without one. Redirects are not followed, so the key goes to one endpoint only."""
        sent: dict[str, Any] = {"data": body} if isinstance(body, aiohttp.FormData) else {"json": body}
        method, received = "GET" if body is None else "POST", bytearray()
        try:
            async with self._session.request(method, self._endpoint + path, allow_redirects=False, **sent) as reply:
                async for chunk in reply.content.iter_any():
                    received += chunk
                    if len(received) > limit:
                        raise Transient(f"a response was larger than {limit // 10**6} MB", billable=True)
        except (aiohttp.ClientError, TimeoutError) as error:
            reached = not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            said = brief(redact(str(error), self._secrets)) or "no reply in time"
            raise Transient(said, reached=reached, billable=reached) from None
        return Response(reply.status, redact(received.decode(errors="replace"), self._secrets), _wait(reply.headers))

    async def close(self) -> None:
        await self._session.close()


def _wait(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * unit
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return 0


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[key removed]").replace(secret.replace("/", "\\/"), "[key removed]")
    return text


def is_loopback(endpoint: str) -> bool:
    return urlsplit(endpoint).hostname in ("localhost", "127.0.0.1", "::1")
