"""A trial's prompts and replies, in parts that its replay loads when a reader asks for one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from swarmlens.report.scripts import Scripts
from swarmlens.store.journal import Call, Reply
from swarmlens.trials.game import Line
from swarmlens.trials.prompts import Prompts
from swarmlens.trials.trial import Place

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


def by_place(calls: Iterable[tuple[Call, Reply]]) -> dict[Place, list[tuple[Call, Reply]]]:
    """The attempts at each question, in order."""
    attempts = defaultdict(list)
    for call, reply in calls:
        attempts[Place(call.address.agent, call.address.kind, call.address.step)].append((call, reply))
    return dict(attempts)


def recorded(calls: Iterable[tuple[Call, Reply]]) -> Iterator[Exchange]:
    """The endpoint and the service's whole response stay out, since a report is made to be published."""
    for place, attempts in by_place(calls).items():
        for call, reply in attempts:
            sent = call.pictures, call.system, call.user, call.model, call.parameters, call.schema
            yield Exchange(place, *sent, reply.text, reply.ending)


def unsent(lines: Iterable[Line], prompts: Prompts, called: set[Place]) -> tuple[list[Exchange], bool]:
    """The prompts of the questions that no model was asked, and whether those are all of them."""
    found, room = list[Exchange](), MOST_UNSENT_CHARACTERS
    for line in lines:
        if line.view and line.place and line.place not in called:
            request = prompts.request(line.view(), schema="")
            if (room := room - len(request.system) - len(request.user)) < 0:
                return found, False
            found.append(Exchange(line.place, {p.hash: p.png for p in request.pictures}, request.system, request.user))
    return found, True


def write_exchanges(scripts: Scripts, trial: str, exchanges: Iterable[Exchange]) -> list[tuple[int, int]]:
    """Return the step and agent with which each part starts."""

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


def _packed(scripts: Scripts, part: list[Exchange]) -> dict[str, object]:
    """Prompts repeat one another's lines, so each distinct text is kept once and the rest refer to it by number."""
    texts: defaultdict[str, int] = defaultdict(lambda: len(texts))
    places = defaultdict(list)
    for (agent, kind, step), pictures, system, user, *rest in part:
        addresses = [texts[scripts.picture(name, png)] for name, png in pictures.items()]
        lines = [texts[line] for line in user.split("\n")]
        places[f"{agent}:{kind}:{step}"].append([addresses, lines, texts[system], *(texts[text] for text in rest)])
    return {"texts": list(texts), "places": places}
