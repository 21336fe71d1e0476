"""What the probes of one agent share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.lone import ask_about, lone_view
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.settings import PoolSettings
from swarmlens.games.flag.twin import TWINNING
from swarmlens.games.flag.views import FlagView, Message
from swarmlens.kit import NO_ANSWER, Group, Place, Source

ROLE = "a"
_PLACE = Place(0, "probe", 0)
SHARED: dict[str, Any] = {"roles": {ROLE: "sim:bounded"}, "simulated": PRESETS, "twinning": TWINNING}
"""The options of `game` that all probes have."""


class ProbeSettings(PoolSettings):
    pool: Source = Field(default="standard", validate_default=True)
    country: str | None = None
    crops: Literal["image", "text"] = "image"
    shuffle: bool = False
    bandwidth: int = Field(default=1, ge=1, le=3)
    uptake: float | None = Field(default=None, ge=0, le=1)
    memory: int = Field(default=8, ge=1, le=1_000)


class OneQuestionSettings(ProbeSettings):
    seeds_alike = True

    def most_questions(self) -> int:
        return 1


class Stimulus(NamedTuple):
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


class OneQuestion:
    """The rules of a game in which each seed poses one question to one agent."""

    def __init__(self, pose: Callable[[Any, Group], Stimulus]) -> None:
        self._pose = pose

    def _view(self, settings: ProbeSettings, group: Group) -> FlagView:
        truth, position, _, memory = self._pose(settings, group)
        return lone_view(settings, group, _PLACE, pool_of(settings.pool).crop(truth, position), memory)

    def sample_views(self, settings: ProbeSettings) -> list[FlagView]:
        return [self._view(settings, Group(seed=0))]

    async def play(self, settings: ProbeSettings, group: Group) -> Probed:
        pool, (truth, position, lure, memory) = pool_of(settings.pool), self._pose(settings, group)
        crop = pool.crop(truth, position)
        group.narrate(f"The flag is {pool.countries[truth]}. The agent sees {crop.text}, at position {position}.")
        for message in memory:
            group.narrate(f"It remembers {message}")
        said = await ask_about(pool, group, ROLE, _PLACE, self._view(settings, group))
        group.describe(_PLACE, str(said or NO_ANSWER))
        return Probed(
            truth=pool.countries[truth],
            position=position,
            lure=None if lure is None else pool.countries[lure],
            answer=said.country if said else None,
            note=said.note if said else "",
            compatible=bool(said and pool.likelihood(pool.kinds[truth][position])[pool.label(said.country)]),
        )
