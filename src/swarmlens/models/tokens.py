"""How many tokens a request may take, found without the model's tokenizer."""

import json
import math
from typing import NamedTuple

from swarmlens.models.request import ChatMessage, Picture, Request
from swarmlens.models.routes import Route

# Services add role markers, and their own words about the schema and about using tools.
_ADDED_TO_A_REQUEST = 300
_ADDED_TO_A_LATER_MESSAGE = 20
_ADDED_TO_A_TOOL = 30
_ADDED_FOR_USING_TOOLS = 1_000
_MOST_TOKENS_A_TILE = 2_500


class PromptSize(NamedTuple):
    guess: float
    bound: int


def prompt_size(route: Route, request: Request) -> PromptSize:
    """Guess at four bytes a token, as in English, and bound by a token a byte, since none is shorter."""
    schema = (request.described_schema or request.schema or "") if route.sent_schema(request) else ""
    text = _bytes(schema) + sum(map(_visible_bytes, request.messages))
    text += sum(_bytes(tool.name + tool.description + tool.parameters) for tool in request.tools)
    guess = text / 4
    bound = text + _ADDED_TO_A_REQUEST + _ADDED_TO_A_LATER_MESSAGE * max(len(request.messages) - 2, 0)
    if request.forwarded:
        bound += request.forwarded.unseen_tokens + len(json.dumps(request.forwarded.options))
    if request.tools:
        tool_calls = sum(len(message.tool_calls) for message in request.messages)
        bound += _ADDED_FOR_USING_TOOLS + _ADDED_TO_A_TOOL * (len(request.tools) + tool_calls)
    for message in request.messages:
        # Reasoning that is sent back may be charged as input.
        bound += _bytes(message.native or "")
        for picture in message.pictures:
            size = _picture_size(route, picture)
            guess, bound = guess + size.guess, bound + size.bound
    return PromptSize(guess, bound)


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _visible_bytes(message: ChatMessage) -> int:
    size = _bytes(message.text) + _bytes(message.tool_call_id or "")
    for call in message.tool_calls:
        size += _bytes(call.id + call.name + call.arguments)
    return size


def _picture_size(route: Route, picture: Picture) -> PromptSize:
    """Use OpenAI's published counts for an image and for each tile of 512 pixels. Other makers' lie under the bound."""
    each, tile = (2_833, 5_667) if "gpt-4o-mini" in route.served_name else (85, 170)
    tiles = math.prod(math.ceil(side / 512) for side in picture.pixels.shape[:2])
    return PromptSize(each + tile * tiles, max(each + tile * tiles, _MOST_TOKENS_A_TILE * tiles))
