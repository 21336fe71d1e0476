"""HTTP, for every route. The key goes to its endpoint alone, and is removed from whatever comes back."""

import json
import re
import ssl
import time
import urllib.request
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import aiohttp
import truststore

from swarmlens.errors import InputError
from swarmlens.models.keys import REMOVED
from swarmlens.models.model import is_http_url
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
        """Return the body's value, or None if it is not JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return None


class Transport:
    def __init__(self, endpoint: str, headers: dict[str, str], key: str, timeout: float) -> None:
        self._endpoint = endpoint
        # These go with each request. aiohttp would copy a session's headers into the CONNECT that a proxy reads.
        self._headers = headers
        self._proxy = _find_proxy(endpoint)
        if self._proxy and is_secret(key) and urlsplit(endpoint).scheme == "http":
            raise InputError(
                f"the proxy could read the key for {endpoint}, which is not encrypted; "
                f"use an https:// address, or add {urlsplit(endpoint).hostname} to NO_PROXY"
            )
        self._secrets = [key, unquote(urlsplit(self._proxy or "").password or "")]
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=30),
            connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
            proxy=self._proxy,
        )

    async def send(
        self, path: str, body: object = None, limit: int = MAX_RESPONSE_BYTES, headers: Mapping[str, str] | None = None
    ) -> Response:
        """POST JSON or a form, or GET without one. Redirects are not followed, so the key goes to one endpoint only."""
        payload: dict[str, Any] = {"data": body} if isinstance(body, aiohttp.FormData | bytes) else {"json": body}
        method = "GET" if body is None else "POST"
        sent = {**self._headers, **headers} if headers else self._headers
        received = bytearray()
        try:
            async with self._session.request(
                method, self._endpoint + path, headers=sent, allow_redirects=False, **payload
            ) as reply:
                async for chunk in reply.content.iter_any():
                    received += chunk
                    if len(received) > limit:
                        raise Transient(f"a response was larger than {limit // 10**6} MB", billable=True)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._explain(error) from None
        text = received.decode(errors="replace")
        if 300 <= reply.status < 400:
            target = reply.headers.get("Location", "another address").partition("?")[0]
            text = f"it redirects to {target}, and redirects are not followed; if you trust it, correct the base URL"
        return Response(reply.status, redact(text, self._secrets), _read_wait(reply.headers))

    def _explain(self, error: Exception) -> Exception:
        """Turn a failure to get any response into an error that names its cure."""
        said = brief(redact(str(error), self._secrets)) or "no reply in time"
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return InputError(
                f"the certificate of {error.host} is not trusted ({brief(error.certificate_error)}); if your "
                "organisation signs its own certificates, set SSL_CERT_FILE to the PEM file of its authority"
            )
        if isinstance(error, aiohttp.ClientHttpProxyError):
            # The error's own text holds the proxy's address, password included.
            said = f"the proxy answered HTTP {error.status} when asked for {urlsplit(self._endpoint).hostname}"
            if error.status == 407:
                return InputError(f"{said}; give its login as HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT")
            return Transient(f"{said}; check HTTPS_PROXY and NO_PROXY", reached=False)
        if isinstance(error, aiohttp.ClientProxyConnectionError):
            return Transient(f"its proxy cannot be reached: {said}; check HTTPS_PROXY and NO_PROXY", reached=False)
        if isinstance(error, aiohttp.ClientConnectorSSLError):
            return Transient(f"{said}; if the server does not use TLS, its address starts with http://", reached=False)
        reached = not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        return Transient(said, reached=reached, billable=reached)

    async def close(self) -> None:
        await self._session.close()


def _find_proxy(endpoint: str) -> str | None:
    """Return the proxy that the environment names. aiohttp's `trust_env` would look it up anew for every request."""
    url = urlsplit(endpoint)
    if is_loopback(endpoint) or urllib.request.proxy_bypass(url.netloc):
        return None
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    proxy = proxies.get(scheme, "").strip()
    if not proxy:
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if not is_http_url(proxy):
        raise InputError(
            f"{scheme.upper()}_PROXY must name an HTTP proxy, as in http://proxy.example.org:3128 (SOCKS is not "
            f"supported); to go without one, add {url.hostname} to NO_PROXY"
        )
    return proxy


def _read_wait(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * unit
    if date := headers.get("retry-after"):
        with suppress(ValueError, OverflowError):
            return max(parsedate_to_datetime(date).timestamp() - time.time(), 0)
    return 0


def is_secret(key: str) -> bool:
    return len(key) >= _SHORTEST_SECRET


def redact(text: str, secrets: Iterable[str]) -> str:
    """Remove each secret, whether it is spelled plainly, as in JSON or as in a URL."""
    for secret in filter(is_secret, secrets):
        text = _spellings(secret).sub(REMOVED, text)
    return text


@lru_cache(maxsize=64)
def _spellings(secret: str) -> re.Pattern[str]:
    """Match a secret however each sign is escaped. Some servers' JSON spells even `+` and `=` by number."""

    def spell(sign: str) -> str:
        if sign.isascii() and sign.isalnum():
            return sign
        escaped = rf"\\{{1,2}}u{ord(sign):04x}|{re.escape(json.dumps(sign)[1:-1])}|{re.escape(quote(sign, safe=''))}"
        return rf"(?i:\\{{0,3}}{re.escape(sign)}|{escaped})"

    return re.compile("".join(map(spell, secret)))


def is_loopback(endpoint: str) -> bool:
    return urlsplit(endpoint).hostname in ("localhost", "127.0.0.1", "::1")
