"""How a call is identified, and how it is written down."""

import json
import re
from functools import lru_cache

from swarmlens.models.model import Model
from swarmlens.models.parsing import without_limit_note
from swarmlens.models.request import ChatMessage, Request, ToolSpec
from swarmlens.models.routes.base import Json, Route
from swarmlens.store.database import Database
from swarmlens.store.histories import Histories, StoredMessage
from swarmlens.store.journal import Address, Call
from swarmlens.text import digest

KEY_VERSION = 1
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def call_key(model: Model, address: Address, request: Request) -> bytes:
    """Identify a call by all that the model sees, and by which draw it is."""
    if request.forwarded:
        # Its kind holds its hash and its count. Its agent's number and its step can depend on when it arrived.
        return digest([KEY_VERSION, model.identity, address.seed, address.draw, address.kind, address.attempt])
    if request.is_single_turn:
        # Users' folders hold keys of this form, so it never changes.
        question = request.messages[-1]
        user = without_limit_note(question.text) if address.attempt else question.text
        pictures = [picture.hash for picture in question.pictures]
        return digest([KEY_VERSION, model.identity, address, request.system, user, pictures, request.schema])
    messages = "".join([message.hash for message in request.messages])
    tools = "".join([tool.hash for tool in request.tools])
    return digest([KEY_VERSION, model.identity, address, messages, tools, request.schema])


def parameters_of(route: Route, address: Address, request: Request) -> Json:
    if request.forwarded:
        return request.forwarded.options
    return route.parameters(seed=int.from_bytes(digest(address)[:4]) >> 1)


def stored_call(database: Database, route: Route, address: Address, request: Request, parameters: Json) -> Call:
    """Return a call as the journal holds it, after storing any chat history that it refers to."""
    sent = (address, route.model.name, route.endpoint, json.dumps(parameters))
    schema = route.sent_schema(request) or ""
    if _fits_in_a_row(request):
        pictures = {picture.hash: picture.png for picture in request.pictures}
        return Call(*sent, request.system, request.user, pictures, schema)

    def spell(position: int) -> StoredMessage:
        message = request.messages[position]
        for picture in message.pictures:
            database.put(picture.png, picture.hash)
        return stored_message(message)

    history = Histories(database).put([message.hash for message in request.messages], spell)
    return Call(*sent, "", "", {}, schema, history, spelled_tools(request.tools))


def _fits_in_a_row(request: Request) -> bool:
    """Say whether a request is a single turn that UTF-8 can hold. One that quotes a model may hold half an emoji."""
    if request.forwarded or not request.is_single_turn:
        return False
    return all(message.text.isascii() or not _SURROGATE.search(message.text) for message in request.messages)


def stored_message(message: ChatMessage) -> StoredMessage:
    pictures = [picture.hash for picture in message.pictures]
    return StoredMessage(
        message.role, message.text, pictures, message.tool_calls, message.tool_call_id, message.is_error, message.native
    )


@lru_cache(maxsize=256)
def spelled_tools(tools: tuple[ToolSpec, ...]) -> str | None:
    if not tools:
        return None
    return json.dumps([{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools])
