"""The streams that a program gets. The makers' SDKs must build from each the whole reply that it was made of."""

import pytest
from aiohttp import web
from anthropic import Anthropic
from openai import OpenAI
from services import call, pack
from standin import StandIn

from swarmlens.models.wire import chat_completions, messages, responses

FORMATS = {"openai": chat_completions, "responses": responses, "anthropic": messages}
HELLO = [{"role": "user", "content": "Hello."}]


class Streaming(StandIn):
    """It answers any request with the text in `stream`."""

    def application(self):
        async def answer(request):
            return web.Response(text=self.stream, content_type="text/event-stream")

        app = web.Application()
        app.router.add_post("/{path:.*}", answer)
        return app

    def build(self, route, stream):
        """Return the response that the route's SDK builds from a stream, and the text of its deltas."""
        self.stream = stream
        if route == "anthropic":
            client = Anthropic(api_key="none", base_url=self.url)
            with client.messages.stream(model="m", messages=HELLO, max_tokens=9) as events:
                text = "".join(events.text_stream)
                return events.get_final_message().to_dict(warnings=False), text
        client = OpenAI(api_key="none", base_url=self.url)
        if route == "responses":
            with client.responses.stream(model="m", input=HELLO) as events:
                seen = list(events)
            text = "".join(event.delta for event in seen if event.type == "response.output_text.delta")
            return seen[-1].response.to_dict(warnings=False), text
        with client.chat.completions.stream(model="m", messages=HELLO) as events:
            text = "".join(event.delta for event in events if event.type == "content.delta")
            return events.current_completion_snapshot.to_dict(warnings=False), text


def written(route, response):
    return "".join(FORMATS[route].write_stream(response, {"stream_options": {"include_usage": True}}))


def bare(value):
    """Leave out what is null or empty, and the positions that an SDK notes."""
    if isinstance(value, dict):
        return {name: bare(part) for name, part in value.items() if part not in (None, "", []) and name != "index"}
    return list(map(bare, value)) if isinstance(value, list) else value


@pytest.fixture(scope="module")
def streaming():
    with Streaming() as server:
        yield server


@pytest.mark.parametrize("route", FORMATS)
def test_an_sdk_builds_the_whole_reply_from_its_stream(streaming, route):
    cut = {"openai": "length", "responses": "max_output_tokens", "anthropic": "max_tokens"}[route]
    calls = [call("add", a=1, b=[2, "é"]), call("wait")]
    text = 'Line one.\n\ndata: "two" \u2028 😀'
    replies = [pack(route, text), pack(route, text, calls=calls), pack(route, text, reason=cut)]
    for response in (*replies, FORMATS[route].write_reply(text, "m")):
        built, deltas = streaming.build(route, written(route, response))
        assert (bare(built), deltas) == (bare(response), text)
