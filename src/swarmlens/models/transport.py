"""JSON over HTTP, for every route. The key is removed from whatever comes back."""

import json
import ssl
import urllib.request
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import truststore

from swarmlens.models.retries import Transient

MAX_RESPONSE_BYTES = 20_000_000
# Local servers are given placeholders such as "x" or "EMPTY", and removing those would damage replies.
_SHORTEST_SECRET = 8


class Response(NamedTuple):
    status: int
    text: str
    retry_after: float
    """Seconds that the service asks for, or 0."""

    def json(self) -> Any:
        """The body's value, or None if it is not JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return None


class Transport:
    def __init__(self, endpoint: str, headers: dict[str, str], secret: str, timeout: float) -> None:
        self._endpoint = endpoint
        self._spellings = set()
        if len(secret) >= _SHORTEST_SECRET:
            self._spellings = {secret, secret.replace("/", "\\/")}
        url = urlsplit(endpoint)
        # aiohttp's own `trust_env` would repeat this look-up in a thread for every request.
        proxy = None if urllib.request.proxy_bypass(url.netloc) else urllib.request.getproxies().get(url.scheme)
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", **headers},
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=30),
            connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
            proxy=None if is_loopback(endpoint) else proxy,
        )

    async def send(self, path: str, body: object = None) -> Response:
        """POST `body`, or GET without one. Redirects are not followed, so the key goes to one endpoint only."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        received = bytearray()
        try:
            async with self._session.request(method, self._endpoint + path, data=data, allow_redirects=False) as reply:
                async for chunk in reply.content.iter_any():
                    received += chunk
                    if len(received) > MAX_RESPONSE_BYTES:
                        raise Transient(f"a response was larger than {MAX_RESPONSE_BYTES // 10**6} MB")
        except (aiohttp.ClientError, TimeoutError) as error:
            reached = not isinstance(error, aiohttp.ClientConnectorError)
            raise Transient(self._redact(str(error) or "no reply in time"), reached=reached) from None
        wait = reply.headers.get("Retry-After", "")
        seconds = float(wait) if wait.replace(".", "", 1).isdecimal() else 0
        return Response(reply.status, self._redact(received.decode(errors="replace")), seconds)

    def _redact(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "[key removed]")
        return text

    async def close(self) -> None:
        await self._session.close()


def is_loopback(endpoint: str) -> bool:
    return urlsplit(endpoint).hostname in ("localhost", "127.0.0.1", "::1")
