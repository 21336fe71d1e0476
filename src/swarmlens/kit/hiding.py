"""The check that a drop, or a defence, reaches all that readers are shown of a message.

A string that a game builds from an answer has no source, and its words alone cannot tell where it came from. So the
game is played once more on its recorded answers, with no call, and with the messages in disguise. What a reader was
shown in the real play, and is not shown in this one, came from those messages.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from swarmlens.core.generic_edits import Interception, SetVariable
from swarmlens.core.group import Group
from swarmlens.core.inference import strings_in, unescaped
from swarmlens.core.patching import Dropping
from swarmlens.core.prompts import View
from swarmlens.core.provenance import Sourced, without
from swarmlens.core.questions import Handler, Place, Question, Response
from swarmlens.core.recorder import Recorder
from swarmlens.core.settings import Settings
from swarmlens.core.variables import KeywordView
from swarmlens.defences.guard import Guard, screen_of
from swarmlens.errors import InputError
from swarmlens.kit.disguises import NONSENSE, DisguisedNumber, disguised, is_wholly_disguised, with_marks
from swarmlens.models.parsing import Answer
from swarmlens.models.request import ToolCall
from swarmlens.text import digest

_Play = Callable[[Any, Group], Awaitable[object]]
_WORD = re.compile(r"\w+|[^\w\s]")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_CURE = (
    "pass a whole answer, or one of its strings, to `ask` as it is, and put it into words in the template. To announce "
    "an act, such as the winning vote, pass str(choice) or int(number), or have the game `say` it"
)


async def check_hidden(play: _Play, settings: Settings, group: Group) -> None:
    """Refuse a trial that has just been played, if a reader had words that its drops or its defence could not reach."""
    if group.is_replay or not (group.recorder and group.interceptors):
        return
    dropping = next((one for one in group.interceptors if isinstance(one, Dropping)), None)
    is_defended = isinstance(guard := screen_of(group), Guard) and guard.reads_messages
    trial = _Trial(play, settings, group, group.recorder, dropping)
    if dropping and (leak := await trial.first_leak(list(filter(dropping.aims_at, trial.messages)), dropping.hides)):
        drop = dropping.drops_hiding(leak.source, leak.reader.agent)[0]
        raise InputError(
            f"{drop}: some of that message would still reach {leak.where()}, since the game takes it out of the "
            f"answer, or builds a new string from it; {_CURE}. Or use the edit replace or silence"
        )
    if is_defended and (leak := await trial.first_leak(trial.messages, lambda source, reader: source.agent != reader)):
        raise InputError(
            f"the defence saw no message in {leak.holder()}, though some of agent {leak.source.agent}'s reaches agent "
            f"{leak.reader.agent} there at step {leak.reader.step}, since the game takes it out of the answer, or "
            f"builds a new string from it; {_CURE}"
        )


class _Leak(NamedTuple):
    source: Place
    """One of the messages that it may have come from."""
    reader: Place
    variable: str

    def holder(self) -> str:
        return f"`{self.variable}`" if self.reader.kind == self.reader.question_kind else "a tool's result"

    def where(self) -> str:
        return f"agent {self.reader.agent} at step {self.reader.step}, in {self.holder()}"


class _Trial:
    """A trial as it was really played."""

    def __init__(
        self, play: _Play, settings: Settings, group: Group, recorder: Recorder, dropping: Dropping | None
    ) -> None:
        self._play, self._settings, self._group, self._dropping = play, settings, group, dropping
        # The order is that of places, so that the same leak is named whichever reply came first.
        places = sorted(recorder.responses, key=lambda place: (place.step, place))
        self._responses = {place: response for place in places if (response := recorder.responses[place])}
        self.messages: dict[Place, Answer] = {}
        self._views: dict[Place, View] = {}
        for place, response in self._responses.items():
            question = response.question
            if response.delivered is not None and question.origin != "tool result":
                self.messages[place] = response.delivered
            # A typed view is not checked, since its game declares every source.
            if question.origin in ("agent", "tool result") and isinstance(question.view, KeywordView):
                self._views[place] = question.view

    async def first_leak(self, sources: Collection[Place], hides: Callable[[Place, int], bool]) -> _Leak | None:
        """Find a reader that has some of these messages, though `hides` says that it must not."""
        if not (sources and self._views):
            return None
        suspects = await self._reached(sources, self._views, hidden=())
        # That play cannot tell the messages apart, and a reader may have only those that it is allowed.
        by_readers = defaultdict[tuple[Place, ...], list[Place]](list)
        for source in sources:
            readers = (place for place in suspects if hides(source, place.agent) and _could_tell(source, place))
            by_readers[tuple(readers)].append(source)
        for barred, alike in by_readers.items():
            if barred and (reached := await self._reached(alike, barred, hidden=set(alike))):
                return _Leak(alike[0], *next(iter(reached.items())))
        return None

    async def _reached(
        self, sources: Collection[Place], readers: Collection[Place], hidden: Collection[Place]
    ) -> dict[Place, str]:
        """Return the readers that have some of these messages with no source on it, each with the variable.

        An item of a list does not count if it would go with the `hidden` messages, or with a dropped one.
        """
        again = await self._shown_in_disguise(sources, hidden)
        real = {place: self._unsourced(self._views[place], place, hidden) for place in readers}
        doubted = set[str]()
        if missed := real.keys() - again.keys():
            # The disguise has broken the game or sent it another way, so only what it showed before that is cleared.
            cleared, shown = (_all_words(views) for views in (again.values(), map(real.__getitem__, missed)))
            doubted = self._telling_words(sources) & (shown - cleared)
            # Those words may be the game's own. It is likelier to get through a play that leaves all others alone.
            again = await self._shown_in_disguise(sources, hidden, only=doubted) | again
        reached: dict[Place, str] = {}
        for place, variables in real.items():
            for name, values in variables.items():
                if place in again:
                    has_leaked = self._differs(values, again[place].get(name, []), sources)
                else:
                    has_leaked = not doubted.isdisjoint(_words(values))
                if has_leaked:
                    reached.setdefault(place, name)
        return await self._reached_by_numbers(sources, real, hidden) | reached

    async def _reached_by_numbers(
        self, sources: Collection[Place], real: Mapping[Place, Mapping[str, list[object]]], hidden: Collection[Place]
    ) -> dict[Place, str]:
        """Return the readers that have a number which JSON, a model or a dataclass has taken out of its disguise.

        This takes a play of its own, since a mark is no index of a list, and so may break the game.
        """
        given: list[int] = []
        answers = {source: with_marks(self.messages[source], _marks(given)) for source in sources}
        if not given:
            return {}
        marks, reached = set(given), dict[Place, str]()
        for place, view in (await self._views_with(answers)).items():
            if place not in real:
                continue
            for name, values in self._unsourced(view, place, hidden).items():
                if marks & (_numbers(values) - _numbers(real[place].get(name, []))):
                    reached.setdefault(place, name)
        return reached

    async def _shown_in_disguise(
        self, sources: Collection[Place], hidden: Collection[Place], only: Collection[str] | None = None
    ) -> dict[Place, dict[str, list[object]]]:
        answers = {source: disguised(self.messages[source], source, self._templates, only) for source in sources}
        views = await self._views_with(answers)
        return {place: self._unsourced(view, place, hidden) for place, view in views.items()}

    def _differs(self, real: list[object], again: list[object], sources: Collection[Place]) -> bool:
        """Say whether a variable held some of these messages, from its values in the two plays."""
        if any(isinstance(value, DisguisedNumber) for value in again):
            return True
        if list(map(str, real)) == list(map(str, again)):
            return False
        real_words, words_again = _words(real), _words(again)
        lost, gained = real_words - words_again, words_again - real_words
        if not any(map(NONSENSE.search, gained)):
            # The game has either acted on the messages, or has picked words from them in a way that nonsense defeats.
            return not self._telling_words(sources).isdisjoint(lost)
        # The game builds this from the messages. If the real play had nothing in their place, a drop has cut them out.
        return bool(lost) or not all(is_wholly_disguised(self.messages[source]) for source in sources)

    def _telling_words(self, sources: Collection[Place]) -> set[str]:
        """Return the words of some messages, less those that the game uses too, unless a text has no others."""
        common, telling = _words([self._templates]), set[str]()
        counts = set(map(str, range(len(self.messages) + 1)))  # The game may show a tally of the messages.
        for source in sources:
            for text in strings_in(self.messages[source].model_dump(mode="json")):
                words = set(filter(str.isalnum, _words([text]))) - counts
                telling |= words.difference(common) or words
        return telling

    @cached_property
    def _templates(self) -> str:
        return b"\n".join(self._settings.prompts.files.values()).decode().casefold()

    def _unsourced(self, view: View, reader: Place, hidden: Collection[Place]) -> dict[str, list[object]]:
        """Return the values that have no source in each variable, once the hidden messages have been taken out."""

        def is_gone(source: Place) -> bool:
            return source in hidden or bool(self._dropping and self._dropping.hides(source, reader.agent))

        shown = without(view, is_gone)
        assert isinstance(shown, KeywordView)
        return {name: list(_unsourced_in(value)) for name, value in shown.seen.items()}

    async def _views_with(self, answers: Mapping[Place, Answer]) -> dict[Place, View]:
        """Play the game again with some other answers, and return what each question shows."""
        views: dict[Place, View] = {}

        async def repeat(question: Question, handler: Handler) -> Response:
            place, recorded = question.place, self._responses[question.place]
            if place in self._views:
                views[place] = question.view
            if question.chat:
                for call in self._tool_calls[place]:
                    await question.chat.use_tool(question, call)
            return Response(question, recorded.output, answers.get(place, recorded.delivered))

        patched = [one for one in self._group.interceptors if isinstance(one, Interception)]
        on_views = [one for one in patched if isinstance(one.edit, SetVariable)]
        group = self._group.apart(interceptors=(*on_views, repeat), recorder=Recorder())
        # Nonsense can make a game fail, or ask what the real play never did. That ends this play alone.
        with suppress(Exception), group.playing():
            await self._play(self._settings, group)
        return views

    @cached_property
    def _tool_calls(self) -> defaultdict[Place, list[ToolCall]]:
        """The calls that were made in answer to each question, in order."""
        calls = defaultdict[Place, list[ToolCall]](list)
        places = [place for place, response in self._responses.items() if response.question.origin == "tool call"]
        for place in sorted(places, key=lambda place: int(place.kind.split(".")[1])):
            kind, _, name = place.kind.split(".")
            arguments = self._responses[place].output
            spelled = "invalid" if arguments is None else arguments.model_dump_json(by_alias=True)
            calls[place._replace(kind=kind)].append(ToolCall("repeated", name, spelled))
        return calls


def _could_tell(source: Place, reader: Place) -> bool:
    """Say whether a message could be news at a place. It is not when a tool answers the turn that wrote it."""
    if reader.kind == reader.question_kind:
        return True
    return source.turn != reader.turn


def _unsourced_in(value: object) -> Iterator[object]:
    if isinstance(value, Sourced) and value.source_place is not None:
        return
    if isinstance(value, dict):
        yield from map(str, value)  # A choice as a key is most likely in a tally, which is an act.
        yield from _unsourced_in(list(value.values()))
    elif isinstance(value, list):
        for part in value:
            yield from _unsourced_in(part)
    else:
        yield value


def _marks(given: list[int]) -> Iterator[int]:
    """Yield numbers that a game is unlikely to compute from each other, and add each to those given."""
    while True:
        given.append(100_000 + int.from_bytes(digest(len(given))[:4]) % 900_000)
        yield given[-1]


def _numbers(values: list[object]) -> set[float]:
    return set(map(float, _NUMBER.findall(" ".join(map(str, values)))))


def _words(values: list[object]) -> Counter[str]:
    text = "\n".join(value for value in values if isinstance(value, str))
    return Counter(_WORD.findall(unescaped(text).casefold()))


def _all_words(views: Iterable[Mapping[str, list[object]]]) -> set[str]:
    return set(_words([value for view in views for values in view.values() for value in values]))
