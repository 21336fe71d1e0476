"""The game interface. A game is one async function, `play`; the rest says how to read what it returns."""

from collections.abc import Callable, Container, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self

from swarmlens.core.cones import LaterCone
from swarmlens.core.conflict import DEFENCE_TABLES, Adversary, Stakes, Talk
from swarmlens.core.edits import Edit
from swarmlens.core.group import Group
from swarmlens.core.patching import interceptions
from swarmlens.core.prompts import View
from swarmlens.core.questions import Agent, Interceptor, Place
from swarmlens.core.record import Record
from swarmlens.core.recorder import Recorder
from swarmlens.core.results.claims import Claim
from swarmlens.core.results.label_tables import LABEL_TABLES
from swarmlens.core.results.rubric import Rubric
from swarmlens.core.results.samples import Measure, Overview, R, Row, S, Sample
from swarmlens.core.settings import Value
from swarmlens.core.trace import Event, Narration
from swarmlens.store.journal import Call, Reply
from swarmlens.store.ledger import Ledger

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


class Simulated(Protocol):
    """A kind of simulated agent."""

    def identity(self) -> Mapping[str, Value]:
        """Return all that determines its behaviour. Trials of agents that differ in this are never pooled."""

    def seat(self, settings: Any, seed: int) -> Agent: ...


@dataclass(frozen=True)
class Scene(Generic[S, R]):
    """How a trial is drawn in its replay. docs/report.md describes the script."""

    script: Path
    """A file of JavaScript. A file beside it with the suffix .css styles it."""
    data: Callable[[S, Group, R], Mapping[str, object]]
    """What the script is given: JSON values, pydantic models, integer arrays and pictures."""


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Game(Generic[S, R]):
    """What `@game` makes. Every field that has a default here is an optional keyword there."""

    name: str
    version: int
    """Raised when the rules or a default change, so that old and new trials are never pooled."""
    former_version: int | None = None
    """Another number for the same rules. A folder that has it keeps it, and so its conditions."""
    settings: type[S]
    play: Callable[[S, Group], Coroutine[Any, Any, R]]
    measures: Sequence[Measure]
    team: Mapping[str, str]
    """Each role's default: a model, or another role to follow. A bare `--model` fills the first."""
    simulated: Mapping[str, Simulated]
    private: Sequence[str] = ()
    """The fields of answers that no other agent may be shown."""
    token_cap: int = 4_000
    """The default of `max_tokens`. An answer takes far less, but a reasoning model's thinking counts too."""

    # What a report and `swarmlens label` show beside the measures.
    description: str = ""
    """What the game is, in a few plain sentences. A blank line starts a new paragraph."""
    tables: Mapping[str, Callable[[Sample[S, R]], Iterable[Row]]] = field(default_factory=dict)
    overviews: Mapping[str, Overview[S, R]] = field(default_factory=dict)
    figures: Callable[[Sequence[Sample[S, R]]], Iterable["Plot"]] = _nothing
    """With none, the report draws the measures."""
    claims: Sequence[Claim] = ()
    scene: Scene[S, R] | None = None
    """With None, a replay draws who read whom."""
    rubric: Rubric[R] | None = None
    belief: str | None = None
    """The field of an answer that holds the agent's belief. A patch lists its switches."""
    trajectory: Callable[[S, R], Iterable[Row]] | None = None
    """A trial over time, to set beside its patched form: rows of a time and then the same few numbers."""

    # For adversaries and defences.
    talk: Talk | None = None
    adversary: Adversary | None = None
    stakes: Stakes | None = None

    # For a game that keeps a record of its own, which can be far smaller than its trace.
    record: type[R] = Record  # type: ignore[assignment]
    measure: Callable[[S, R], dict[str, Value]] = lambda settings, record: {}
    """Gives every declared measure of a record, and any labels that belong in a trial's row."""
    trace: Callable[[S, Group, R], Iterable[Event | Narration]] | None = None
    """Reads the trace from the record. With None, it is found by playing the trial again from the journal."""
    sample_views: Callable[[S], Iterable[View]] = _nothing
    """Gives one view of each sort that the settings produce, to try edited templates on before any call."""
    cone: Callable[[S, Group, Sequence[Edit]], Container[Place]] | None = None
    """Gives every place whose answer some edits could change. With None, that is all which is causally later.

    It is given the settings and trial of the game without these edits. It must not depend on any fresh answer.
    """
    twinning: object = None
    """A `circuits.twinning.Twinning`, if twins can play the game."""
    has_code: bool = True
    """False for a user's game that is known only from what its folder says of it."""

    # For a recorded program. programs/game.py overrides the three methods.
    is_program: ClassVar[bool] = False
    """Whether playing it acts outside SwarmLens, so that it is never played unasked, nor on made-up replies."""
    trials_at_once: int | None = None

    def following(self, trial: int, record: R, only_checking: bool = False) -> Self:
        """Return the game as it replays or patches one stored trial, whose number and record these are.

        With `only_checking`, the new record needs to hold no more than `comparable` reads.
        """
        return self

    def with_stored_measures(self, ledger: Ledger) -> Self:
        """Return the game with any measures that are known only from a folder's trials."""
        return self

    def placed(self, record: R, calls: list[tuple[Call, Reply]]) -> list[tuple[Call, Reply]]:
        """Return a trial's calls, each with the address of the place at which this trial used it."""
        return calls

    @property
    def keeps_trace(self) -> bool:
        """Whether its record is its trace, so that its folders can be read without its code."""
        return issubclass(self.record, Record)

    def reported_parts(self) -> list[str]:
        """Name the parts that it has beside its measures. A folder cannot show these without the game's code."""
        parts = {
            "figures": self.figures is not _nothing,
            "claims": self.claims,
            "tables": {*self.tables, *self.overviews}.difference(LABEL_TABLES, DEFENCE_TABLES),
            "scene": self.scene,
            "rubric": self.rubric,
        }
        return [name for name, part in parts.items() if part]

    def roles(self, settings: S) -> Sequence[str]:
        """Return the roles that have a seat."""
        side = settings.side_roles()
        own = settings.seated_roles() or [role for role in self.team if role not in side]
        return [*own, *(role for role, is_seated in side.items() if is_seated)]

    async def run(self, settings: S, group: Group, recorder: Recorder | None = None) -> R:
        """Play one trial with its patch in force, and return its record. A `recorder` is left holding the trace."""
        interceptors: tuple[Interceptor, ...] = group.interceptors
        if settings.patch:
            interceptors += tuple(interceptions(settings.edits, self.private, group.redraw, group.is_dry_run))
        kinds = [name.removesuffix(".txt") for name in settings.templates or sorted(settings.prompts.files)]
        # An edit finds a message by its source, and a cone follows the order of events. A circuit knows both already.
        follows_events = self.trace is None and (interceptors or isinstance(group.cone, LaterCone))
        if recorder is None and (self.keeps_trace or follows_events):
            recorder = Recorder(kinds)
        may_compile = group.may_compile and not interceptors
        group = replace(group, interceptors=interceptors, kinds=kinds, recorder=recorder, may_compile=may_compile)
        with group.playing():
            return await self.play(settings, group)

    def comparable(self, one: R, other: R) -> tuple[str, str]:
        """Return two records of one trial as JSON, less whatever an earlier release did not keep in one of them."""
        if isinstance(one, Record) and isinstance(other, Record) and not (one.has_reads and other.has_reads):
            return one.as_in_format_2().model_dump_json(), other.as_in_format_2().model_dump_json()
        return one.model_dump_json(), other.model_dump_json()
