"""A loopback server that speaks OpenAI's Chat Completions, and stands in for a model."""

import asyncio
import hashlib
import json
import re
import threading

from aiohttp import web


def text_of(body):
    """The user's message of a request."""
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def images_of(body):
    content = body["messages"][-1]["content"]
    return [] if isinstance(content, str) else [part["image_url"] for part in content if part["type"] == "image_url"]


def fields_of(body):
    return body["response_format"]["json_schema"]["schema"]["properties"]


def answer(body, country, note="It looks that way."):
    """A valid reply that names a country."""
    return json.dumps({name: country if name == "country" else note for name in fields_of(body)})


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return {"model": "stand-in-1", "choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


def failure(status, message, headers=None, **error):
    return web.json_response({"error": {"message": message, **error}}, status=status, headers=headers)


def number_of(body):
    return int.from_bytes(hashlib.sha256(json.dumps(body["messages"]).encode()).digest()[:4])


def by_request(body):
    """An answer that is a function of the request, and changes with any change to it."""
    countries = fields_of(body)["country"]["enum"]
    return answer(body, countries[number_of(body) % len(countries)], f"note {number_of(body)}")


def follower(body):
    """Repeats what it has heard most, so that games reach consensus and stop early."""
    heard = re.findall(r"^- ([^:\n]+)", text_of(body), re.MULTILINE)
    return answer(body, max(heard, key=heard.count), f"note {number_of(body)}") if heard else by_request(body)


class StandIn:
    """`reply` maps a request's body to the reply's text, to a whole body, or to a response. It may be async."""

    def __init__(self, reply=by_request):
        self.reply = reply
        self.latency = lambda body: 0
        self.requests = []
        self.headers = []
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def application(self):
        app = web.Application(client_max_size=2**24)
        app.add_routes([web.post("/v1/chat/completions", self._complete), web.get("/v1/models", self._models)])
        return app

    async def _start(self):
        self._runner = web.AppRunner(self.application(), shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _models(self, _):
        return web.json_response({"data": [{"id": "stand-in"}, {"id": "another"}]})

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.reply(body)
            reply = await reply if asyncio.iscoroutine(reply) else reply
            await asyncio.sleep(self.latency(body))
        finally:
            self.in_flight -= 1
        if isinstance(reply, web.Response):
            return reply
        return web.json_response(completion(reply) if isinstance(reply, str) else reply)
