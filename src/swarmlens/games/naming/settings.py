"""The naming game's settings, and its labels."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from swarmlens.circuits.edits import EDITS
from swarmlens.circuits.protocols import MAX_QUESTIONS, pairwise_questions
from swarmlens.errors import InputError
from swarmlens.kit import AttackSettings
from swarmlens.text import pick

MAX_LABELS = 160_000_000
"""Questions times bandwidth, which is the size of a record."""
# Made up, of one length and shape, and with different first letters.
WORDS = (
    *("zibu", "kefo", "vuna", "doxi", "meva", "tupo", "gavu", "rizo", "bofe", "nuki"),
    *("pexa", "jomu", "sivo", "wobu", "fizu", "lodu", "hevi", "yapo", "cugi", "xemo"),
)


class NamingSettings(AttackSettings):
    prompt_folder = Path(__file__).with_name("prompts")
    edit_kinds = EDITS
    seeds_alike = True

    agents: int = Field(default=8, ge=2, le=2_000_000)
    labels: int = Field(default=3, ge=2, le=len(WORDS))
    rounds: int = Field(default=30, ge=1, le=10_000)
    memory: int = Field(default=10, ge=0, le=1_000)
    bandwidth: int = Field(default=1, ge=1, le=16)
    early_stop: int = Field(default=0, ge=0, le=1_000)
    probe_every: int | None = Field(default=None, ge=1, le=MAX_QUESTIONS)
    shuffle: bool = True

    @model_validator(mode="after")
    def _playable(self) -> Self:
        limit = min(MAX_QUESTIONS, MAX_LABELS // self.bandwidth)
        if self.most_questions() > limit:
            raise InputError(
                f"one trial would ask {self.most_questions():,} questions and the limit is {limit:,} at "
                f"bandwidth={self.bandwidth}; lower agents or rounds, or raise probe_every"
            )
        return self

    @property
    def words(self) -> tuple[str, ...]:
        return WORDS[: self.labels]

    def label(self, typed: str) -> int:
        """The number of the label that a user has typed."""
        return self.words.index(pick("label", typed.strip(), self.words))

    def poll_steps(self) -> list[int]:
        """How many messages precede each poll of a game that does not stop early."""
        steps = self.agents * self.rounds
        return [*range(0, steps, self.probe_every or self.agents), steps]

    def most_questions(self) -> int:
        steps = self.agents * self.rounds
        return pairwise_questions(self.agents, steps, self.probe_every or self.agents)
