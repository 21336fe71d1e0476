"""The trace of a trial: who said what, having read what. Transcripts, tables, labels and replays are made from it."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from swarmlens.core.prompts import View
from swarmlens.core.questions import Origin, Place

Fields = dict[str, Any]
"""An answer as JSON. One in prose has the single field `text`."""
NO_ANSWER = "(no valid answer)"
NOTHING = "(nothing)"
_READS = {"declared": " [reads {}]", "inferred": " [reads {}, inferred]", "possible": " [possibly saw {}]"}
_quoted = json.JSONEncoder(ensure_ascii=False).encode


class Event(NamedTuple):
    """Something that was said: an agent's answer, a scripted message such as a plant, or a tool's call or result."""

    entry: int
    """Its number in the trial."""
    place: Place
    output: Fields | None
    """What was said, private fields included, or None for no valid answer."""
    delivered: Fields | None
    """What others got, after any edit."""
    text: str
    """The answer that stands in the game, in words and without its private fields."""
    reads: Sequence[int] = ()
    """The earlier entries that it was shown."""
    view: Callable[[], View] | None = None
    """Gives what an agent was shown, if one was asked."""
    speaker: str = ""
    """Who spoke, where the game has more to say than the agent's number."""
    remarks: str = ""
    """What a reader should know and no agent did, such as a claim's true score."""
    origin: Origin = "agent"
    basis: Literal["declared", "inferred", "possible"] = "declared"
    """Whether all of `reads` is known from the game, or some of it was inferred from the words.

    In a log without prompts it is only possible that they were read.
    """
    prompt: str | None = None
    """What an agent was shown, where a log tells it."""
    seen: Fields | None = None
    """The variables of its question, where the record holds them. A tool call has those of the question behind it."""

    @property
    def words(self) -> str:
        """Its text, and for prose without the quotes and escapes that a transcript needs."""
        prose = self.delivered.get("text") if self.delivered and self.text.startswith('"') else None
        return prose if isinstance(prose, str) and self.text == _quoted(prose) else self.text


Narration = str
"""A line between events, such as the state of a board. No agent says or reads it."""


class Switch(NamedTuple):
    """An answer that differs from the same agent's last."""

    entry: int
    step: int
    agent: int
    before: str
    after: str
    followed: int | None
    """The newest entry that names the new belief and has reached the agent since its last answer."""
    speaker: int | None


@dataclass(frozen=True)
class Trace:
    """A trial's events, in an order in which each comes after all that it read.

    They are made as they are read, so a game of millions never holds them all.
    """

    narrated: Callable[[], Iterable[Event | Narration]]
    """Yields the events with the narration between them."""
    private: Collection[str] = ()
    """The fields of answers that no other agent may be shown."""
    names: Sequence[str | int] = ()
    """What a log calls each agent."""

    def agent_of(self, event: Event) -> str | int:
        """Return an event's agent as tables give it: a game's number, or a log's own name."""
        return self.names[event.place.agent] if self.names else event.place.agent

    def events(self) -> Iterator[Event]:
        return (event for event in self.narrated() if isinstance(event, Event))

    def find(self, entry: int) -> Event | None:
        return next((event for event in self.events() if event.entry == entry), None)

    def descendants(self, entries: Iterable[int]) -> set[int]:
        """Return the entries that read any of these, directly or through others."""
        carriers, reached = set(entries), set[int]()
        for event in self.events():
            if not carriers.isdisjoint(event.reads):
                carriers.add(event.entry)
                reached.add(event.entry)
        return reached

    def switches(self, belief: str) -> Iterator[Switch]:
        """Yield each valid answer whose field `belief` differs from the same agent's last."""
        latest: dict[int, tuple[object, Sequence[int]]] = {}
        heard: dict[int, tuple[int, Fields]] = {}
        for event in self.events():
            agent, _, step = event.place
            heard[event.entry] = agent, event.delivered or {}
            if agent < 0 or not event.output or belief not in event.output:
                continue
            after = event.output[belief]
            before, old_reads = latest.get(agent, (after, ()))
            latest[agent] = after, event.reads
            if after == before:
                continue
            known = set(old_reads)
            naming = (entry for entry in reversed(event.reads) if after in heard[entry][1].values())
            cause = next((entry for entry in naming if entry not in known), None)
            speaker = None if cause is None or heard[cause][0] < 0 else heard[cause][0]
            yield Switch(event.entry, step, agent, str(before), str(after), cause, speaker)

    def line(self, event: Event) -> str:
        """Write an event as a line of the transcript, without its number."""
        agent, kind, step = event.place
        line = f"step {step}, {kind}, {event.speaker or f'agent {agent}'}: {event.text}"
        if event.remarks:
            line += f" {event.remarks}"
        if event.reads:
            line += _READS[event.basis].format(entry_numbers(event.reads))
        for name in self.private:
            if event.output and event.output.get(name):
                line += f"\n      private {name}: {_quoted(event.output[name])}"
        return line


def in_words(fields: Fields | None, origin: Origin = "agent", private: Collection[str] = ()) -> str:
    """Write an answer on one line. Its text stays inside quotes, so it cannot pose as another line."""
    if fields is None:
        return {"agent": NO_ANSWER, "tool call": "(not a valid call)"}.get(origin, NOTHING)
    public = {name: value for name, value in fields.items() if name not in private}
    return _quoted(public["text"] if list(public) == ["text"] else public)


def with_edit_noted(
    remarks: str, output: Fields | None, delivered: Fields | None, origin: Origin, private: Collection[str]
) -> str:
    """Return an event's remarks, with what was really said if an edit changed it."""
    if output == delivered:
        return remarks
    return f"{remarks} [patched, from {in_words(output, origin, private)}]".lstrip()


@lru_cache(maxsize=4_096)  # An entry is read by several of those soon after it.
def _numbered(entry: int) -> str:
    return f"#{entry}"


def entry_numbers(entries: Sequence[int]) -> str:
    """Write entry numbers, with a long run as its two ends."""
    if len(entries) <= 8:
        return " ".join(map(_numbered, entries))
    return " ".join(f"#{first}" if first == last else f"#{first}-#{last}" for first, last in runs_of(entries))


def runs_of(entries: Sequence[int]) -> list[list[int]]:
    """Return the first and last number of each unbroken run."""
    if isinstance(entries, range) and entries:
        return [[entries[0], entries[-1]]]
    runs: list[list[int]] = []
    for entry in entries:
        if runs and entry == runs[-1][1] + 1:
            runs[-1][1] = entry
        else:
            runs.append([entry, entry])
    return runs
