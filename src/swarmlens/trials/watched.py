"""A trial that notes every question that it is asked to put."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from swarmlens.models.parsing import Answer
from swarmlens.trials.prompts import View
from swarmlens.trials.trial import A, Place, Trial


class Question(NamedTuple):
    role: str
    place: Place
    view: View
    answer: Answer | None


@dataclass(frozen=True)
class Watched(Trial):
    asked: list[Question] = field(default_factory=list)

    @classmethod
    def of(cls, trial: Trial) -> "Watched":
        return replace(cls(**vars(trial)), may_compile=False)

    async def ask(self, role: str, place: Place, view: View, form: type[A]) -> A | None:
        answer = await super().ask(role, place, view, form)
        self.asked.append(Question(self.reseated.get(place.agent, role), place, view, answer))
        return answer
