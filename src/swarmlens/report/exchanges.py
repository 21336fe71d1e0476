"""A trial's prompts and replies, in parts that its replay loads when a reader asks for one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from swarmlens.core.prompts import Prompts
from swarmlens.core.questions import Place
from swarmlens.core.trace import Event
from swarmlens.report.scripts import Scripts
from swarmlens.store.database import Database
from swarmlens.store.histories import Histories, StoredMessage
from swarmlens.store.journal import Call, Reply, ToolCall

LOGGED = "log"
"""Stands for the model in an exchange from an imported log."""
_IN_A_PART = 500
# The prompts of a broadcast grow with the square of the swarm.
MOST_UNSENT_CHARACTERS = 30_000_000


class Exchange(NamedTuple):
    """One attempt at a question. Only the prompt is filled in for a simulated agent, to whom nothing was sent."""

    place: Place
    pictures: dict[str, bytes]
    system: str
    user: str
    model: str = ""
    parameters: str = ""
    schema: str = ""
    reply: str = ""
    ending: str = ""
    tools: str = ""
    history: str = ""
    """The hash of a chat history, which then stands in place of the pictures and the two messages."""


def with_tool_calls(text: str, calls: Sequence[ToolCall]) -> str:
    """Return what a model wrote, followed by a line for each tool that it called."""
    lines = [text] if text else []
    return "\n".join(lines + [f"[tool call {call.id}] {call.name}({call.arguments})" for call in calls])


def heading_of(message: StoredMessage) -> str:
    if message.role != "tool":
        return message.role
    return f"tool {'error' if message.is_error else 'result'} for {message.tool_call_id}"


@lru_cache(maxsize=256)
def described_tools(tools: str) -> str:
    """Return two lines for each tool of a stored call: its name with its description, and its parameters."""
    return "\n".join(f"{tool['name']}: {tool['description']}\n  {tool['parameters']}" for tool in json.loads(tools))


def by_place(calls: Iterable[tuple[Call, Reply]]) -> dict[Place, list[tuple[Call, Reply]]]:
    """Return the attempts at each question, in order."""
    attempts = defaultdict(list)
    for call, reply in calls:
        attempts[Place(call.address.agent, call.address.kind, call.address.step)].append((call, reply))
    return dict(attempts)


def recorded(calls: Iterable[tuple[Call, Reply]]) -> Iterator[Exchange]:
    """Leave out the endpoint and the service's whole response, since a report is made to be published."""
    for place, attempts in by_place(calls).items():
        for call, reply in attempts:
            sent = call.pictures, call.system, call.user, call.model, call.parameters, call.schema
            said = with_tool_calls(reply.text, reply.tool_calls)
            tools = described_tools(call.tools) if call.tools else ""
            yield Exchange(place, *sent, said, reply.ending, tools, call.history or "")


def failed_places(exchanges: Iterable[Exchange]) -> dict[str, tuple[str, str]]:
    """Return each place whose last reply was refused or cut off, with that ending and a refusal's words."""
    last = {exchange.place: exchange for exchange in exchanges}
    return {
        ":".join(map(str, place)): (exchange.ending, exchange.reply if exchange.ending == "refused" else "")
        for place, exchange in last.items()
        if exchange.ending in ("refused", "cut_off")
    }


def unsent(events: Iterable[Event], prompts: Prompts, called: set[Place]) -> tuple[list[Exchange], bool]:
    """Return the prompts of the questions that no model was asked, and whether those are all of them."""
    found, room = list[Exchange](), MOST_UNSENT_CHARACTERS
    for event in events:
        if event.view and event.place not in called:
            request = prompts.request(event.view())
            if (room := room - len(request.system) - len(request.user)) < 0:
                return found, False
            found.append(Exchange(event.place, {p.hash: p.png for p in request.pictures}, request.system, request.user))
    return found, True


def logged(events: Iterable[Event]) -> list[Exchange]:
    """Return the first prompts that an imported log holds, up to the same limit."""
    found, room = list[Exchange](), MOST_UNSENT_CHARACTERS
    for event in events:
        if event.prompt is not None:
            if (room := room - len(event.prompt)) < 0:
                break
            found.append(Exchange(event.place, {}, "", event.prompt, LOGGED, reply=event.words))
    return found


def write_exchanges(
    scripts: Scripts, database: Database, trial: str, exchanges: list[Exchange]
) -> list[tuple[int, int]]:
    """Write the parts, and return the step and agent with which each starts."""
    _write_histories(scripts, database, trial, exchanges)

    def order(exchange: Exchange) -> tuple[int, int]:
        return exchange.place.step, exchange.place.agent

    parts: list[list[Exchange]] = []
    for _, together in groupby(sorted(exchanges, key=order), order):
        if not parts or len(parts[-1]) >= _IN_A_PART:
            parts.append([])
        parts[-1] += together
    for number, part in enumerate(parts):
        scripts.write("replays", f"{trial}.{number}", _packed(scripts, part))
    return [order(part[0]) for part in parts]


def _write_histories(scripts: Scripts, database: Database, trial: str, exchanges: list[Exchange]) -> None:
    """Write all of a trial's chat histories into one script, since every part would need their beginnings."""
    texts: defaultdict[str, int] = defaultdict(lambda: len(texts))
    links: dict[str, object] = {}
    for exchange in exchanges:
        for name, earlier, message in Histories(database).links(exchange.history or None, known=links):
            pictures = [scripts.picture(picture, database.get(picture)) for picture in message.pictures]
            text = texts[with_tool_calls(message.text, message.tool_calls)]
            links[name] = [earlier, heading_of(message), pictures, text]
    if links:
        scripts.write("replays", f"{trial}.histories", {"texts": list(texts), "links": links})


def _packed(scripts: Scripts, part: list[Exchange]) -> dict[str, object]:
    """Keep each distinct text once and refer to it by number, since prompts repeat one another's lines."""
    texts: defaultdict[str, int] = defaultdict(lambda: len(texts))
    places = defaultdict(list)
    for (agent, kind, step), pictures, system, user, *rest in part:
        addresses = [texts[scripts.picture(name, png)] for name, png in pictures.items()]
        lines = [texts[line] for line in user.split("\n")]
        places[f"{agent}:{kind}:{step}"].append([addresses, lines, texts[system], *(texts[text] for text in rest)])
    return {"texts": list(texts), "places": places}
