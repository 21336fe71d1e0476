"""Choosing trials by a condition on one measure, such as `accuracy<0.5`."""

from typing import Literal, NamedTuple, Self

from swarmlens.analysis.selection import Filter
from swarmlens.errors import InputError
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import pick, quote


class Where(NamedTuple):
    measure: str
    test: Filter

    @classmethod
    def parse(cls, text: str, study: StoredStudy) -> Self:
        test = Filter.parse(text)
        if test.number is None:
            raise InputError(f'--where takes a measure, a sign and a number, as in "accuracy<0.5", not {quote(text)}')
        return cls(pick("measure", test.column, [measure.name for measure in study.game.measures]), test)

    @property
    def direction(self) -> Literal["up", "down"] | None:
        """The way in which the measure would have to move for a trial to be no longer chosen."""
        if self.test.sign.startswith("<"):
            return "up"
        return "down" if self.test.sign.startswith(">") else None

    def trials(self, study: StoredStudy) -> list[str]:
        """Return the ids of the counted trials that fit, in order of seed."""
        chosen = [
            trial
            for design in study.designs
            for trial in study.counted(design)
            if (value := trial.measures.get(self.measure)) is not None and self.test.accepts(value)
        ]
        if not chosen:
            raise InputError(f"no trial has {self.measure} {self.test.sign} {self.test.number:g}")
        return [trial.id for trial in sorted(chosen, key=lambda trial: trial.seed)]
