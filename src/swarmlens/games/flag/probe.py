"""What the probes of one agent share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.lone import ask_about, lone_view
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.settings import PoolSettings
from swarmlens.games.flag.twin import TWINNING
from swarmlens.games.flag.views import FlagView, Message
from swarmlens.trials.game import Line
from swarmlens.trials.settings import Source
from swarmlens.trials.trial import NO_ANSWER, Place, Trial

ROLE = "a"
_PLACE = Place(0, "probe", 0)
SHARED: dict[str, Any] = {
    "version": 1,
    "team": {ROLE: "sim:bounded"},
    "roles": lambda settings: [ROLE],
    "simulated": PRESETS,
    "twinning": TWINNING,
    "token_cap": 4_000,
}


class ProbeSettings(PoolSettings):
    pool: Source = Field(default="standard", validate_default=True)
    country: str | None = None
    crops: Literal["image", "text"] = "image"
    shuffle: bool = False
    bandwidth: int = Field(default=1, ge=1, le=3)
    uptake: float | None = Field(default=None, ge=0, le=1)
    memory: int = Field(default=8, ge=1, le=1_000)


class Question(NamedTuple):
    truth: int
    position: int
    lure: int | None = None
    memory: Sequence[Message] = ()


class Probed(BaseModel):
    """One question and its answer."""

    truth: str
    position: int
    lure: str | None
    answer: str | None
    note: str
    compatible: bool
    """Whether the answer's flag has a crop of this kind."""


def one_question(pose: Callable[[Any, Trial], Question]) -> dict[str, Any]:
    """The parts of a game in which each seed poses one question to one agent."""

    def view(settings: ProbeSettings, trial: Trial) -> FlagView:
        truth, position, _, memory = pose(settings, trial)
        return lone_view(settings, trial, _PLACE, pool_of(settings.pool).crop(truth, position), memory)

    async def play(settings: ProbeSettings, trial: Trial) -> Probed:
        pool, (truth, position, lure, _) = pool_of(settings.pool), pose(settings, trial)
        said = await ask_about(pool, trial, ROLE, _PLACE, view(settings, trial))
        return Probed(
            truth=pool.countries[truth],
            position=position,
            lure=None if lure is None else pool.countries[lure],
            answer=said.country if said else None,
            note=said.note if said else "",
            compatible=bool(said and pool.likelihood(pool.kinds[truth][position])[pool.label(said.country)]),
        )

    def transcript(settings: ProbeSettings, trial: Trial, record: Probed) -> Iterator[Line]:
        shown = view(settings, trial)
        assert shown.crop
        yield Line(f"The flag is {record.truth}. The agent sees {shown.crop.text}, at position {record.position}.")
        yield from (Line(f"It remembers {message}") for message in shown.memory)
        yield Line(f"It answers {Message(record.answer or NO_ANSWER, record.note)}", 0, _PLACE, lambda: shown)

    return SHARED | {
        "record": Probed,
        "play": play,
        "transcript": transcript,
        "most_questions": lambda settings: 1,
        "sample_views": lambda settings: [view(settings, Trial(seed=0, draw=0, team={}))],
    }
