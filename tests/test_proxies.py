"""Proxies, certificates and redirects, with a loopback proxy and a loopback TLS server."""

import asyncio
import base64
import os
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme
from aiohttp import web
from services import Services
from standin import StandIn, failure

import swarmlens
from swarmlens.models.routes import http, transport

KEY = "FAKE/KEY+123=456"
PASSWORD = "FAKE-PASSWORD"


class BehindProxy(Services):
    """Serves over TLS too, and runs a proxy that tunnels to that port alone and keeps every byte that it is sent."""

    def __init__(self, authority):
        super().__init__()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self.overheard = b""
        self.proxy_status = 200

    async def _start(self):
        await super()._start()
        self.plain_url = self.url
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self._port = self._runner.addresses[1][1]
        self.url = f"https://127.0.0.1:{self._port}/v1"
        self._proxy = await asyncio.start_server(self._tunnel, "127.0.0.1", 0)
        self.proxy = f"127.0.0.1:{self._proxy.sockets[0].getsockname()[1]}"

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._proxy.close)
        super().__exit__()

    async def _tunnel(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.overheard += head
        writer.write(f"HTTP/1.1 {self.proxy_status} Proxy\r\n\r\n".encode())
        if self.proxy_status == 200:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._relay(reader, far_writer), self._relay(far_reader, writer))
        writer.close()

    async def _relay(self, reader, writer):
        with suppress(ConnectionError):
            while chunk := await reader.read(2**16):
                self.overheard += chunk
                writer.write(chunk)
        writer.close()


@pytest.fixture
def services(monkeypatch):
    """The services as if on another machine, with a certificate that is trusted and a key that is set."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("authority.pem").resolve()))
    monkeypatch.setenv("TEST_KEY", KEY)
    for module in (http, transport):
        monkeypatch.setattr(module, "is_loopback", lambda endpoint: False)
    with BehindProxy(authority) as server:
        yield server


@pytest.fixture
def call(via):
    """Make two calls with the key."""

    def run(route="openai", **options):
        return via(route, key_env="TEST_KEY", protocol="broadcast", agents=1, rounds=1, yes=True, **options)

    return run


@pytest.mark.parametrize(
    ("route", "variable", "prefix", "batch"),
    [
        ("openai", "HTTPS_PROXY", "http://", False),
        ("openai", "HTTPS_PROXY", "http://", True),
        ("anthropic", "https_proxy", "", False),
        ("gemini", "ALL_PROXY", "http://", False),
    ],
)
def test_the_key_passes_through_a_proxy_unseen(call, services, monkeypatch, route, variable, prefix, batch):
    monkeypatch.setenv(variable, prefix + services.proxy)
    assert call(route, batch=batch).summary["answered_replies"][0] == 2
    assert services.overheard.startswith(b"CONNECT 127.0.0.1:")
    assert KEY.encode() not in services.overheard
    assert all(KEY in " ".join(headers.values()) for headers in services.headers)


def test_no_proxy_is_heeded(call, services, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", services.proxy)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    call()
    assert (services.overheard, services.billed) == (b"", 2)


def test_a_key_is_not_sent_through_a_proxy_unencrypted(call, services, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", services.proxy)
    with pytest.raises(swarmlens.InputError, match=r"could read the key.*NO_PROXY"):
        call(base_url=services.plain_url)
    assert not services.overheard


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("status", "cure"), [(407, "USER:PASSWORD"), (403, "NO_PROXY"), (502, "NO_PROXY")])
def test_a_proxy_that_refuses_costs_nothing_and_its_password_is_not_shown(call, services, monkeypatch, status, cure):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{PASSWORD}@{services.proxy}")
    services.proxy_status = status
    with pytest.raises(swarmlens.SwarmLensError, match=f"proxy answered HTTP {status}.*{cure}") as raised:
        call(price=(1, 1), out="study")
    assert base64.b64encode(f"me:{PASSWORD}".encode()) in services.overheard
    assert PASSWORD not in str(raised.value)
    assert swarmlens.load("study").table("spending").is_empty()


@pytest.mark.parametrize("proxy", ["socks5://me:{}@127.0.0.1:{}", "http://me:{}@127.0.0.1:{}x"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_quoted(call, services, monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy.format(PASSWORD, services.proxy.partition(":")[2]))
    with pytest.raises(swarmlens.InputError, match="ALL_PROXY must name an HTTP proxy") as raised:
        call()
    assert PASSWORD not in str(raised.value)


def test_an_unknown_certificate_stops_the_run_and_names_the_cure(call, services):
    trustme.CA().cert_pem.write_to_path("authority.pem")
    with pytest.raises(swarmlens.InputError, match=r"not trusted.*SSL_CERT_FILE"):
        call()
    assert not services.headers


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_named_and_not_followed(ask, server, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with StandIn() as other:
        server.reply = lambda body: failure(status, "Moved.", {"Location": f"{other.url}/chat/completions?t=TOKEN"})
        with pytest.raises(swarmlens.InputError, match=f"redirects to {other.url}/chat/completions,"):
            ask()
    assert not other.headers


@pytest.mark.parametrize("spelling", [KEY, quote(KEY), quote(KEY, safe=""), KEY.replace("/", "\\/")])
def test_an_echoed_key_is_removed_however_it_is_spelled(ask, server, monkeypatch, spelling):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.reply = lambda body: web.Response(status=401, text=f'{{"error": "Unknown: {spelling}."}}')
    with pytest.raises(swarmlens.InputError, match=r"Unknown: \[key removed\]\."):
        ask()


def test_azures_older_address_is_refused_with_the_one_that_works(ask, server):
    with pytest.raises(swarmlens.InputError, match="/openai/v1"):
        ask(base_url=f"{server.url}/openai/deployments/mine?api-version=2024-10-21")
