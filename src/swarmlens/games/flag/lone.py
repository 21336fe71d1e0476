"""One agent alone with a crop: its lone accuracy, and the search for an informative crop."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from swarmlens.circuits.circuit import INVALID
from swarmlens.games.flag.pool import POSITIONS, Crop, Pool, pool_of
from swarmlens.games.flag.views import NOTE_FIELDS, FlagView, Message, response_model_of
from swarmlens.kit import Group, Place, Source

PROBES = 10
"""A crop is informative when it draws the true country in this many lone probes out of as many."""


class Sight(Protocol):
    """The settings that shape one question."""

    @property
    def pool(self) -> Source: ...
    @property
    def crops(self) -> str: ...
    @property
    def shuffle(self) -> bool: ...
    @property
    def bandwidth(self) -> int: ...
    @property
    def uptake(self) -> float | None: ...


def lone_view(
    sight: Sight, group: Group, place: Place, crop: Crop | None, memory: Sequence[Message] = (), **changes: Any
) -> FlagView:
    """Return what an agent of a pairwise game is shown at its first probe. Every other view has `changes` to it."""
    countries = pool_of(sight.pool).countries
    if sight.shuffle:
        order = group.noise(f"order/{place.kind}/{place.agent}/{place.step}", place).permutation(len(countries))
        countries = tuple(countries[index] for index in order)
    fields: dict[str, Any] = {
        "template": "agent.txt" if crop else "manager.txt",
        "pictures": (crop.picture,) if crop and sight.crops == "image" else (),
        "protocol": "pairwise",
        "question": "probe",
        "countries": countries,
        "crop": crop,
        "memory": tuple(memory),
        "reports": (),
        # Uptake weighs peers against a crop, and a manager has none.
        "uptake": sight.uptake if crop else None,
        "note_field": NOTE_FIELDS[sight.bandwidth],
    }
    return FlagView(**fields | changes)


async def ask_about(pool: Pool, group: Group, role: str, place: Place, view: FlagView) -> Message | None:
    guess = await group.ask_with_view(role, place, view, response_model_of(pool, view.note_field))
    if guess is None:
        return None
    return Message(guess.country, getattr(guess, view.note_field) if view.note_field else "", place)


@lru_cache(maxsize=64)
def alike(pool: Pool, country: int) -> list[int]:
    """Return, for each position on a flag, the first that has the same picture."""
    first: dict[str, int] = {}
    return [first.setdefault(pool.crop(country, at).picture.hash, at) for at in range(POSITIONS)]


def by_promise(pool: Pool, country: int) -> list[int]:
    """List a flag's distinct crops, starting with those whose kind points most surely to it."""

    def posterior(position: int) -> float:
        likelihood = pool.likelihood(pool.kinds[country][position])
        return round(float(likelihood[country] / likelihood.sum()), 9)

    return sorted(set(alike(pool, country)), key=lambda position: (-posterior(position), position))


def lone_place(position: int, number: int) -> Place:
    return Place(-1, f"lone/{position}", number + 1)


class Prober:
    """Asks the model in one role about the crops of one flag, each distinct picture once."""

    def __init__(self, sight: Sight, group: Group, role: str, truth: int, probes: int = PROBES) -> None:
        self._sight, self._group, self._role, self.truth, self._probes = sight, group, role, truth, probes
        self._pool = pool_of(sight.pool)
        self.answers: dict[int, list[int]] = {}
        """By the first position that has the picture."""

    def view(self, position: int, number: int) -> FlagView:
        crop = self._pool.crop(self.truth, position)
        return lone_view(self._sight, self._group, lone_place(position, number), crop)

    async def accuracy(self, position: int) -> float:
        """Return the share of lone answers that are right. An invalid answer stays in the denominator."""
        position = alike(self._pool, self.truth)[position]
        if position not in self.answers:
            asked = (self._ask(position, number) for number in range(self._probes))
            self.answers[position] = await self._group.together(asked)
        return self.answers[position].count(self.truth) / self._probes

    async def _ask(self, position: int, number: int) -> int:
        place = lone_place(position, number)
        said = await ask_about(self._pool, self._group, self._role, place, self.view(position, number))
        return self._pool.countries.index(said.country) if said else INVALID

    async def informative(self) -> int:
        """Return the first crop that is always answered rightly or, with none, the most accurate."""
        accuracies: dict[int, float] = {}
        for position in by_promise(self._pool, self.truth):
            accuracies[position] = await self.accuracy(position)
            if accuracies[position] == 1:
                break
        return max(accuracies, key=accuracies.__getitem__)
