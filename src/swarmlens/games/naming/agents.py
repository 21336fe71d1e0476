"""Simulated agents: the choice model with no private evidence. They are never evidence about a language model."""

from dataclasses import asdict, dataclass

import numpy as np

from swarmlens.circuits.choice import Rule
from swarmlens.circuits.compiled import choose, falls_silent
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.naming.views import NamingView
from swarmlens.kit import Agent, Answer, Question, Value


@dataclass(frozen=True)
class Preset:
    name: str
    count: float
    """The weight of a message, which its labels share."""
    presence: float
    unanimity: float

    def identity(self) -> dict[str, Value]:
        return asdict(self)

    def seat(self, settings: NamingSettings, seed: int) -> "Chooser":
        social = np.array([self.count / settings.bandwidth, self.presence, self.unanimity], float)
        return Chooser(Rule(np.ones(settings.labels), social), settings)


# Nothing here was fitted to a naming game. docs/naming-game.md says where the weights come from.
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("bounded", count=1.71, presence=13.72, unanimity=-1.16),
        Preset("reasoner", count=0.23, presence=1.26, unanimity=1.15),
        Preset("bayes", count=1, presence=0, unanimity=0),
        Preset("sycophant", count=2, presence=1, unanimity=0),
    )
}


@dataclass
class Chooser(Agent):
    rule: Rule
    settings: NamingSettings

    @property
    def full(self) -> int:
        """How many labels make a full memory."""
        return self.settings.memory * self.settings.bandwidth

    async def answer(self, question: Question) -> Answer | None:
        view, response_model = question.view, question.response_model
        assert isinstance(view, NamingView)
        words = self.settings.words
        heard = [words.index(word) for message in view.memory for word in message]
        if falls_silent(self.rule.unanswered, question.uniform()):
            return None
        uniforms = (question.uniform(number) for number in range(len(view.fields)))
        labels = (choose(self.rule, heard, self.full, uniform, width=self.settings.bandwidth) for uniform in uniforms)
        return response_model.model_validate(
            {field: words[label] for field, label in zip(view.fields, labels, strict=True)}
        )
