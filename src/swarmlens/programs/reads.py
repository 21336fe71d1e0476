"""Who read what in a program, in the form in which interceptors can change it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from swarmlens.core.inference import Read, ReadFinder, strings_in
from swarmlens.core.prompts import View
from swarmlens.core.provenance import SourcedText
from swarmlens.core.questions import Place, PlainText
from swarmlens.core.trace import NOTHING
from swarmlens.models.parsing import Answer
from swarmlens.models.wire.incoming import Incoming
from swarmlens.programs.record import CALL
from swarmlens.store.journal import Reply


@dataclass(frozen=True)
class RequestView(View):
    """The texts of a request, each cut into the program's own words and those that an earlier reply had."""

    texts: dict[str, list[str]]
    """By the number of the slot."""


UNREAD = RequestView(CALL, (), {})
"""The view of a request whose reads nobody needs."""


def said_in(reply: Reply) -> PlainText:
    """Return what a reply says, with a line for each tool that it calls."""
    lines = [reply.text, *(f"{call.name}({call.arguments})" for call in reply.tool_calls)]
    return PlainText(text="\n".join(filter(None, lines)).encode(errors="replace").decode())


class Reads:
    """The replies of one run so far, and where they turn up again."""

    def __init__(self) -> None:
        self._finder = ReadFinder()
        self._places: list[Place] = []
        self._tool_calls: dict[tuple[str, str], dict[int, Place]] = {}
        """By id and name, each agent's latest such call. Some servers use an id more than once."""
        self._changed: dict[Place, str | None] = {}
        """What an interceptor has delivered in place of a reply, or None for nothing."""

    def add_reply(self, place: Place, reply: Reply, output: Answer | None, delivered: Answer | None) -> None:
        entry = len(self._places)
        self._places.append(place)
        self._finder.add_reply(entry, reply.text)
        for call in reply.tool_calls:
            self._tool_calls.setdefault((call.id, call.name), {})[place.agent] = place
            with suppress(ValueError, RecursionError):
                for text in strings_in(json.loads(call.arguments)):
                    self._finder.add_reply(entry, text)
        if delivered != output:
            self._changed[place] = delivered.text if isinstance(delivered, PlainText) else None

    def find(self, incoming: Incoming) -> list[Read]:
        return self._finder.find_reads(*(slot.text for slot in incoming.slots))

    def tool_calls_in(self, incoming: Incoming, reader: int) -> list[Place]:
        """Return the replies whose tool calls a request repeats."""
        calls = (call for message in incoming.messages for call in message.tool_calls)
        callers = filter(None, (self._tool_calls.get((call.id, call.name)) for call in calls))
        return [places.get(reader) or next(reversed(places.values())) for places in callers]

    def view(self, incoming: Incoming, reads: Sequence[Read], reader: int) -> RequestView:
        """Return a request's texts, in which each earlier reply stands as it was delivered."""
        found: list[list[Read]] = [[] for _ in incoming.slots]
        for read in reads:
            found[read.part].append(read)
        texts = {str(number): self._cut(slot.text, found[number], reader) for number, slot in enumerate(incoming.slots)}
        return RequestView(CALL, (), texts)

    def _cut(self, text: str, reads: Sequence[Read], reader: int) -> list[str]:
        pieces: list[str] = []
        position, replaced = 0, set[Place]()
        for read in reads:
            source, words = self._places[read.entry], text[read.start : read.end]
            pieces.append(text[position : read.start])
            position = read.end
            other = self._changed.get(source, words)
            # An agent that nobody hears still knows what it has said.
            if source not in self._changed or (other is None and source.agent == reader):
                pieces.append(SourcedText.of(words, source))
            elif other is not None and source not in replaced:
                replaced.add(source)
                pieces.append(SourcedText.of(_fit(other, text[: read.start], text[read.end :]), source))
        return [*pieces, text[position:]]


def _fit(words: str, before: str, after: str) -> str:
    """Escape words if they go inside a string of JSON."""
    escaped = json.dumps(words, ensure_ascii=False)[1:-1]
    with suppress(ValueError, RecursionError):
        if escaped != words and before:
            json.loads(before + escaped + after)
            return escaped
    return words


def changed_texts(view: View, incoming: Incoming) -> dict[int, str]:
    """Return the texts that a view has otherwise than the request, by slot. Services reject one that is blank."""
    texts: Mapping[str, Sequence[str]] = view.variables()["texts"]
    joined = {number: "".join(texts.get(str(number), ())) for number in range(len(incoming.slots))}
    changed = {number: text for number, text in joined.items() if text != incoming.slots[number].text}
    return {number: text if text.strip() else NOTHING for number, text in changed.items()}
