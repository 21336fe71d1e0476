"""Writing down a trial as it is played, in an order that does not depend on when replies arrive."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from swarmlens.core.prompts import View
from swarmlens.core.provenance import sources_in, with_source
from swarmlens.core.questions import Place, Question, Response
from swarmlens.core.trace import Event, Fields, Narration, in_words, with_edit_noted
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer


class Moment(NamedTuple):
    """A logical time. An event's is later than that of all which it read, and of all which the game awaited first."""

    epoch: int = 0
    """How often the game's steps have started again."""
    step: int = -1
    depth: int = 0
    """How long a chain of events leads up to this one within its step."""
    kind_rank: int = 0
    """This and the next two order the events that happen at once."""
    agent: int = 0
    kind: str = ""


class Progress(NamedTuple):
    """How far one line of a game's code has come."""

    moment: Moment = Moment()
    in_cone: bool = False
    """Whether it has had anything that a patch could have changed."""

    @staticmethod
    def latest(several: Iterable["Progress"]) -> "Progress":
        moments, in_cone = zip(*several, strict=True)
        return Progress(max(moments), any(in_cone))


class Description(NamedTuple):
    text: str
    remarks: str = ""


class Entry(NamedTuple):
    """A response, with its number in the trace and the numbers of those that it read."""

    number: int
    question: Question
    output: Fields | None
    delivered: Fields | None
    reads: list[int]


class Recorder:
    def __init__(self, kinds: Sequence[str] = ()) -> None:
        """`kinds` orders the questions that are asked at once."""
        self.responses: dict[Place, Response | None] = {}
        """None for a question that has not been answered yet."""
        self.descriptions: dict[Place, Description] = {}
        self.speakers: dict[int, str] = {}
        self.unfollowed: set[str] = set()
        """The kinds of the answers that a patch could have changed, and whose progress never went back to the game."""
        self._ranks = {kind: rank for rank, kind in enumerate(kinds)}
        self._moments: dict[Place, Moment] = {}
        self._in_cone: set[Place] = set()
        self._reads: dict[Place, set[Place]] = {}
        self._sources: dict[int, tuple[Place, Answer]] = {}
        self._narration: list[tuple[Narration, Moment]] = []

    def begin(self, place: Place) -> None:
        if place in self.responses:
            raise InputError(
                f"agent {place.agent} is asked a {place.kind} twice at step {place.step}; give each its own step"
            )
        self.responses[place] = None

    def is_in_cone(self, question: Question, awaited: Progress) -> bool:
        """Say whether a question reads, or the game awaited first, anything that a patch could have changed."""
        return awaited.in_cone or not self._in_cone.isdisjoint(self._reads_of(question))

    def finish(self, response: Response, awaited: Progress, spreads: bool) -> tuple[Answer | None, Progress]:
        """Note a response. Return what is delivered, marked with its source, and the progress that it makes."""
        place = response.question.place
        reads = self._reads[place] = self._reads_of(response.question)
        before = max([awaited.moment, *map(self._moments.__getitem__, reads)])
        moment = self._moments[place] = self._after(before, place)
        if in_cone := spreads or awaited.in_cone or not self._in_cone.isdisjoint(reads):
            self._in_cone.add(place)
        self.responses[place] = response
        if response.delivered is None:
            return None, Progress(moment, in_cone)
        delivered = with_source(response.delivered, place)
        self._sources[id(delivered)] = place, delivered  # Keeping the answer keeps its id from being used again.
        return delivered, Progress(moment, in_cone)

    def _reads_of(self, question: Question) -> set[Place]:
        # A game can keep words from an earlier trial, and those are no event of this one.
        return self._moments.keys() & [*question.history, *sources_in(question.view)]

    def _after(self, moment: Moment, place: Place) -> Moment:
        epoch = moment.epoch + 1 if place.step < moment.step else moment.epoch
        depth = moment.depth + 1 if place.step == moment.step else 0
        return Moment(epoch, place.step, depth, self._ranks.get(place.question_kind, 0), place.agent, place.kind)

    def source_of(self, answer: Answer) -> Place | None:
        return self._sources[id(answer)][0] if id(answer) in self._sources else None

    def narrate(self, text: Narration, moment: Moment) -> None:
        self._narration.append((text, moment))

    def in_order(self) -> Iterator[Entry | Narration]:
        """Yield the responses in causal order, with the narration between them."""
        timed: list[tuple[Place | Narration, Moment]] = [*self._moments.items(), *self._narration]
        numbers: dict[Place, int] = {}
        # The sort is stable, so narration comes after the event at whose moment it was written.
        for item, _ in sorted(timed, key=itemgetter(1)):
            if isinstance(item, Narration):
                yield item
                continue
            response = self.responses[item]
            assert response is not None
            output = _fields(response.output)
            delivered = output if response.delivered is response.output else _fields(response.delivered)
            number = numbers[item] = len(numbers)
            yield Entry(
                number, response.question, output, delivered, sorted(map(numbers.__getitem__, self._reads[item]))
            )

    def narrated(self, private: Collection[str]) -> Iterator[Event | Narration]:
        """Yield the trace."""
        return (item if isinstance(item, Narration) else self._event(item, private) for item in self.in_order())

    def _event(self, entry: Entry, private: Collection[str]) -> Event:
        number, question, output, delivered, reads = entry
        place = question.place
        text, remarks = self.descriptions.get(place) or Description(in_words(delivered, question.origin, private))

        def view() -> View:
            return question.view

        return Event(
            entry=number,
            place=place,
            output=output,
            delivered=delivered,
            text=text,
            reads=reads,
            view=view if question.origin == "agent" else None,
            speaker=self.speakers.get(place.agent, ""),
            remarks=with_edit_noted(remarks, output, delivered, question.origin, private),
            origin=question.origin,
        )


def _fields(answer: Answer | None) -> Fields | None:
    return None if answer is None else answer.model_dump(mode="json")
