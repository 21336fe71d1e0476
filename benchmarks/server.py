"""A loopback chat server with a fixed latency, in its own process so that its work is not timed as the client's."""

import asyncio
import json
import multiprocessing
import random
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web


@dataclass
class Refusals:
    """The requests that get an error: a random share of them, and those that find every place taken."""

    status: int = 503
    share: float = 0
    places: int = 10**9
    count: Any = field(default_factory=lambda: multiprocessing.RawValue("i", 0))


def _serve(listener: socket.socket, latency: float, refusals: Refusals) -> None:
    chance, places = random.Random(0), asyncio.Semaphore(refusals.places)

    async def complete(request: web.Request) -> web.Response:
        body = await request.read()
        if places.locked() or chance.random() < refusals.share:
            refusals.count.value += 1
            return web.json_response({"error": {"message": "Try again."}}, status=refusals.status)
        fields = json.loads(body)["response_format"]["json_schema"]["schema"]["properties"]
        countries = fields["country"]["enum"]
        answer = dict.fromkeys(fields, "My piece fits that flag.")
        answer["country"] = countries[zlib.crc32(body) % len(countries)]
        if latency:
            async with places:
                await asyncio.sleep(latency)
        choice = {"index": 0, "message": {"role": "assistant", "content": json.dumps(answer)}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": 320}
        about = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}
        return web.json_response({**about, "choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, sock=listener, backlog=1024, print=None, access_log=None)


@contextmanager
def serving(latency: float, refusals: Refusals | None = None) -> Iterator[str]:
    """Yield the base URL of a running server."""
    refusals = refusals or Refusals()
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener, latency, refusals))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()
            process.join()
