"""How a call is identified, and how it is written down."""

import json

from swarmlens.models.model import Model
from swarmlens.models.parsing import without_limit_note
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json, Route
from swarmlens.store.journal import Address, Call
from swarmlens.text import digest

KEY_VERSION = 1


def call_key(model: Model, address: Address, request: Request) -> bytes:
    """Identify a call by all that the model sees, and by which draw it is."""
    if request.is_single_turn:
        # Users' folders hold keys of this form, so it never changes.
        question = request.messages[-1]
        user = without_limit_note(question.text) if address.attempt else question.text
        pictures = [picture.hash for picture in question.pictures]
        return digest([KEY_VERSION, model.identity, address, request.system, user, pictures, request.schema])
    messages = "".join([message.hash for message in request.messages])
    tools = "".join([tool.hash for tool in request.tools])
    return digest([KEY_VERSION, model.identity, address, messages, tools, request.schema])


def parameters_of(route: Route, address: Address) -> Json:
    return route.parameters(seed=int.from_bytes(digest(address)[:4]) >> 1)


def written(route: Route, address: Address, request: Request, parameters: Json) -> Call:
    pictures = {picture.hash: picture.png for picture in request.pictures}
    prompt = (request.system, request.user, pictures, route.sent_schema(request) or "")
    return Call(address, route.model.name, route.endpoint, json.dumps(parameters), *prompt)
