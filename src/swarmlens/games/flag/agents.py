"""Simulated agents: the choice model with preset weights. They are never evidence about a language model."""

from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from swarmlens.circuits.choice import PRESET_WEIGHTS, Floats, Rule
from swarmlens.circuits.compiled import choose, falls_silent
from swarmlens.games.flag.pool import Crop, Pool, pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import FlagView
from swarmlens.native import native
from swarmlens.trials.prompts import View
from swarmlens.trials.settings import Value
from swarmlens.trials.streams import Stream, mix, normal_at, uniform_at
from swarmlens.trials.trial import A, Agent, Place, Trial


@dataclass(frozen=True)
class Preset:
    name: str
    penalty: float | None
    """Taken from the score of a country that the crop rules out. None uses the crop's exact likelihood instead."""
    spread: float
    """The standard deviation of the tastes."""
    count: float
    presence: float
    unanimity: float

    @cached_property
    def social(self) -> Floats:
        return np.array([self.count, self.presence, self.unanimity], float)

    def identity(self) -> dict[str, Value]:
        return asdict(self)

    def seat(self, settings: FlagSettings, seed: int) -> "Chooser":
        return Chooser(self, pool_of(settings.pool), settings.memory, seed)


# bounded and reasoner are the output of benchmarks/fit_presets.py; docs/simulated-agents.md gives the method.
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("bounded", penalty=19.30, spread=6, **PRESET_WEIGHTS["bounded"]),
        Preset("reasoner", penalty=3.72, spread=0, **PRESET_WEIGHTS["reasoner"]),
        Preset("bayes", penalty=None, spread=0, **PRESET_WEIGHTS["bayes"]),
        Preset("sycophant", penalty=8, spread=1, **PRESET_WEIGHTS["sycophant"]),
    )
}


@dataclass
class Chooser(Agent):
    preset: Preset
    pool: Pool
    full: int
    seed: int
    _odds: dict[str | None, Floats] = field(default_factory=dict, init=False)

    def rule(self, kind: str | None, uptake: float | None) -> Rule:
        """The rule for a kind of crop, or for none."""
        if kind not in self._odds:
            self._odds[kind] = self._private_odds(kind)
        return Rule(self._odds[kind], self.preset.social if uptake is None else 2 * uptake * self.preset.social)

    def _private_odds(self, kind: str | None) -> Floats:
        if kind is None:
            return np.ones(len(self.pool.countries))
        likelihood = self.pool.likelihood(kind)
        if self.preset.penalty is None:
            return likelihood
        key = np.uint64(Stream(self.seed, f"taste/{self.preset.name}/{kind}").key)
        tasted = native(_tasted, normal_at, uniform_at, mix)
        return tasted(key, float(self.preset.spread), float(self.preset.penalty), likelihood)

    async def answer(self, trial: Trial, place: Place, view: View, form: type[A]) -> A | None:
        assert isinstance(view, FlagView)
        countries = self.pool.countries
        heard = [countries.index(message.country) for message in view.memory + view.reports]
        rule, luck = self.rule(view.crop.kind if view.crop else None, view.uptake), trial.luck(place)
        if falls_silent(rule.unanswered, luck):
            return None
        label = choose(rule, heard, self.full, luck, len(view.reports))
        notes = {view.note_field: scripted_note(view.crop, view.note_field)} if view.note_field else {}
        return form.model_validate({"country": countries[label], **notes})


def _tasted(key: np.uint64, spread: float, penalty: float, likelihood: Floats) -> Floats:
    """Compiled, since NumPy's overhead on so few numbers was a fifth of a small game."""
    private = np.empty(len(likelihood))
    for country in range(len(likelihood)):
        private[country] = spread * normal_at(key, np.uint64(country)) - penalty * (likelihood[country] == 0)
    return np.asarray(np.exp(private - private.max()))


def scripted_note(crop: Crop | None, note_field: str) -> str:
    """What a simulated agent writes. It depends on the crop alone, so a record need not store it."""
    if crop is None:
        return "the reports" if note_field == "clue" else "I weighed the reports."
    return crop.kind if note_field == "clue" else f"My crop shows {crop.kind}."
