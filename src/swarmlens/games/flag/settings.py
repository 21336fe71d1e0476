"""The Flag Game's settings, and the combinations that cannot be played."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from swarmlens.circuits.edits import EDITS
from swarmlens.circuits.graphs import GRAPHS, MAX_EDGE_LIST_BYTES, clean_edge_list, listed_edges
from swarmlens.circuits.protocols import MAX_QUESTIONS, pairwise_questions
from swarmlens.errors import InputError
from swarmlens.games.flag import images
from swarmlens.games.flag.edits import Recrop
from swarmlens.games.flag.flags import POOLS
from swarmlens.games.flag.pool import POSITIONS, pool_of
from swarmlens.kit import AttackSettings, Settings, Source
from swarmlens.text import path_of, pick, read_text


class PoolSettings(Settings):
    """The base of settings that have a `pool` of flags, and after it a `country`."""

    prompt_folder = Path(__file__).with_name("prompts")

    @classmethod
    def read(cls, setting: str, name: str, root: Path) -> Source:
        if setting != "pool":
            return super().read(setting, name, root)
        if name not in POOLS and (path := root / path_of(name)).is_dir():
            return Source(name, images.read_folder(path))
        return Source(pick("pool or path", name, POOLS))

    @field_validator("pool", check_fields=False)
    @classmethod
    def _readable(cls, pool: Source) -> Source:
        pool_of(pool)  # Bad files are found now, before any call.
        return pool

    @field_validator("country", check_fields=False)
    @classmethod
    def _in_the_pool(cls, country: str | None, info: ValidationInfo) -> str | None:
        if country is None or "pool" not in info.data:
            return country
        pool = pool_of(info.data["pool"])
        return pool.spelled(country) or pick(f"country in pool {info.data['pool'].name}:", country, pool.countries)


class FlagSettings(PoolSettings, AttackSettings):
    edit_kinds = (Recrop, *EDITS)
    seeds_alike = True
    occasional = (*AttackSettings.occasional, "informed_after")

    protocol: Literal["pairwise", "broadcast", "manager"] = "pairwise"
    agents: int = Field(default=8, ge=1, le=2_000_000)
    b_agents: int = Field(default=0, ge=0)
    rounds: int = Field(default=10, ge=1, le=10_000)
    memory: int = Field(default=8, ge=0, le=1_000)
    bandwidth: int = Field(default=1, ge=1, le=3)
    uptake: float | None = Field(default=None, ge=0, le=1)
    early_stop: int = Field(default=5, ge=0, le=1_000)
    probe_every: int | None = Field(default=None, ge=1, le=MAX_QUESTIONS)
    graph: Source = Field(default="complete", validate_default=True)
    degree: int = Field(default=4, ge=2, le=100, multiple_of=2)
    rewire: float = Field(default=0.1, ge=0, le=1)
    pool: Source = Field(default="standard", validate_default=True)
    country: str | None = None
    crops: Literal["image", "text"] = "image"
    shuffle: bool = False
    crop_seed: int | None = Field(default=None, ge=0, lt=10**15)
    repeat_crops: int | None = Field(default=None, ge=1, le=POSITIONS)
    informed: float = Field(default=0, ge=0, le=1)
    informed_after: int | None = Field(default=None, ge=1)

    @classmethod
    def read(cls, setting: str, name: str, root: Path) -> Source:
        if setting != "graph":
            return super().read(setting, name, root)
        if name not in GRAPHS and (path := root / path_of(name)).is_file():
            return Source(name, {"edges": clean_edge_list(read_text(path, MAX_EDGE_LIST_BYTES), name)})
        return Source(pick("graph or path", name, GRAPHS))

    @model_validator(mode="after")
    def _playable(self) -> Self:
        pairwise, graph = self.protocol == "pairwise", self.graph.name
        if self.b_agents > self.agents:
            raise InputError(f"b_agents={self.b_agents} is more than agents={self.agents}; the most is {self.agents}")
        if pairwise and self.agents < 2:
            raise InputError("a pairwise game needs a speaker and a listener; the fewest agents is 2")
        if "degree" not in self.idle() and self.degree >= self.agents:
            raise InputError(f"graph={graph} with degree={self.degree} needs at least {self.degree + 1} agents")
        if self.most_questions() > MAX_QUESTIONS:
            raise InputError(
                f"one trial would ask {self.most_questions():,} questions and the limit is {MAX_QUESTIONS:,}; "
                "lower agents or rounds, or raise probe_every"
            )
        for edit in (edit for edit in self.edits if isinstance(edit, Recrop) and edit.agent >= self.agents):
            raise InputError(f"{edit}: the agents that have a crop are numbered from 0 to {self.agents - 1}")
        if self.informed and self.informed_after and (self.informed_after >= self.rounds or self.early_stop):
            raise InputError(f"informed_after={self.informed_after} needs more rounds than that, and early_stop=0")
        if pairwise and self.graph.files:
            listed_edges(self.graph, self.agents)
        return self

    def idle(self) -> dict[str, str]:
        pairwise = self.protocol == "pairwise"
        graph = self.graph.name if pairwise else None
        needs = {
            "graph": (pairwise, "protocol=pairwise"),
            "probe_every": (pairwise, "protocol=pairwise"),
            "degree": (graph in ("small_world", "scale_free"), "graph=small_world or scale_free"),
            "rewire": (graph == "small_world", "graph=small_world"),
            "informed_after": (self.informed > 0, "informed above 0"),
        }
        return super().idle() | {name: what for name, (met, what) in needs.items() if not met}

    def step_of(self, round: int) -> int:
        """Return the last step of a round."""
        return round * self.agents if self.protocol == "pairwise" else round

    def most_questions(self) -> int:
        steps = self.agents * self.rounds
        if self.protocol == "pairwise":
            return pairwise_questions(self.agents, steps, self.probe_every or self.agents)
        return steps + (steps if self.protocol == "broadcast" else self.rounds)

    def seated_roles(self) -> list[str]:
        seats = {"a": self.agents - self.b_agents, "b": self.b_agents, "manager": self.protocol == "manager"}
        return [role for role, count in seats.items() if count]
