"""The record of a game that has none of its own: its trace and its measures. It can be read without the game's code."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Self

from pydantic import BaseModel, JsonValue

from swarmlens.core.inference import ReadFinder, strings_in
from swarmlens.core.questions import Origin, Place
from swarmlens.core.recorder import Recorder
from swarmlens.core.rulings import Logged
from swarmlens.core.settings import Value
from swarmlens.core.trace import Event, Narration, in_words, with_edit_noted
from swarmlens.core.variables import KeywordView


class Turn(BaseModel):
    """One event. Its position in the record is its entry number."""

    agent: int
    kind: str
    step: int
    seen: dict[str, Any]
    """The template's variables or, for a tool, its `result`."""
    answer: dict[str, JsonValue] | None
    """As it was delivered."""
    reads: list[int] | None = None
    """The entries that the game declared. It is None in a record of stored format 2 or earlier."""
    origin: Origin = "agent"
    edited_from: list[dict[str, JsonValue] | None] = []
    """What was said, as the one item, where an edit changed it."""
    described: tuple[str, str] | None = None
    """The game's own words for it, and its remarks."""

    @property
    def place(self) -> Place:
        return Place(self.agent, self.kind, self.step)


class Record(BaseModel):
    turns: list[Turn]
    """In causal order."""
    measures: dict[str, Value]
    private: list[str] = []
    """The fields of answers that no other agent may be shown."""
    narration: list[tuple[int, Narration]] = []
    """Each line, with the entry before which it stands."""
    speakers: dict[int, str] = {}
    defence_log: Logged = None

    @classmethod
    def of(cls, recorder: Recorder, measures: Mapping[str, Value], private: Sequence[str]) -> Self:
        # The turns are plain dicts here, since one call of pydantic for all is far quicker than one for each.
        turns: list[dict[str, object]] = []
        narration = []
        for entry in recorder.in_order():
            if isinstance(entry, Narration):
                narration.append((len(turns), entry))
                continue
            place, view = entry.question.place, entry.question.view
            turn = {
                "agent": place.agent,
                "kind": place.kind,
                "step": place.step,
                "seen": view.stored() if isinstance(view, KeywordView) else {},
                "answer": entry.delivered,
                "reads": entry.reads,
                "origin": entry.question.origin,
                "edited_from": [] if entry.output == entry.delivered else [entry.output],
                "described": recorder.descriptions.get(place),
            }
            turns.append(turn)
        rest = {"measures": measures, "private": private, "narration": narration, "speakers": recorder.speakers}
        return cls.model_validate({"turns": turns, **rest})

    def narrated(self) -> Iterator[Event | Narration]:
        """Yield the trace."""
        lines = self.narration[::-1]
        turns = self.turns if self.has_reads else list(_in_causal_order(self.turns))
        for entry, (turn, inferred) in enumerate(zip(turns, _inferred_reads(turns), strict=True)):
            while lines and lines[-1][0] == entry:
                yield lines.pop()[1]
            yield self._event(entry, turn, inferred)
        yield from (text for _, text in reversed(lines))

    def _event(self, entry: int, turn: Turn, inferred: set[int]) -> Event:
        place = turn.place
        text, remarks = turn.described or (in_words(turn.answer, turn.origin, self.private), "")
        output = turn.edited_from[0] if turn.edited_from else turn.answer
        return Event(
            entry=entry,
            place=place,
            output=output,
            delivered=turn.answer,
            text=text,
            reads=sorted(inferred.union(turn.reads or ())),
            view=partial(KeywordView.at, place, turn.seen) if turn.origin == "agent" and turn.seen else None,
            speaker=self.speakers.get(turn.agent, ""),
            remarks=with_edit_noted(remarks, output, turn.answer, turn.origin, self.private),
            origin=turn.origin,
            seen=turn.seen or None,
            basis="inferred" if inferred or turn.reads is None else "declared",
        )

    @property
    def has_reads(self) -> bool:
        return all(turn.reads is not None for turn in self.turns)

    def as_in_format_2(self) -> "Record":
        """Return what an older release kept of the same trial, to compare it with a record of that release's."""
        ordered = sorted(self.turns, key=lambda turn: (turn.step, turn.kind, turn.agent))
        turns = [Turn(**turn.place._asdict(), seen=turn.seen, answer=turn.answer) for turn in ordered]
        measures = {name: value for name, value in self.measures.items() if name != "invalid_rate"}
        return Record(turns=turns, measures=measures, private=self.private)


def _inferred_reads(turns: Sequence[Turn]) -> Iterator[set[int]]:
    """Yield what each turn read beyond what the game declared, as when it builds a string from an answer."""
    finder = ReadFinder()
    said: list[list[str]] = []
    first_said: set[str] = set()
    repeats: list[tuple[int, str]] = []
    for entry, turn in enumerate(turns):
        # The turns of a step are mostly asked at once, so words that an earlier step had too are read from there.
        if repeats and turn.step != turns[entry - 1].step:
            for repeat in repeats:
                finder.add_reply(*repeat)
            repeats.clear()
        declared = turn.reads or ()
        accounted_for = {turn.seen.get("answer_schema"), *(text for read in declared for text in said[read])}
        bare = [text for text in strings_in(turn.seen) if text not in accounted_for]
        yield {read.entry for read in finder.find_reads(*bare)}.difference(declared)
        said.append(list(strings_in(turn.answer)))
        if turn.origin == "tool result":
            continue  # It only passes words on, and must not be taken for their source.
        for text in said[entry]:
            if text in first_said:
                repeats.append((entry, text))
            else:
                first_said.add(text)
                finder.add_reply(entry, text)


def _in_causal_order(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Reorder an older record, which lists a step's kinds alphabetically, so that a kind follows those it quotes."""
    said_before: set[str] = set()
    for _, step in groupby(turns, lambda turn: turn.step):
        kinds: dict[str, list[Turn]] = {}
        for turn in step:
            kinds.setdefault(turn.kind, []).append(turn)
        said, shown = dict[str, set[str]](), dict[str, str]()
        for kind, alike in kinds.items() if len(kinds) > 1 else ():
            shown[kind] = "\n".join({text for turn in alike for text in strings_in(turn.seen)})
            texts = {text for turn in alike for text in strings_in(turn.answer)}
            said[kind] = {text for text in texts - said_before if " " in text.strip() and text not in shown[kind]}
        quoted = {kind: {other for other in said if any(map(shown[kind].__contains__, said[other]))} for kind in said}
        while kinds:
            ready = (kind for kind in kinds if quoted.get(kind, set()).isdisjoint(kinds))
            for turn in kinds.pop(next(ready, next(iter(kinds)))):
                said_before.update(strings_in(turn.answer))
                yield turn
