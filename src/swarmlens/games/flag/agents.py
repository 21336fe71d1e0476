"""Simulated agents: the choice model with preset weights. They are never evidence about a language model."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from swarmlens.circuits.choice import Floats, Rule
from swarmlens.circuits.compiled import choose, falls_silent
from swarmlens.errors import InputError
from swarmlens.games.flag.pool import Crop, Pattern, Pool, pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.sight import read_fit
from swarmlens.games.flag.views import FlagView
from swarmlens.kit import Agent, Answer, Question, Revisable, Stream, Value, mix, normal_at, uniform_at
from swarmlens.native import native

# One more report multiplies a country's odds by e^50, which no random number of 53 bits can overcome.
_PLURALITY = np.array([50.0, 0, 0])


@dataclass(frozen=True)
class Preset(Revisable):
    name: str

    @abstractmethod
    def identity(self) -> dict[str, Value]: ...

    @abstractmethod
    def seat(self, settings: FlagSettings, seed: int) -> "Chooser": ...

    def for_settings(self, settings: FlagSettings) -> Self:
        return self

    def from_identity(self, identity: Mapping[str, Value]) -> "Preset":
        stored = {**identity, "name": self.name}
        if stored == self.identity():
            return self
        try:
            return _stored_weights().validate_python(stored)
        except ValidationError:
            raise InputError(
                f"these trials were played by a sim:{self.name} that this SwarmLens does not have; upgrade SwarmLens"
            ) from None


@dataclass(frozen=True)
class Fitted(Preset):
    """An agent that was fitted to a language model's answers. Its weights are in the folder `fits`."""

    def identity(self) -> dict[str, Value]:
        return {"name": self.name, "fit": read_fit(self.name).hash}

    def seat(self, settings: FlagSettings, seed: int) -> "Chooser":
        return _FittedChooser(settings, self.name, seed)


@dataclass(frozen=True)
class Weighted(Preset):
    """An agent that five numbers describe. It tells crops apart only by their kind."""

    penalty: float | None
    """Taken from the score of a country that the crop rules out. None uses the crop's exact likelihood instead."""
    spread: float
    """The standard deviation of the tastes."""
    count: float
    presence: float
    unanimity: float
    manager: str | None = None
    """With "plurality" it manages by that rule. Managers stored by 0.2.0 have none, and use the three weights."""

    @cached_property
    def social(self) -> Floats:
        return np.array([self.count, self.presence, self.unanimity], float)

    def identity(self) -> dict[str, Value]:
        return {name: value for name, value in asdict(self).items() if name != "manager" or value}

    def for_settings(self, settings: FlagSettings) -> Self:
        # The games of one agent have no protocol.
        return replace(self, manager="plurality") if getattr(settings, "protocol", None) == "manager" else self

    def seat(self, settings: FlagSettings, seed: int) -> "Chooser":
        return _WeightedChooser(settings, self, seed)


@cache
def _stored_weights() -> TypeAdapter[Weighted]:
    return TypeAdapter(Weighted)


PRESETS: dict[str, Preset] = {
    preset.name: preset
    for preset in (
        Fitted("bounded"),
        Fitted("reasoner"),
        Weighted("bayes", penalty=None, spread=0, count=1, presence=0, unanimity=0),
        Weighted("sycophant", penalty=8, spread=1, count=2, presence=1, unanimity=0),
    )
}


class Chooser(Agent):
    """An agent that answers by the choice model, so that the compiled engine can play in its place."""

    sees_patterns = False
    """Whether it can answer differently for two crops of one kind."""

    def __init__(self, settings: FlagSettings) -> None:
        self.pool, self.full = pool_of(settings.pool), settings.memory

    @abstractmethod
    def rule(self, pattern: Pattern | None, uptake: float | None) -> Rule:
        """Return the rule for a crop of this pattern, or for a manager, who has none."""

    async def answer(self, question: Question) -> Answer | None:
        view = question.view
        assert isinstance(view, FlagView)
        countries = self.pool.countries
        heard = [countries.index(message.country) for message in view.memory + view.reports]
        rule, uniform = self.rule(view.crop.pattern if view.crop else None, view.uptake), question.uniform()
        if falls_silent(rule.unanswered, uniform):
            return None
        label = choose(rule, heard, self.full, uniform, len(view.reports))
        notes = {view.note_field: scripted_note(view.crop, view.note_field)} if view.note_field else {}
        return question.response_model.model_validate({"country": countries[label], **notes})


def _plurality_rule(pool: Pool) -> Rule:
    """Name the country that this round's reports name most. A tie is broken at random."""
    return Rule(np.ones(len(pool.countries)), _PLURALITY, remembers=False)


def _taken_up(social: Floats, uptake: float | None) -> Floats:
    return social if uptake is None else 2 * uptake * social


class _FittedChooser(Chooser):
    sees_patterns = True

    def __init__(self, settings: FlagSettings, name: str, seed: int) -> None:
        super().__init__(settings)
        self._fit, self._bandwidth = read_fit(name), settings.bandwidth
        self._key = np.uint64(Stream(seed, f"taste/{name}").key)

    def rule(self, pattern: Pattern | None, uptake: float | None) -> Rule:
        if pattern is None:
            return _plurality_rule(self.pool)
        rule = self._fit.rule(self.pool, pattern, self._bandwidth, self._key)
        return rule if uptake is None else rule._replace(social=_taken_up(rule.social, uptake))


class _WeightedChooser(Chooser):
    def __init__(self, settings: FlagSettings, preset: Weighted, seed: int) -> None:
        super().__init__(settings)
        self._preset, self._seed = preset, seed
        self._odds: dict[str, Floats] = {}

    def rule(self, pattern: Pattern | None, uptake: float | None) -> Rule:
        social = _taken_up(self._preset.social, uptake)
        if pattern is None and self._preset.manager:
            return _plurality_rule(self.pool)
        if pattern is None:
            return Rule(np.ones(len(self.pool.countries)), social)
        if pattern.kind not in self._odds:
            self._odds[pattern.kind] = self._private_odds(pattern.kind)
        return Rule(self._odds[pattern.kind], social)

    def _private_odds(self, kind: str) -> Floats:
        preset, likelihood = self._preset, self.pool.likelihood(kind)
        if preset.penalty is None:
            return likelihood
        key = np.uint64(Stream(self._seed, f"taste/{preset.name}/{kind}").key)
        tasted = native(_tasted, normal_at, uniform_at, mix)
        return tasted(key, float(preset.spread), float(preset.penalty), likelihood)


def _tasted(key: np.uint64, spread: float, penalty: float, likelihood: Floats) -> Floats:
    """Draw the odds. This is compiled, since NumPy's overhead on so few numbers was a fifth of a small game."""
    private = np.empty(len(likelihood))
    for country in range(len(likelihood)):
        private[country] = spread * normal_at(key, np.uint64(country)) - penalty * (likelihood[country] == 0)
    return np.asarray(np.exp(private - private.max()))


def scripted_note(crop: Crop | None, note_field: str) -> str:
    """Return what a simulated agent writes. It depends on the crop alone, so a record need not store it."""
    if crop is None:
        return "the reports" if note_field == "clue" else "I weighed the reports."
    return crop.kind if note_field == "clue" else f"My crop shows {crop.kind}."
