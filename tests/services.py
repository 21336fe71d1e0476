"""One loopback server that speaks every wire format, batches included, keeps its own accounts, and injects faults."""

import asyncio
import hashlib
import itertools
import json
import random
import time
from datetime import UTC, datetime

from aiohttp import web
from standin import StandIn, failure
from wires import PROMPT_TOKENS, ROUTES, BadRequest, Call, call, check_history, pack, read_chat, signature_of

__all__ = ["ROUTES", "Services", "answer_to", "call", "pack", "unpack"]


def unpack(route, body):
    """Return the system prompt, latest question, images and schema of a request."""
    chat = read_chat(route, body)
    return chat.system, chat.question.text, chat.question.images, chat.schema


def answer_to(route, body):
    """A function of all that the model sees, and so the same on every route."""
    *seen, schema = unpack(route, body)
    number = int.from_bytes(hashlib.sha256(json.dumps(seen).encode()).digest()[:4])
    if schema is None:
        return f"note {number}"
    fields = schema["properties"]
    return json.dumps(
        {n: f["enum"][number % len(f["enum"])] if "enum" in f else f"note {number}" for n, f in fields.items()}
    )


class Services(StandIn):
    """`respond(route, body)` gives a response's body or a response. `billed` counts the replies that were generated."""

    def __init__(self):
        super().__init__()
        self.respond = lambda route, body: pack(route, answer_to(route, body))
        self.faults = 0
        self.billed = self.injected = 0
        self.batches = {}
        self.files = {}
        self.hold_batches = False
        self.on_create = lambda: None
        self.before_reply = lambda: asyncio.sleep(0)
        self.item = lambda route, body: self.respond(route, body)
        self.chats = []
        """Each request that `script` answered, in a form that is the same on every wire."""
        self._issued = set()
        self._chance = random.Random(0)
        self._names = itertools.count()

    def script(self, model):
        """Play `model(chat)` on every wire and in batches, and answer 400 to a history that breaks a service's rules.

        It gets a `wires.Chat`, and returns a text, a `call(name, **arguments)`, or a list of a text and calls:

            services.script(lambda chat: f"It is {chat.results[0]}." if chat.results else call("add", a=1, b=2))
        """

        def respond(route, body):
            try:
                chat = read_chat(route, body)
                check_history(chat, self._issued)
            except BadRequest as error:
                return failure(400, str(error), type="invalid_request_error")
            self.chats.append(chat)
            said = model(chat)
            parts = said if isinstance(said, list) else [said]
            text = "".join(part for part in parts if isinstance(part, str))
            calls = [part for part in parts if isinstance(part, Call)]
            if calls:
                self._issued.add(signature_of(text, calls))
            # The prompt grows with the history, and the ids of calls differ with it.
            return pack(route, text, prompt=PROMPT_TOKENS + 10 * (len(chat.messages) - 1), calls=calls)

        self.respond = respond

    def base(self, route):
        if route == "responses":
            return self.base("openai")
        version = "/v1" if route.startswith("open") else ""
        return self.url.replace("/v1", f"/{route}{version}")

    def application(self):
        app = web.Application(client_max_size=2**28, middlewares=[self._unreliable])
        app.add_routes(
            [
                web.post("/{route:openai|openrouter}/v1/chat/completions", self._call),
                web.post("/openai/v1/{route:responses}", self._call),
                web.post("/{route:anthropic}/v1/messages", self._call),
                web.post("/{route:gemini}/v1beta/models/{model}:generateContent", self._call),
                web.post("/{route:ollama}/api/chat", self._call),
                web.post("/openai/v1/files", self._upload),
                web.get("/openai/v1/files/{id}/content", self._download),
                web.get("/anthropic/v1/messages/batches/{id}/results", self._download),
            ]
        )
        for path in ("/{route:openai}/v1/batches", "/{route:anthropic}/v1/messages/batches"):
            app.add_routes(
                [web.post(path, self._create), web.get(path, self._list), web.get(path + "/{id}", self._state)]
            )
        return app

    @web.middleware
    async def _unreliable(self, request, handler):
        if request.content_type == "application/json":
            await request.read()
        self.headers.append(request.headers)
        if self._chance.random() >= self.faults:
            return await handler(request)
        self.injected += 1
        fault = self._chance.choice(
            [429, 500, 502, 503, 529, "hang up", "lose the reply", "half a reply", "html", "error in 200"]
        )
        said = {"error": {"message": f"Trouble with {list(request.headers.values())}", "code": 502}}
        if isinstance(fault, int):
            return web.json_response(said, status=fault, headers={"retry-after-ms": "5"})
        if fault in ("html", "error in 200"):
            return web.Response(body=b"<html>\xff\xfe") if fault == "html" else web.json_response(said)
        if fault != "hang up":
            whole = await handler(request)
            if fault == "half a reply":
                return web.Response(body=whole.body[: len(whole.body) // 2])
        request.transport.abort()
        return web.Response()

    async def _call(self, request):
        body = await request.json()
        self.requests.append(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            response = self.respond(request.match_info["route"], body)
            if isinstance(response, web.Response):
                return response
            self.billed += 1
            await asyncio.sleep(self.latency(body))
            await self.before_reply()
        finally:
            self.in_flight -= 1
        return web.json_response(response)

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        self.files[name := f"file-{next(self._names)}"] = form["file"].file.read().decode()
        return web.json_response({"id": name})

    async def _download(self, request):
        return web.Response(text=self.files[request.match_info["id"]])

    async def _create(self, request):
        route, order, name = request.match_info["route"], await request.json(), f"batch_{next(self._names)}"
        if route == "openai":
            entries = [json.loads(line) for line in self.files[order["input_file_id"]].splitlines()]
            assert {(entry["method"], entry["url"]) for entry in entries} == {("POST", order["endpoint"])}
        else:
            entries = order["requests"]
        assert len({entry["custom_id"] for entry in entries if len(entry["custom_id"]) <= 64}) == len(entries)
        lines = [self._result(route, entry) for entry in reversed(entries)]
        self.files[name] = "".join(json.dumps(line) + "\n" for line in lines)
        self.batches[name] = {
            "route": route,
            "size": len(entries),
            "time": time.time(),
            "metadata": order.get("metadata"),
        }
        response = self.on_create()
        response = await response if asyncio.iscoroutine(response) else response
        return web.json_response(self._described(name)) if response is None else response

    def _result(self, route, entry):
        """`item` gives a body, or the status of a failure, or "expired"."""
        wire = "responses" if entry.get("url") == "/v1/responses" else route
        result = self.item(wire, entry["body" if route == "openai" else "params"])
        result = result.status if isinstance(result, web.Response) else result
        self.billed += isinstance(result, dict)
        error = {"error": {"type": "invalid_request_error" if result == 400 else "api_error", "message": "Bad item."}}
        if route == "openai":
            status, body = (200, result) if isinstance(result, dict) else (result, error)
            return {
                "custom_id": entry["custom_id"],
                "response": None if result == "expired" else {"status_code": status, "body": body},
            }
        kind = "succeeded" if isinstance(result, dict) else "expired" if result == "expired" else "errored"
        return {"custom_id": entry["custom_id"], "result": {"type": kind, "message": result, "error": error}}

    def _described(self, name):
        batch = self.batches[name]
        if batch["route"] == "openai":
            state = {"status": "in_progress"} if self.hold_batches else {"status": "completed", "output_file_id": name}
            return {
                "id": name,
                "created_at": int(batch["time"]),
                "metadata": batch["metadata"],
                **state,
                **batch.get("override", {}),
            }
        return {
            "id": name,
            "created_at": datetime.fromtimestamp(batch["time"], UTC).isoformat().replace("+00:00", "Z"),
            "processing_status": "in_progress" if self.hold_batches else "ended",
            "request_counts": {"processing": batch["size"], "succeeded": 0},
        }

    async def _list(self, request):
        """Two to a page, newest first."""
        names = [
            name for name, batch in reversed(self.batches.items()) if batch["route"] == request.match_info["route"]
        ]
        after = request.query.get("after" if request.match_info["route"] == "openai" else "after_id")
        names = names[names.index(after) + 1 :] if after else names
        return web.json_response({"data": [self._described(name) for name in names[:2]], "has_more": len(names) > 2})

    async def _state(self, request):
        name = request.match_info["id"]
        return web.json_response(self._described(name)) if name in self.batches else web.Response(status=404)
