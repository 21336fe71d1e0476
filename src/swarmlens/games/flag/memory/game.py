"""Each seed shows one agent one crop and a full memory, of which some entries name a lure and the rest the truth."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from swarmlens.errors import InputError
from swarmlens.games.flag.agents import scripted_note
from swarmlens.games.flag.memory.claims import CLAIMS
from swarmlens.games.flag.pool import POSITIONS, Pool, pool_of
from swarmlens.games.flag.probe import SHARED, OneQuestion, OneQuestionSettings, Probed, Stimulus
from swarmlens.games.flag.views import NOTE_FIELDS, Message
from swarmlens.kit import Group, Measure, Sample, Value, game, no_leeway

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

CLASSES = {
    "target": "Whether the agent names the right country.",
    "lure": "Whether the agent names the lure, which is the wrong country in its memory.",
    "other_compatible": "Whether the agent names a third country whose flag has such a crop.",
    "incompatible": "Whether the agent names a third country whose flag has no such crop.",
    "invalid": "Whether the agent gives no valid answer.",
}


class MemorySettings(OneQuestionSettings):
    regime: Literal["weak_compatible", "weak_incompatible", "decisive"] = "weak_compatible"
    lures: int = Field(default=4, ge=0)

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if self.lures > self.memory:
            raise InputError(f"lures={self.lures} is more than memory={self.memory}")
        if not self.candidates:
            raise InputError(f"no crop of {self.country or 'this pool'} fits regime={self.regime}")
        return self

    @property
    def candidates(self) -> list[tuple[int, int]]:
        return _candidates(pool_of(self.pool), self.country, self.regime == "decisive")


@lru_cache(maxsize=16)
def _candidates(pool: Pool, country: str | None, decisive: bool) -> list[tuple[int, int]]:
    """Each flag and position whose crop fits one country alone or, if weak, several but not all."""
    fits = {kind: np.count_nonzero(pool.likelihood(kind)) for kind in {kind for flag in pool.kinds for kind in flag}}
    return [
        (truth, position)
        for truth, kinds in enumerate(pool.kinds)
        for position, kind in enumerate(kinds)
        if country in (None, pool.countries[truth]) and (fits[kind] == 1) == decisive and fits[kind] < len(pool.kinds)
    ]


def _pose(settings: MemorySettings, group: Group) -> Stimulus:
    """A seed gives the same crop, lure and order at every number of lures, and the same crop in both weak regimes."""
    pool, candidates, stream = pool_of(settings.pool), settings.candidates, group.stream("probe")
    truth, position = candidates[stream.integer(len(candidates), 0)]
    fitting = (pool.likelihood(pool.kinds[truth][position]) > 0) == (settings.regime == "weak_compatible")
    lures = [country for country in np.flatnonzero(fitting).tolist() if country != truth]
    lure, field = lures[stream.integer(len(lures), 1)], NOTE_FIELDS[settings.bandwidth]
    memory = []
    for slot, rank in enumerate(group.stream("order").permutation(settings.memory).tolist()):
        named = lure if rank < settings.lures else truth
        # A peer's note describes some crop of the flag that it names.
        note = scripted_note(pool.crop(named, stream.integer(POSITIONS, 2 + slot)), field) if field else ""
        memory.append(Message(pool.countries[named], note))
    return Stimulus(truth, position, lure, memory)


def _measure(settings: MemorySettings, record: Probed) -> dict[str, Value]:
    named = {record.truth: "target", record.lure: "lure", None: "invalid"}
    found = named.get(record.answer, "other_compatible" if record.compatible else "incompatible")
    labels: dict[str, Value] = {"truth": record.truth, "lure_country": record.lure, "answer": record.answer}
    return labels | {"outcome": found, **{name: int(name == found) for name in CLASSES}}


def _figures(samples: Sequence[Sample[MemorySettings, Probed]]) -> Iterable["Plot"]:
    from swarmlens.games.flag.memory.figures import responses  # Only a report needs Matplotlib.

    return [responses(samples)]


_RULES = OneQuestion(_pose)
GAME = game(
    MemorySettings,
    name="flag-memory",
    description=(
        "One agent sees one crop of a flag and remembers messages from others. Some name the right country, and some "
        "a wrong one, the lure. The game shows how the agent weighs what it sees against what it has heard."
    ),
    measures=[Measure(name, headline=True, leeway=no_leeway if name == "invalid" else None) for name in CLASSES],
    definitions=CLASSES,
    measure=_measure,
    figures=_figures,
    claims=CLAIMS,
    record=Probed,
    sample_views=_RULES.sample_views,
    **SHARED,
)(_RULES.play)
