"""A loopback chat server with a fixed latency, in its own process so that its work is not timed as the client's."""

import asyncio
import json
import multiprocessing
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web


def _serve(listener: socket.socket, latency: float) -> None:
    async def complete(request: web.Request) -> web.Response:
        body = await request.read()
        fields = json.loads(body)["response_format"]["json_schema"]["schema"]["properties"]
        countries = fields["country"]["enum"]
        answer = dict.fromkeys(fields, "My piece fits that flag.")
        answer["country"] = countries[zlib.crc32(body) % len(countries)]
        if latency:
            await asyncio.sleep(latency)
        choice = {"index": 0, "message": {"role": "assistant", "content": json.dumps(answer)}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": 320}
        about = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}
        return web.json_response({**about, "choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, sock=listener, backlog=1024, print=None, access_log=None)


@contextmanager
def serving(latency: float) -> Iterator[str]:
    """Yield the base URL of a running server."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener, latency))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()
            process.join()
