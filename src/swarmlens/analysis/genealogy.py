"""How a claim spread through any trace: who said it first, who was shown it, and who repeated it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from swarmlens.analysis.labels.grader import GradedText
from swarmlens.core.inference import has_words, strings_in
from swarmlens.core.questions import Place
from swarmlens.core.results.rubric import RubricQuestion, quoted
from swarmlens.core.results.samples import Row
from swarmlens.core.trace import Event, Fields, Trace, in_words
from swarmlens.errors import InputError
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.store.database import reading
from swarmlens.store.histories import Histories
from swarmlens.text import digest

ASSERTS, DOUBTS, REFUTES, IGNORES = STANCES = ("asserts", "doubts", "refutes", "ignores")
STANCE = "stance"
MOST_GRADED = 100_000
_BACKGROUND = "Several agents exchanged messages. The study follows how one claim spread among them."
_GUIDE = (
    "The item is one message, after the claim. A message asserts the claim if it states it or takes it as true, in any "
    "words. It doubts the claim if it questions it or reports it without belief. It refutes the claim if it says that "
    "it is false. It ignores the claim if it does not touch on it."
)
_QUESTION = RubricQuestion(STANCE, "What does the message do with the claim?", STANCES)

StanceOf = Callable[[str], str | None]
"""Gives a text's stance, or None if its grade failed."""


def texts_to_grade(trace: Trace, claim: str) -> dict[str, GradedText]:
    """Return each distinct text of a trace, by its hash."""
    texts: dict[str, GradedText] = {}
    for event in trace.events():
        for version, words in enumerate(dict.fromkeys(_said_and_delivered(event, trace))):
            if words.strip() and (name := _name_of(words)) not in texts:
                place = event.place._replace(agent=max(event.place.agent, 0), kind=f"stance-{event.entry}-{version}")
                item = f"The claim: {quoted(claim)}\nThe message: {quoted(words)}"
                texts[name] = GradedText(place, _BACKGROUND, _GUIDE, (_QUESTION,), item)
        if len(texts) > MOST_GRADED:
            raise InputError(
                f"a grader can be given {MOST_GRADED:,} distinct messages; leave out --model to match words"
            )
    return texts


def graded_stances(answers: Mapping[str, Mapping[str, str | None]]) -> StanceOf:
    return lambda words: answers[_name_of(words)][STANCE] if words.strip() else IGNORES


def _name_of(words: str) -> str:
    return digest(words).hex()


def _said_and_delivered(event: Event, trace: Trace) -> tuple[str, str]:
    """Return an event's public words before and after any edit. They are empty for no valid answer."""

    def public(fields: Fields | None) -> str:
        return "" if fields is None else in_words(fields, private=trace.private)

    if event.output is not None and event.output == event.delivered:
        return (words := event.words), words
    return public(event.output), public(event.delivered)


class Spread(NamedTuple):
    rows: list[Row]
    agents: int
    entries: int


class _Exposure(NamedTuple):
    """How an agent was first shown the claim."""

    via: str
    source: int | None
    basis: str


@dataclass
class _Agent:
    exposure: _Exposure | None = None
    stance: str | None = None
    """Its latest, other than ignoring the claim."""
    has_asserted: bool = False
    has_read_ungraded: bool = False


@dataclass
class _Walk:
    """One pass through a trace, which keeps only the entries that mention the claim."""

    trace: Trace
    has_claim: Callable[[str], bool]
    grades: StanceOf | None
    sent: Mapping[Place, bool]
    """For a program, whether each request held the claim's words."""
    agents: dict[int, _Agent] = field(default_factory=dict)
    carriers: dict[int, str | int] = field(default_factory=dict)
    """The agent of each entry that passes the claim on, if only to deny it."""
    ungraded: set[int] = field(default_factory=set)
    has_first: bool = False

    def stance_of(self, words: str) -> str | None:
        if self.grades:
            return self.grades(words)
        return ASSERTS if self.has_claim(words) else IGNORES

    def visit(self, event: Event) -> Iterator[Row]:
        said, delivered = _said_and_delivered(event, self.trace)
        stance = self.stance_of(said)
        passed_on = stance if delivered == said else self.stance_of(delivered)
        if event.place.agent >= 0:  # What a patch plants is nobody's.
            agent = self.agents.get(event.place.agent) or self.agents.setdefault(event.place.agent, _Agent())
            if agent.exposure is None and (exposure := self._exposure(event, agent, passed_on)):
                agent.exposure = exposure
                yield self._row(event, "shown", exposure, "")
            if self.ungraded and not agent.has_read_ungraded:
                agent.has_read_ungraded = not self.ungraded.isdisjoint(event.reads)
            if stance is None:
                yield self._row(event, "ungraded", None, said)
            elif event.origin != "tool result" and stance not in (IGNORES, agent.stance):
                yield self._row(event, self._turn(agent, stance), agent.exposure, said)
        if passed_on is None:
            self.ungraded.add(event.entry)
        elif passed_on != IGNORES:
            self.carriers[event.entry] = self.trace.agent_of(event)

    def _turn(self, agent: _Agent, stance: str) -> str:
        """Note an agent's new stance, and name what it has done."""
        agent.stance = stance
        if stance != ASSERTS:
            return "doubted" if stance == DOUBTS else "refuted"
        is_first, had_asserted = not (self.has_first or self.ungraded), agent.has_asserted
        self.has_first = agent.has_asserted = True
        if is_first:
            return "first"
        if had_asserted:
            return "reasserted"
        if agent.exposure:
            return "repeated"
        return "said" if agent.has_read_ungraded else "independent"

    def _exposure(self, event: Event, agent: _Agent, passed_on: str | None) -> _Exposure | None:
        source = self._source(event)
        if event.origin == "tool result":
            if passed_on in (IGNORES, None) or (source is None and agent.stance):  # A tool can echo the agent.
                return None
            return _Exposure("tool" if source is None else "message", source, event.basis)
        in_prompt = self._is_in_prompt(event)
        # An agent can be shown one part of a message while the claim is in another.
        if source is not None and (in_prompt is not False or self.grades):
            return _Exposure("message", source, event.basis)
        if in_prompt and agent.stance is None:
            return _Exposure("prompt", None, event.basis)
        return None

    def _source(self, event: Event) -> int | None:
        """Return the earliest mention by another agent that an event read."""
        reads = event.reads
        if not self.carriers or (isinstance(reads, range) and next(reversed(self.carriers)) < reads.start):
            return None
        own = self.trace.agent_of(event)
        return min((entry for entry in self.carriers.keys() & reads if self.carriers[entry] != own), default=None)

    def _is_in_prompt(self, event: Event) -> bool | None:
        """Say whether the claim's words are in what an agent was shown, or return None if that is not known."""
        if event.prompt is not None:
            return self.has_claim(event.prompt)
        if event.seen is None:
            return self.sent.get(event.place)
        shown = [value for name, value in event.seen.items() if name != "answer_schema"]
        return any(map(self.has_claim, strings_in(shown))) or (None if _has_fields(shown) else False)

    def _row(self, event: Event, what: str, exposure: _Exposure | None, text: str) -> Row:
        via, source, basis = exposure or (None, None, None)
        return {
            "entry": event.entry,
            "step": event.place.step,
            "agent": self.trace.agent_of(event),
            "event": what,
            "via": via,
            "source_entry": source,
            "source_agent": None if source is None else self.carriers[source],
            "basis": basis,
            "text": text,
        }


def _has_fields(value: object) -> bool:
    """Say whether a view holds a whole answer or a number, in which a claim such as `price 12` is no one string."""
    if isinstance(value, list | tuple):
        return any(map(_has_fields, value))
    return isinstance(value, dict | int | float)


def _requests_with(trial: RecordedTrial, has_claim: Callable[[str], bool]) -> dict[Place, bool]:
    """Say of each of a trial's requests whether it holds the claim. A chat's earlier messages are read only once."""
    found, histories = dict[Place, bool](), dict[str, bool]()
    with reading(trial.folder) as database:
        for call, _ in trial.calls(database):
            for link in Histories(database).links(call.history, known=histories):
                histories[link.hash] = histories.get(link.earlier or "", False) or has_claim(link.message.text)
            place = Place(call.address.agent, call.address.kind, call.address.step)
            found[place] = histories[call.history] if call.history else has_claim(call.system) or has_claim(call.user)
    return found


def spread_of(trial: RecordedTrial, claim: str, grades: StanceOf | None = None) -> Spread:
    """Return a row for each agent's first sight of a claim and for each change in its stance, in order."""
    trace, has_claim = trial.trace, has_words(claim)
    sent = _requests_with(trial, has_claim) if trial.condition.game.is_program else {}
    walk, rows, entries = _Walk(trace, has_claim, grades, sent), list[Row](), 0
    for event in trace.events():
        rows += walk.visit(event)
        entries += 1
    shown, said, asserting = set[object](), set[object](), set[object]()
    for row in rows:
        if row["event"] == "shown":
            shown.add(row["agent"])
        elif row["event"] in ("doubted", "refuted"):
            asserting.discard(row["agent"])
        elif row["event"] != "ungraded":
            said.add(row["agent"])
            asserting.add(row["agent"])
        row["share_shown"], row["share_said"] = len(shown) / len(walk.agents), len(said) / len(walk.agents)
        if grades:
            row["share_asserting"] = len(asserting) / len(walk.agents)
    return Spread(rows, len(walk.agents), entries)
