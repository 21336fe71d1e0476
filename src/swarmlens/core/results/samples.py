"""A game's measures, and the trials of a condition as its tables, figures and claims read them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from swarmlens import stats
from swarmlens.core.model_agent import FAILURES
from swarmlens.core.results.damage import Damage
from swarmlens.core.results.refits import Part
from swarmlens.core.settings import Settings, Value
from swarmlens.store.labels import Label as Label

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

    With None, it is unknown which answers the measure reads. `core/results/failures.py` says what is then assumed.
    """
    corrected: bool = False
    """Whether a release stored wrong values of it. Such trials are known by lacking some newer measure."""
    definition: str = ""
    """One plain sentence that says what a trial's value is. A report shows it beside the numbers."""
    damage: Callable[[Mapping[int, Row]], Damage] | None = None
    """Finds a condition's trials whose value a failed reply spoilt. While failures are rare, these are imputed."""
    main: bool = False
    """Whether it stands for its game beside other games. With none marked, the first headline measure does."""


def main_of(measures: Sequence[Measure]) -> Measure:
    """Return the measure that stands for a game."""
    return max(measures, key=lambda measure: (measure.main, measure.headline))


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
    """Yields the labels of the game's rubric, in order of seed."""
    period: Callable[[], tuple[float, float] | None]
    """When the first and last calls were made, in seconds since 1970."""
    part: "Callable[[Part], Sample[S, R] | None] | None" = None
    """Where a fitted twin played: the condition as a refit played some of its seeds, if it played any."""
    twin_answers: tuple[int, ...] = ()
    """How many answers each such twin was fitted on."""
    all_labels: Callable[[], Iterator[Label]] = lambda: iter(())
    """Yields the labels of every set of questions that the folder keeps, beside the rubric's."""
    watched: Callable[[str], Sequence[str]] = lambda other: ()
    """Names the measures whose difference from another condition, given by its id, a stopping rule has watched."""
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
        """Return `compute(self)`, and keep it for the next table, figure or claim that needs it."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        known: T = self._known[compute]
        return known


def shared_seeds(first: Sample[S, R], *others: Sample[S, R]) -> set[int]:
    """Return the seeds that have a trial in every one of some conditions."""
    return set(first.trials).intersection(*(sample.trials for sample in others))


def families(samples: Sequence[Sample[S, R]], *across: str) -> list[tuple[Row, list[Sample[S, R]]]]:
    """Group the conditions that differ only in the settings `across`, after the swept settings that they share."""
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
    moment: str | None = None
    """If each row quotes a trial, by its `condition` and `seed`: the column with the moment to link to in a replay."""
    published: Callable[[Row], Row] = dict
    """A row as an archive's data.json holds it, where a benchmark's definitions fix its columns."""
