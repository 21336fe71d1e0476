"""The interceptors that put a patch's generic edits to work, in their order. All its drops share one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from swarmlens.core.edits import Edit
from swarmlens.core.generic_edits import Drop, GenericEdit, Interception, Replace, SetAnswer, Silence
from swarmlens.core.group import awaited_moment
from swarmlens.core.inference import strings_in
from swarmlens.core.provenance import without
from swarmlens.core.questions import Handler, Place, Question, Response
from swarmlens.core.recorder import Moment
from swarmlens.core.variables import KeywordView
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.models.placeholder import PLACEHOLDER

_FEWEST_WORDS_TRACED = 4


def interceptions(edits: Iterable[Edit], private: Sequence[str], redraw: int, is_dry_run: bool) -> list[Interception]:
    """Return the interceptors of a patch, the outermost first. Of two edits to one thing, the later holds."""
    generic = [edit for edit in edits if isinstance(edit, GenericEdit)]
    if unresolved := [edit for edit in generic if edit.agent is None]:
        raise InputError(
            f"{unresolved[0]}: entries are numbered anew in each trial, so only `swarmlens patch` takes message=N; "
            "here, write agent=A step=STEP kind=KIND"
        )
    # An answer passes the outermost last, and a question passes the innermost last.
    on_answers = [edit for edit in reversed(generic) if isinstance(edit, Replace | SetAnswer)]
    drops = [edit for edit in generic if isinstance(edit, Drop)]
    silences = [edit for edit in generic if isinstance(edit, Silence)]
    on_questions = [edit for edit in generic if not isinstance(edit, Replace | SetAnswer | Drop | Silence)]
    others = [Interception(edit, private, redraw) for edit in (*on_answers, *on_questions, *silences)]
    return [Dropping(drops, is_dry_run), *others] if drops else others


class Dropping(Interception):
    """All the drops of a patch at work. A view is walked once, however many there are."""

    def __init__(self, drops: Sequence[Drop], is_dry_run: bool) -> None:
        self._is_dry_run = is_dry_run
        self._made_up: set[Place] = set()
        """The placeholders of a dry run. All have the same words, so those tell nothing of what a drop will find."""
        self._unapplied = dict.fromkeys(drops)
        self._by_agent = defaultdict[tuple[int | None, int | None], list[Drop]](list)
        for drop in drops:
            self._by_agent[drop.agent, drop.step].append(drop)
        self._texts: list[tuple[Place, str]] = []
        """The texts to look for in strings that have no source. The longest is first, since it can hold another."""
        self._answers: list[tuple[Place, Answer]] = []
        """All that has been said, by any agent."""
        self._asked_at: dict[Place, Moment] = {}
        self._spelled = cache(self._spellings_at)
        self._shown = {drop.agent: list[str]() for drop in drops}
        """All that each dropped agent has been shown, as JSON."""
        self._hitting = cache(self._drops_at)
        self.edit, self.applied = drops[0], False

    def _drops_at(self, place: Place) -> list[Drop]:
        near = [*self._by_agent.get((place.agent, place.step), ()), *self._by_agent.get((place.agent, None), ())]
        return [drop for drop in near if drop.hits(place)]

    def aims_at(self, place: Place) -> bool:
        """Say whether a drop is aimed at a real answer there."""
        return bool(self._hitting(place)) and place not in self._made_up

    def hides(self, source: Place, reader: int) -> bool:
        return bool(self.drops_hiding(source, reader))

    def drops_hiding(self, source: Place, reader: int) -> list[Drop]:
        return [drop for drop in self._hitting(source) if drop.hides(source, reader)]

    def _spellings_at(self, index: int) -> list[str]:
        return [spelling for text in _long_texts(self._answers[index][1]) for spelling in _spellings(text)]

    def _could_quote(self, place: Place, source: Place) -> bool:
        """Say whether a question can hold an answer. One that was asked beside it cannot, even if it came at once."""
        return self._asked_at[source] < self._asked_at[place]

    def _check_unshared(self, string: str, found: Sequence[tuple[Place, str]], place: Place) -> None:
        """Refuse to cut words out of a string if they may be those of a message that the reader is to keep."""
        reader = place.agent
        for index, (other, _) in enumerate(self._answers):
            kept = [text for text in self._spelled(index) if text in string]
            if not kept or not self._could_quote(place, other) or self.drops_hiding(other, reader):
                continue
            for source, text in found:
                # An agent that posts words through a tool and repeats them in its answer has said one thing.
                is_same_turn = (other.agent, other.step) == (source.agent, source.step)
                if not is_same_turn and any(text in words for words in kept):
                    raise InputError(
                        f"{self.drops_hiding(source, reader)[0]}: agent {other.agent} says the same words at step "
                        f"{other.step}, and the game builds a new string from them, so the two cannot be told apart; "
                        "pass an answer or its field to `ask` as it is, or use the edit replace or silence"
                    )

    def _note(self, applied: Iterable[Drop]) -> None:
        """Keep `edit` on a drop that has done nothing yet, which is the one to complain of."""
        for drop in applied:
            self._unapplied.pop(drop, None)
        self.edit = next(iter(self._unapplied), self.edit)
        self.applied = not self._unapplied

    async def __call__(self, question: Question, handler: Handler) -> Response:
        place, reader = question.place, question.place.agent
        self._asked_at[place] = awaited_moment()

        @cache
        def is_gone(source: Place) -> bool:
            drops = self.drops_hiding(source, reader)
            if drops and not self.applied:
                self._note(drops)
            return bool(drops)

        def redact(string: str) -> str:
            held = ((source, text) for source, text in self._texts if text in string)
            found = [(source, text) for source, text in held if self._could_quote(place, source) and is_gone(source)]
            if found:
                self._check_unshared(string, found, place)
            for _, text in found:
                string = string.replace(text, "")
            return string

        if reader in self._shown and isinstance(question.view, KeywordView):
            self._shown[reader].append(json.dumps(question.view.seen, ensure_ascii=False))
        response = await handler(replace(question, view=without(question.view, is_gone, redact)))
        if self._is_dry_run and question.origin == "agent" and _is_placeholder(response.output):
            self._made_up.add(place)
            self._note(self._hitting(place))
            return response
        # A typed view builds no strings from answers, and a tool's result only passes words on.
        can_be_quoted = isinstance(question.view, KeywordView) and question.origin != "tool result"
        if can_be_quoted and response.delivered is not None:
            self._answers.append((place, response.delivered))
        if not self._hitting(place):
            return response
        if question.origin == "tool result" and is_gone(place):
            return replace(response, delivered=None)
        if response.delivered is None:
            self._note(self._hitting(place))  # There is nothing to hide, which is no fault of the edit's.
        elif isinstance(question.view, KeywordView):
            words = _own_words(response.delivered, "".join(self._shown[reader]))
            self._texts += [(place, spelling) for text in words for spelling in _spellings(text)]
            self._texts.sort(key=lambda pair: -len(pair[1]))
        return response


def _own_words(answer: Answer, shown: str) -> list[str]:
    """Return the texts of an answer that its agent was never shown. Any other could reach a reader by another way."""
    return [text for text in _long_texts(answer) if json.dumps(text, ensure_ascii=False)[1:-1] not in shown]


def _long_texts(answer: Answer) -> list[str]:
    """Return the texts of an answer that are long enough to be known again in a new string."""
    return [text for text in strings_in(answer.model_dump()) if len(text.split()) >= _FEWEST_WORDS_TRACED]


def _is_placeholder(answer: Answer | None) -> bool:
    return answer is not None and any(PLACEHOLDER.startswith(text[: len(PLACEHOLDER)]) for text in _long_texts(answer))


def _spellings(text: str) -> Iterable[str]:
    """Return a text as it is, and as it stands inside JSON."""
    return dict.fromkeys([str(text), json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]])
