"""OpenAI's embeddings. Only recorded programs ask for them."""

import json
from typing import Any

from swarmlens.models.request import ChatMessage
from swarmlens.models.wire import common
from swarmlens.models.wire.common import Json
from swarmlens.models.wire.incoming import Incoming
from swarmlens.store.journal import Reply

PATH = "/embeddings"


def read_request(body: Json) -> Incoming:
    incoming, given = Incoming.of(body, ("input",), ()), body["input"]
    incoming.messages.append(ChatMessage("user", json.dumps(given, ensure_ascii=False)))
    incoming.token_cap = 0
    return incoming


def read_reply(body: Any, response: str) -> Reply:
    if not isinstance(body["data"], list):
        raise TypeError("the response holds no embeddings")
    usage = common.read_openai_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
    return Reply("", "finished", response, common.read_label(body, "model"), usage)
