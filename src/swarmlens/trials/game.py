"""The game interface. A game is one async function, `play`; the rest says how to read what it returns."""

from collections.abc import Callable, Container, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from swarmlens import stats
from swarmlens.store.labels import Label as Label
from swarmlens.trials.edits import Edit
from swarmlens.trials.model_agent import FAILURES
from swarmlens.trials.prompts import View
from swarmlens.trials.refits import Part
from swarmlens.trials.rubric import Rubric
from swarmlens.trials.settings import Settings, Value
from swarmlens.trials.trial import Agent, Place, Trial

if TYPE_CHECKING:
    from swarmlens.plotting import Plot
    from swarmlens.trials.claims import Claim

S = TypeVar("S", bound=Settings)
R = TypeVar("R", bound=BaseModel)
T = TypeVar("T")
Row = dict[str, Any]


class Measure(NamedTuple):
    """A number that is averaged over trials with an interval. A trial in which it has no meaning gives None."""

    name: str
    lowest: float = 0
    highest: float | str = 1
    """The largest possible value, or the name of the setting that holds it."""
    headline: bool = False
    """Whether the printed table shows it. CSV and JSON hold every measure."""
    interval: Callable[[Sequence[float], float, float], stats.Estimate] = stats.mean
    """The mean with its interval, from the trials' values and the measure's range."""
    gap_interval: Callable[[Sequence[float], float, float], stats.Estimate] = stats.mean
    """The same for paired differences, with their own range."""
    leeway: Callable[[Row, float], tuple[float, float]] | None = None
    """How much lower and higher a trial's value could have been had no reply failed, from its measures and its drift.

    With None, both are the drift. `trials/failures.py` defines it.
    """
    corrected: bool = False
    """Whether a release stored wrong values of it. Such trials are known by lacking some newer measure."""


class Line(NamedTuple):
    """One line of a transcript. A line that answers a question has its number, its place and the asker's view."""

    text: str
    number: int | None = None
    place: Place | None = None
    view: Callable[[], View] | None = None
    answer: str = ""
    """The answer alone, where the text says more. Two trials diverge where this, or else the text, first differs."""
    public: str = ""
    """The text without its private fields, if it has any. A replay shows this until the reader asks for them."""


class Switch(NamedTuple):
    """An answer that differs from the same agent's last. Entries are numbered as in the transcript."""

    entry: int
    step: int
    agent: int
    before: str
    after: str
    followed: int | None
    """The newest entry that names the new belief and has reached the agent since its last answer."""
    speaker: int | None


class Simulated(Protocol):
    """A kind of simulated agent."""

    def identity(self) -> Mapping[str, Value]:
        """All that determines its behaviour. Trials of agents that differ in this are never pooled."""

    def seat(self, settings: Any, seed: int) -> Agent: ...


@dataclass(frozen=True)
class Sample(Generic[S, R]):
    """The counted trials of one condition, for a game's tables and figures."""

    settings: S
    swept: dict[str, Value]
    """The settings that tell this condition from the others."""
    summary: Row
    records: Callable[[], Iterator[tuple[int, R]]]
    """Yields each seed with its record."""
    trials: Mapping[int, Row]
    """Each seed's measures."""
    labels: Callable[[], Iterator[Label]]
    """Yields the labels in order of seed."""
    period: Callable[[], tuple[float, float] | None]
    """When the first and last calls were made, in seconds since 1970."""
    part: "Callable[[Part], Sample[S, R] | None] | None" = None
    """Where a fitted twin played: the condition as a refit played some of its seeds, if it played any."""
    twin_answers: tuple[int, ...] = ()
    """How many answers each such twin was fitted on."""
    _known: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def origin(self) -> Row:
        """Return the columns that mark a row of an overview as simulated, extrapolated or resting on failed replies."""
        names = ("model", "extrapolation", "condition", "simulated")
        marks = {name: self.summary[name] for name in names if self.summary.get(name) is not None}
        if failed := sum(self.summary.get(name, 0) for name in FAILURES):
            marks["failed_replies"] = failed
        return marks

    def once(self, compute: Callable[["Sample[S, R]"], T]) -> T:
        """`compute(self)`, kept for the next table, figure or claim that needs it."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        known: T = self._known[compute]
        return known


def families(samples: Sequence[Sample[S, R]], *across: str) -> list[tuple[Row, list[Sample[S, R]]]]:
    """The conditions that differ only in the settings `across`, after the other swept settings that they share."""
    found: dict[tuple[tuple[str, Value], ...], list[Sample[S, R]]] = {}
    for sample in samples:
        found.setdefault(tuple(item for item in sample.swept.items() if item[0] not in across), []).append(sample)
    return [(dict(shared), family) for shared, family in found.items()]


@dataclass(frozen=True)
class Overview(Generic[S, R]):
    """A table across conditions, such as a leaderboard. A row that rests on simulated agents has `simulated` true."""

    title: str
    caption: str
    rows: Callable[[Sequence[Sample[S, R]]], Iterable[Row]]
    shown: Sequence[str] | None = None
    """The columns printed for people, or all. X is printed with X_low and X_high."""
    headline: bool = False
    """Whether it is printed below the summary."""
    keys: int = 1
    """How many of the first columns tell its rows apart. A table that is split to fit repeats them."""
    published: Callable[[Row], Row] = dict
    """A row as an archive's data.json holds it, where a benchmark's definitions fix its columns."""


@dataclass(frozen=True)
class Scene(Generic[S, R]):
    """How a trial is drawn in its replay. docs/report.md describes the script."""

    script: Path
    """A file of JavaScript. A file beside it with the suffix .css styles it."""
    data: Callable[[S, Trial, R], Mapping[str, object]]
    """What the script is given: JSON values, pydantic models, integer arrays and pictures."""


@dataclass(frozen=True, kw_only=True)
class Game(Generic[S, R]):
    name: str
    version: int
    """Raised when the rules or a default change, so that old and new trials are never pooled."""
    former_version: int | None = None
    """Another number for the same rules. A folder that has it keeps it, and so its conditions."""
    settings: type[S]
    record: type[R]
    play: Callable[[S, Trial], Coroutine[Any, Any, R]]

    team: Mapping[str, str]
    """Each role's default: a model, or another role to follow. A bare `--model` fills the first."""
    roles: Callable[[S], Sequence[str]]
    """The roles that have a seat under the given settings."""
    simulated: Mapping[str, Simulated]
    twinning: object = None
    """A `circuits.twinning.Twinning`, if twins can play the game."""
    token_cap: int
    most_questions: Callable[[S], int]
    """How many times one trial can call `ask`, or 0 if that is not known."""
    seeds_alike: bool = True
    """Whether every seed asks about the same at full length, so that a dry run of one serves all."""
    sample_views: Callable[[S], Iterable[View]]
    """One view of each sort that the settings produce, to try the templates on before any call."""

    measures: Sequence[Measure]
    measure: Callable[[S, R], dict[str, Value]]
    """Every declared measure of a record, and any labels that belong in a trial's row."""
    transcript: Callable[[S, Trial, R], Iterable[Line]]
    tables: Mapping[str, Callable[[Sample[S, R]], Iterable[Row]]] = field(default_factory=dict)
    overviews: Mapping[str, Overview[S, R]] = field(default_factory=dict)
    figures: Callable[[Sequence[Sample[S, R]]], Iterable["Plot"]] = lambda samples: ()
    """With none, the report draws the measures."""
    scene: Scene[S, R] | None = None
    """With None, a replay steps through the transcript."""
    claims: Sequence["Claim"] = ()
    unclaimed: Sequence[str] = ()
    """The built-in studies about which the source claims nothing, as their reports then say."""
    private: Sequence[str] = ()
    """The fields of answers that no other agent may be shown."""
    declared: Mapping[str, Any] | None = None
    """Of a game made with `swarmlens.kit`: what a folder keeps so that it can be read without the game's code."""
    rubric: Rubric[R] | None = None
    """The language that `swarmlens label` grades."""

    cone: Callable[[S, Trial, Sequence[Edit]], Container[Place]] | None = None
    """The causal cone of edits: every place whose answer they could change. With None, that is every place.

    It is given the settings and trial of the game without these edits. It must not depend on any fresh answer.
    """
    check_edits: Callable[[S, R, Sequence[Edit]], None] = lambda settings, record, edits: None
    """Raises `InputError` for edits that do not fit a recorded trial, before a patch of it stores or sends anything."""
    misfit: Callable[[S, int], str | None] | None = None
    """Why the patch in some settings cannot apply to a seed, whatever is answered. A study of that seed is refused."""
    course: Callable[[S, R], Iterable[Row]] | None = None
    """A trial over time, to set beside its patched form: rows of a time and then the same few numbers."""
    switches: Callable[[S, Trial, R], Iterable[Switch]] | None = None
