"""A tool loop on one route, with nothing above the route."""

import asyncio
import json
from typing import Literal

import numpy as np
from answer_types import Colour, Point
from pydantic import BaseModel

from swarmlens.models.model import Model
from swarmlens.models.request import ChatMessage, Picture, Request, ToolSpec
from swarmlens.models.routes import route_of
from swarmlens.store.batches import Batch


class Paint(BaseModel):
    colour: Colour
    at: Point | None = None
    brush: Literal["wide", "fine"] = "fine"


TOOLS = (
    ToolSpec("look", "Look around.", '{"type": "object", "properties": {}}'),
    ToolSpec("paint", "Paint a spot.", json.dumps(Paint.model_json_schema())),
)
PICTURES = tuple(Picture(np.full((2, 2, 3), shade, np.uint8)) for shade in (0, 255))
OPENING = (ChatMessage("system", "Be brief."), ChatMessage("user", "Paint it.", PICTURES[:1]))


def route_at(services, route, name="m", **options):
    return route_of(Model(name="m", route=f"{route}:{name}", base_url=services.base(route), max_tokens=99, **options))


async def _send_in_batch(route, request):
    desk, batch = route.batches, Batch(1, "m", "token", 0, None)
    order = await desk.order(batch, {"call": json.dumps(route.body(request, route.parameters(0)))})
    created = await desk.fetch(desk.path, order)
    return (await desk.wait_for(batch._replace(remote=created["id"]), ["call"]))["call"]


def send(route, request, batched=False):
    async def once():
        await route.open()
        try:
            return await (_send_in_batch(route, request) if batched else route.send(request, route.parameters(0)))
        finally:
            await route.close()

    return asyncio.run(once())


def converse(route, messages=OPENING, schema=None, batched=False):
    """Run tools until the model answers, and return the history. `paint` always fails."""
    while True:
        reply = send(route, Request(messages, TOOLS, schema), batched)
        messages = (*messages, ChatMessage.from_reply(reply))
        if not reply.tool_calls:
            return messages
        for made in reply.tool_calls:
            failed = made.name == "paint"
            result = "Error: no paint is left" if failed else "a wall"
            messages = (*messages, ChatMessage("tool", result, tool_call_id=made.id, is_error=failed))
