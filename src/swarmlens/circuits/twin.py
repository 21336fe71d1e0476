"""A twin: the choice model fitted to one model's answers, and the file that holds it."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeInt, ValidationError, model_validator

from swarmlens.circuits.choice import TERMS, Floats, Rule
from swarmlens.core.results.refits import REFITS
from swarmlens.core.settings import Value
from swarmlens.errors import InputError
from swarmlens.models.aliases import aliased, respell, without_keys
from swarmlens.text import digest, quote, read_text, unknown

FORMAT = 1
MAX_TWIN_BYTES = 20_000_000
T_OF_REFITS = 2.086
"""Student's 97.5% point with REFITS degrees of freedom."""
REFIT_STEPS = 50
"""A refit is stored as one signed byte for each weight, in steps of this part of the half-width of its interval."""
RULED_OUT, CONVICTION = "_if_ruled_out", "_by_conviction"
SOCIAL = tuple(term + variant for variant in ("", RULED_OUT, CONVICTION) for term in TERMS)
"""Each term; its addition for a label that is ruled out; and its multiple of any other's log probability alone."""

Scope = dict[str, Value]
Key = tuple[str, str, str]
_Number = Annotated[float, Field(ge=-1_000, le=1_000)]


class Weight(NamedTuple):
    """A fitted number and its 95% interval."""

    value: _Number
    low: _Number
    high: _Number

    @classmethod
    def around(cls, value: float, half: float) -> Self:
        return cls(*(round(float(number), 3) + 0.0 for number in (value, value - half, value + half)))


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Seat(_Part):
    """How the model weighs what it hears, under one set of settings."""

    settings: Scope
    has_evidence: bool
    answers: NonNegativeInt
    most_reports: NonNegativeInt = 0
    width: int = Field(default=1, ge=1, le=100)
    """How many labels a message holds."""
    unanswered: Weight
    weights: dict[str, Weight]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not 0 <= self.unanswered.value <= 1:
            raise ValueError("unanswered is a share, from 0 to 1")
        if type(memory := self.settings.get("memory", 0)) is not int or memory < 0:
            raise ValueError("memory is a whole number")
        return self


class HeldOut(_Part):
    """How well answers that the fit never saw were predicted."""

    answers: NonNegativeInt
    log_loss: dict[str, Weight]
    """Nats for each answer, of the twin and of each baseline."""
    calibration_error: dict[str, float]
    calibration: list[tuple[float, float, NonNegativeInt]] = Field(min_length=1)
    """In bins: the probability that the twin gave its first choice, how often that was right, and of how many."""


class TwinFile(_Part):
    swarmlens_twin: int = FORMAT
    game: str
    game_version: int
    model: dict[str, JsonValue]
    probe_calls: NonNegativeInt = 0
    recorded_answers: NonNegativeInt = 0
    seeds: list[tuple[NonNegativeInt, NonNegativeInt]] = []
    """The first and last of each run of seeds whose recorded games it learned from."""
    held_out: HeldOut | None = None
    eyes: dict[str, Weight] = {}
    seats: list[Seat] = Field(min_length=1)
    labels: dict[str, Weight] = Field(min_length=2)
    """Each label's bias, whatever the evidence."""
    tastes: dict[str, dict[str, Weight]] = {}
    """By kind of evidence, which is "" for none, and label."""
    prompts: dict[str, str] = {}
    refits: list[str] = []

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not isinstance(self.model.get("name"), str):
            raise ValueError("its model has no name")
        if any(first > last for first, last in self.seeds):
            raise ValueError("a run of its seeds ends before it starts")
        for weights, known in [(self.eyes, ("penalty", "likelihood")), *((s.weights, SOCIAL) for s in self.seats)]:
            for term in weights.keys() - set(known):
                raise ValueError(str(unknown("term", term, known)))
        if self.refits and [len(base64.b64decode(refit)) for refit in self.refits] != [len(self.weights)] * REFITS:
            raise ValueError("its refits do not match its weights; set a weight to 0 instead of removing it")
        return self

    @cached_property
    def weights(self) -> dict[Key, Weight]:
        """Every fitted number, in the order of the bytes of a refit."""
        return dict(sorted(self._weights()))

    def _weights(self) -> Iterator[tuple[Key, Weight]]:
        yield from ((("eyes", "", name), weight) for name, weight in self.eyes.items())
        yield from ((("labels", "", label), weight) for label, weight in self.labels.items())
        for kind, tastes in self.tastes.items():
            yield from ((("tastes", kind, label), weight) for label, weight in tastes.items())
        for number, seat in enumerate(self.seats):
            weights = {**seat.weights, "unanswered": seat.unanswered}
            yield from ((("seats", str(number), term), weight) for term, weight in weights.items())

    def for_sharing(self) -> Self:
        """Copy the file with an alias for its model's command or path, and without the user's own folders."""
        seats = [seat.model_copy(update={"settings": respell(seat.settings, _from_here)}) for seat in self.seats]
        return self.model_copy(update={"model": aliased(self.model), "seats": seats})

    def text(self) -> str:
        """JSON with one weight on each line."""
        indented = json.dumps(self.model_dump(mode="json"), indent=1, ensure_ascii=False)
        return re.sub(r"\[\n[-\d\s.,e]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), indented) + "\n"


def _from_here(setting: str) -> str:
    """Spell a path from the working folder or the home folder, so that a check still finds its files."""
    for start, folder in (("./", Path.cwd()), ("~/", Path.home())):
        if len(folder.parts) > 1 and Path(setting).is_relative_to(folder):
            return start + Path(setting).relative_to(folder).as_posix()
    return setting


class Twin:
    """The rules that a twin file implies: those of its best fit, or of one of its refits to resampled answers."""

    def __init__(self, file: TwinFile, refit: int | None = None) -> None:
        self.file = file
        values, lows, highs = np.array(list(file.weights.values())).T
        if refit is not None:
            steps = np.frombuffer(base64.b64decode(file.refits[refit]), np.int8)
            values = values + steps * (highs - lows) / (2 * REFIT_STEPS)
        self._values = dict(zip(file.weights, values.tolist(), strict=True))
        self._rules: dict[tuple[object, ...], Rule] = {}

    @cached_property
    def hash(self) -> str:
        """Of what the file says, however it is laid out, and whether or not an export has hidden names in it."""
        return digest(aliased(self.file.model_dump(mode="json", exclude_defaults=True))).hex()[:16]

    @property
    def model(self) -> str:
        return str(self.file.model["name"])

    @cached_property
    def refits(self) -> list["Twin"]:
        return [Twin(self.file, number) for number in range(len(self.file.refits))]

    def learned_from(self, seed: int) -> bool:
        return any(first <= seed <= last for first, last in self.file.seeds)

    def nearest(self, scope: Scope, has_evidence: bool) -> int:
        """The seat whose settings are most like these. An earlier setting counts for more than all later ones."""

        def distance(number: int) -> list[float]:
            fitted = self.file.seats[number].settings
            return [_apart(value, fitted.get(name)) for name, value in scope.items()]

        suited = [number for number, seat in enumerate(self.file.seats) if seat.has_evidence == has_evidence]
        if not suited:
            raise InputError(
                f"the twin of {self.model} was never fitted for an agent {'with' if has_evidence else 'without'} "
                "evidence of its own; fit one under these settings"
            )
        return min(suited, key=distance)

    def rule(self, seat: int, labels: Sequence[str], evidence: str | None, likelihood: Floats | None) -> Rule:
        """The rule of an agent in a seat. `likelihood` is that of its evidence under each label."""
        key = (seat, labels, evidence, None if likelihood is None else likelihood.tobytes())
        if key not in self._rules:
            self._rules[key] = self._rule(seat, labels, evidence or "", eyes_of(likelihood, len(labels)))
        return self._rules[key]

    def _rule(self, seat: int, labels: Sequence[str], evidence: str, eyes: Floats) -> Rule:
        def values(part: str, within: object, names: Sequence[str]) -> Floats:
            return np.array([self._values.get((part, str(within), name), 0) for name in names], float)

        private = eyes @ values("eyes", "", ("penalty", "likelihood"))
        private += values("labels", "", labels) + values("tastes", evidence, labels)
        alone, ruled_out = private - np.logaddexp.reduce(private), eyes[:, 0] < 0
        variants = np.column_stack([np.ones(len(labels)), ruled_out, alone * ~ruled_out])
        terms = variants @ values("seats", seat, SOCIAL).reshape(3, -1)
        return Rule(np.exp(alone), np.zeros(3), terms, max(float(values("seats", seat, ["unanswered"])[0]), 0))


def eyes_of(likelihood: Floats | None, labels: int) -> Floats:
    """For each label, what multiplies `penalty` and what multiplies `likelihood`."""
    if likelihood is None:
        return np.zeros((labels, 2))
    allowed = likelihood > 0
    return np.column_stack([allowed - 1.0, np.log(np.where(allowed, likelihood / likelihood.max(), 1))])


def _apart(value: Any, other: Any) -> float:
    if type(value) in (int, float) and type(other) in (int, float):
        return float(abs(value - other))
    return 0 if value == other else np.inf


def read_twin(path: Path) -> Twin:
    return parse_twin(read_text(path, MAX_TWIN_BYTES), quote(path))


def parse_twin(text: str, where: str) -> Twin:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not a twin file, since it is not JSON: {error}") from None
    if not isinstance(document, Mapping) or "swarmlens_twin" not in document:
        raise InputError(f"{where} is not a twin file; `swarmlens twin fit` writes one")
    if (found := str(document["swarmlens_twin"])) != str(FORMAT):
        raise InputError(f"{where} has format {quote(found)} and this SwarmLens reads {FORMAT}; upgrade SwarmLens")
    try:
        # Release 0.2.0 wrote a command's keys into the file.
        return Twin(TwinFile.model_validate({**document, "model": respell(document.get("model"), without_keys)}))
    except ValidationError as error:
        first = error.errors()[0]
        at = f" at {quote('.'.join(map(str, first['loc'])))}" if first["loc"] else ""
        raise InputError(f"{where} is damaged{at}: {first['msg'].removeprefix('Value error, ')}") from None
