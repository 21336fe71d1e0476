"""Choosing trials by a condition on one measure, such as `accuracy<0.5`."""

import math
import operator
import re
from typing import NamedTuple, Self

from swarmlens.errors import InputError
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import pick, quote

_FORM = re.compile(r"\s*(\w+)\s*(<=|>=|==|!=|<|>|=)\s*(\S+)\s*")
_TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}


class Where(NamedTuple):
    measure: str
    sign: str
    value: float

    @classmethod
    def parse(cls, text: str, study: StoredStudy) -> Self:
        wrong = InputError(f'--where takes a measure, a sign and a number, as in "accuracy<0.5", not {quote(text)}')
        if not (found := _FORM.fullmatch(text)):
            raise wrong
        name, sign, typed = found.groups()
        try:
            value = float({"true": "1", "false": "0"}.get(typed.lower(), typed))
        except ValueError:
            raise wrong from None
        if not math.isfinite(value):
            raise wrong
        return cls(pick("measure", name, [measure.name for measure in study.game.measures]), sign, value)

    @property
    def direction(self) -> str | None:
        """The way in which the measure would have to move for a trial to be no longer chosen."""
        return {"<": "up", ">": "down"}.get(self.sign[0])

    def trials(self, study: StoredStudy) -> list[str]:
        """Return the ids of the counted trials that fit, in order of seed."""
        chosen = [
            trial
            for design in study.designs
            for trial in study.counted(design)
            if (value := trial.measures.get(self.measure)) is not None and _TESTS[self.sign](value, self.value)
        ]
        if not chosen:
            raise InputError(f"no trial has {self.measure} {self.sign} {self.value:g}")
        return [trial.id for trial in sorted(chosen, key=lambda trial: trial.seed)]
