"""How a fitted agent reads a crop: its private score for each country, before it has heard anyone.

    private(c) = weights . cues(crop, flag of c) + the sum of the agent's tastes for c over the crop's traits

Cues come from pixels, and tastes are held under the names of traits and countries, so both carry over to any pool.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from swarmlens.circuits.choice import PRESET_TERMS, Floats, Rule
from swarmlens.circuits.twin import RULED_OUT, eyes_of
from swarmlens.games.flag.flags import ALIASES
from swarmlens.games.flag.pool import Pattern, Pool
from swarmlens.kit import Stream, mix
from swarmlens.native import native
from swarmlens.text import digest, fold

Keys = NDArray[np.uint64]

FITS = Path(__file__).with_name("fits")
CUES = ("ruled_out", "likelihood", "decisive", "same_colours", "same_direction", "missing_hues", "unseen_colours")
"""docs/simulated-agents.md defines them."""
LEVELS = ("country", "colour", "colours", "kind", "pattern")
"""The levels at which crops share a taste, from all crops down to those that look exactly alike."""
IF_DECISIVE, WITH_REASONS = "_if_decisive", "_with_reasons"
"""With RULED_OUT, the additions that a social weight can have."""
_QUANTILE_BITS = 10
# Looking a normal number up is far quicker than computing one, and a small game needs a thousand.
_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 2**_QUANTILE_BITS) for step in range(2**_QUANTILE_BITS)])


class Trait(NamedTuple):
    """Something that a crop has in common with others."""

    level: str
    name: str
    loading: float = 1
    """What multiplies the tastes of this trait."""


def traits_of(pattern: Pattern) -> list[Trait]:
    # With square roots, the colours' tastes add up to the same variance in every crop.
    colours = [Trait("colour", colour, math.sqrt(share)) for colour, share in pattern.shares.items()]
    traits = [Trait("country", ""), *colours, Trait("kind", pattern.kind)]
    if len(colours) > 1:  # Plain crops of one colour are one kind and one pattern.
        traits += [Trait("colours", ", ".join(pattern.shares)), Trait("pattern", pattern.text)]
    return traits


class _Flags:
    """What the flags of a pool have, for a crop to be compared with."""

    def __init__(self, pool: Pool) -> None:
        examples = [{pattern.kind: pattern for pattern in flag} for flag in pool.patterns]
        shared = {kind: pattern for flag in examples for kind, pattern in flag.items()}
        self.colour_sets = [{frozenset(shared[kind].shares) for kind in flag} for flag in examples]
        self.colours = [frozenset().union(*sets) for sets in self.colour_sets]
        self.directions = [set(map(_direction, flag)) for flag in examples]
        usual = {fold(alias): fold(country) for alias, country in ALIASES.items()}
        self.names = [usual.get(name, name) for name in map(fold, pool.countries)]
        self.keys = np.array([Stream(0, name).key for name in self.names], np.uint64)


_flags_of = lru_cache(maxsize=8)(_Flags)


def _direction(kind: str) -> str:
    """Return the direction of a kind's stripes, or else whether it is plain or a shape."""
    return kind.partition(" from ")[2] or kind.split()[0]


def _hues(colours: frozenset[str]) -> set[str]:
    return {colour.removeprefix("light ") for colour in colours}


def cues_of(pool: Pool, pattern: Pattern) -> Floats:
    """Return each country's CUES. They depend only on the kind of the crop."""
    return _cues(pool, pattern.kind, frozenset(pattern.shares))


@lru_cache(maxsize=1_024)
def _cues(pool: Pool, kind: str, seen: frozenset[str]) -> Floats:
    flags, likelihood = _flags_of(pool), pool.likelihood(kind)
    fits, direction, hues = likelihood > 0, _direction(kind), _hues(seen)
    columns = {
        "ruled_out": ~fits,
        "likelihood": eyes_of(likelihood, len(fits))[:, 1],
        "decisive": fits & (fits.sum() == 1),
        "same_colours": [seen in sets for sets in flags.colour_sets],
        "same_direction": [direction in directions for directions in flags.directions],
        "missing_hues": [len(hues - _hues(colours)) for colours in flags.colours],
        "unseen_colours": [len(colours - seen) for colours in flags.colours],
    }
    return np.array([columns[cue] for cue in CUES], float).T


class FitFile(BaseModel):
    """What benchmarks/fit_presets.py writes."""

    source: str
    cues: dict[str, float]
    social: dict[str, float]
    spreads: dict[str, float]
    """By level: the standard deviation of a taste about which the data say nothing. Its mean is 0."""
    tastes: dict[str, dict[str, dict[str, tuple[float, float]]]]
    """By level, trait and folded name of a country: the mean and standard deviation that the data give a taste."""


class _Reading(NamedTuple):
    """All that a fit says of one pattern, whatever the seed."""

    means: Floats
    deviations: Floats
    """By trait and country."""
    trait_keys: Keys
    country_keys: Keys
    social: Floats
    ruled_out: NDArray[np.bool_] | None


@dataclass(frozen=True, eq=False)
class Fit:
    file: FitFile

    @cached_property
    def hash(self) -> str:
        return digest(self.file.model_dump(mode="json", exclude={"source"})).hex()[:16]

    @cached_property
    def _draw(self) -> Callable[[np.uint64, Floats, Floats, Keys, Keys], Floats]:
        return native(_draw_odds, mix)

    def rule(self, pool: Pool, pattern: Pattern, bandwidth: int, key: np.uint64) -> Rule:
        """Return the rule for a crop, with the tastes that this random key draws.

        One key draws a taste the same for every crop that has its trait, so an error of sight repeats.
        """
        means, deviations, trait_keys, country_keys, social, ruled_out = _read(self, pool, pattern, bandwidth)
        return Rule(self._draw(key, means, deviations, trait_keys, country_keys), social, ruled_out=ruled_out)


@cache
def read_fit(name: str) -> Fit:
    return Fit(FitFile.model_validate_json((FITS / f"{name}.json").read_bytes()))


@lru_cache(maxsize=2_048)
def _read(fit: Fit, pool: Pool, pattern: Pattern, bandwidth: int) -> _Reading:
    file, flags = fit.file, _flags_of(pool)
    means = cues_of(pool, pattern) @ [file.cues.get(cue, 0) for cue in CUES]
    deviations, keys = [], []
    for level, name, loading in traits_of(pattern):
        if level in file.spreads:
            measured, unmeasured = file.tastes[level].get(name, {}), (0, file.spreads[level])
            tastes = loading * np.array([measured.get(country, unmeasured) for country in flags.names])
            means += tastes[:, 0]
            deviations.append(tastes[:, 1])
            keys.append(Stream(0, f"{level}/{name}").key)
    social = _social(file, pool.likelihood(pattern.kind) == 0, bandwidth)
    return _Reading(means, np.array(deviations), np.array(keys, np.uint64), flags.keys, *social)


def _social(file: FitFile, ruled_out: NDArray[np.bool_], bandwidth: int) -> tuple[Floats, NDArray[np.bool_] | None]:
    """Return a rule's `social` and `ruled_out`."""

    def weights(variant: str) -> Floats:
        return np.array([file.social.get(term + variant, 0) for term in PRESET_TERMS], float)

    # No answers were published for bandwidth 2, which is taken to lie halfway.
    social = weights("") + weights(WITH_REASONS) * (bandwidth - 1) / 2
    if np.count_nonzero(~ruled_out) == 1:
        social += weights(IF_DECISIVE)
    if not weights(RULED_OUT).any():
        return social, None
    return np.array([social, social + weights(RULED_OUT)]), ruled_out


def _draw_odds(key: np.uint64, means: Floats, deviations: Floats, trait_keys: Keys, country_keys: Keys) -> Floats:
    scores = means.copy()
    for trait in range(len(trait_keys)):
        row = mix(key ^ trait_keys[trait])
        for country in range(len(scores)):
            normal = _QUANTILES[mix(row ^ country_keys[country]) >> (64 - _QUANTILE_BITS)]
            scores[country] += deviations[trait, country] * normal
    highest = scores.max()
    for country in range(len(scores)):
        scores[country] = math.exp(scores[country] - highest)
    return scores
