"""From one trial's messages, in order, to its entries with what each had read."""

import re
from collections.abc import Iterable, Iterator, Sequence

from swarmlens.core.inference import ReadFinder
from swarmlens.programs.logs.game import NOBODY, Entry
from swarmlens.programs.logs.message import Message, PromptPart

_EVERYONE = {"all", "everyone", "everybody", "broadcast", "*", "<all>"}
_SEPARATOR = re.compile(r"[,;|]")


class EntryMaker:
    def __init__(self, agents: Sequence[str], has_prompts: bool) -> None:
        self.strangers: set[str] = set()
        """Some of the recipients who never speak."""
        self._numbers = {name: number for number, name in enumerate(agents)}
        self._by_any_case = {name.casefold(): number for name, number in self._numbers.items()}
        self._finder = ReadFinder() if has_prompts else None
        self._next = 0
        self._calls: dict[tuple[int, str], tuple[int, str]] = {}
        """By agent and id, the entry and kind of each tool call whose result has not come."""
        self._results: dict[int, int] = {}
        """The entry of each tool result, by its hash."""
        self._callers: dict[str, int] = {}
        """The agent that last made a call with each id."""
        self._last_speaker = NOBODY

    def entries(self, messages: Iterable[Message]) -> Iterator[Entry]:
        for message in messages:
            for entry in self._entries_of(message) if message.origin == "agent" else [self._unspoken(message)]:
                yield entry
                self._next += 1

    def _entries_of(self, message: Message) -> Iterator[Entry]:
        """Yield the tool results that a prompt is the first to show, then the reply, then its tool calls."""
        agent, results = self._numbers[message.agent], set[int]()
        self._last_speaker = agent
        parts = {(part.call_id, part.text): part for part in message.prompt if part.call_id is not None}
        latest = {part.call_id: part for part in parts.values()}  # Some programs give every call the same id.
        for part in parts.values():
            key = hash((agent, part.call_id, part.text))
            if latest[part.call_id] is part and (call := self._calls.pop((agent, part.call_id or ""), None)):
                self._results[key] = self._next
                self._callers.pop(part.call_id or "", None)
                reads = sorted({call[0], *self._reads([part])})
                yield Entry(agent, f"{call[1]}.result", "tool result", part.text, reads, [agent])
            if key in self._results:
                results.add(self._results[key])
        first = Entry(
            agent=agent,
            kind="message",
            origin="agent",
            text=message.text,
            reads=sorted(results | self._reads(message.prompt)) if message.prompt else None,
            to=self._recipients(message.to),
            time=message.time,
            model=message.model,
            prompt=_spelled(message.prompt),
            thinking=message.thinking,
        )
        start = self._next
        if message.text or not message.calls:
            self._say(message.text)
            yield first
        for number, logged in enumerate(message.calls, start=1):
            kind = f"message.{number}.{'_'.join(logged.tool.replace('.', ' ').split())}"
            self._calls[agent, logged.id] = self._next, kind
            self._callers[logged.id] = agent
            self._say(logged.arguments)
            # The first entry of a reply holds its prompt, and stands for all that it read.
            shown = first if self._next == start else first._replace(reads=[start], prompt=None, thinking="")
            yield shown._replace(kind=kind, origin="tool call", text=logged.arguments)

    def _unspoken(self, message: Message) -> Entry:
        """Return the entry of a row that no agent said: a system message, or a tool's result."""
        to, agent = self._recipients(message.to), NOBODY
        if message.origin == "tool result":
            # Such a row's name is as often the tool's as the caller's.
            agent = self._callers.pop(message.call_id, self._numbers.get(message.agent, self._last_speaker))
        self._say(message.text)
        if agent == NOBODY:
            return Entry(NOBODY, "message", "script", message.text, None, to, message.time)
        self._results[hash((agent, message.call_id, message.text))] = self._next
        if call := self._calls.pop((agent, message.call_id), None):
            return Entry(agent, f"{call[1]}.result", "tool result", message.text, [call[0]], to, message.time)
        return Entry(agent, "message.result", "tool result", message.text, None, to, message.time)

    def _reads(self, prompt: Sequence[PromptPart]) -> set[int]:
        assert self._finder
        return {read.entry for read in self._finder.find_reads(*(part.text for part in prompt))}

    def _say(self, text: str) -> None:
        if self._finder:
            self._finder.add_reply(self._next, text)

    def _recipients(self, to: str | Sequence[str]) -> list[int] | None:
        """Return the recipients who speak in this trial, or None for everyone."""
        if isinstance(to, str):
            # A list in a cell of CSV may be written as in Python or JSON.
            to = [to] if to in self._numbers else [name.strip("[]'\" ") for name in _SEPARATOR.split(to)]
        found = set()
        names = [name for name in to if name]
        for name in names:
            number = self._numbers.get(name, self._by_any_case.get(name.casefold()))
            if number is not None:
                found.add(number)
            elif name.casefold() in _EVERYONE:
                return None
            elif len(self.strangers) < 100:
                self.strangers.add(name)
        return sorted(found) if names else None


def _spelled(prompt: Sequence[PromptPart]) -> str | None:
    return "\n\n".join(f"[{part.role}]\n{part.text}" if part.role else part.text for part in prompt) or None
