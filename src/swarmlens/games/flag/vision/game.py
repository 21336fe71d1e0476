"""Each seed shows one agent one crop. Its answer is right, compatible with the crop, or incompatible."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from swarmlens.games.flag.pool import POSITIONS, pool_of
from swarmlens.games.flag.probe import SHARED, OneQuestion, OneQuestionSettings, Probed, Stimulus
from swarmlens.games.flag.vision.claims import CLAIMS
from swarmlens.games.flag.world import country_of, positions_of
from swarmlens.kit import Group, Measure, Row, Sample, Value, game, no_leeway

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

CLASSES = {
    "right": "Whether the agent names the right country.",
    "compatible": "Whether the agent names a wrong country whose flag has such a crop.",
    "incompatible": "Whether the agent names a country whose flag has no such crop.",
    "invalid": "Whether the agent gives no valid answer.",
}


class VisionSettings(OneQuestionSettings):
    position: int | None = Field(default=None, ge=0, lt=POSITIONS)

    def idle(self) -> dict[str, str]:
        return {"memory": "the game flag-memory"}


VisionSample = Sample[VisionSettings, Probed]


def _pose(settings: VisionSettings, group: Group) -> Stimulus:
    position = int(positions_of(group.seed, 1)[0]) if settings.position is None else settings.position
    return Stimulus(country_of(pool_of(settings.pool), settings.country, group), position)


def _class(record: Probed) -> str:
    if record.answer is None:
        return "invalid"
    return "right" if record.answer == record.truth else "compatible" if record.compatible else "incompatible"


def _measure(settings: VisionSettings, record: Probed) -> dict[str, Value]:
    found = _class(record)
    return {"truth": record.truth, "answer": record.answer, "outcome": found, **{c: int(c == found) for c in CLASSES}}


def errors(sample: VisionSample) -> Iterator[Row]:
    pool = pool_of(sample.settings.pool)
    for seed, record in sample.records():
        if (found := _class(record)) in ("compatible", "incompatible"):
            crop = pool.crop(pool.label(record.truth), record.position).text
            shown = {"truth": record.truth, "position": record.position, "crop": crop}
            yield {"seed": seed, "outcome": found, **shown, "answer": record.answer, "note": record.note}


def _figures(samples: Sequence[VisionSample]) -> Iterable["Plot"]:
    from swarmlens.games.flag.vision.figures import figures  # Only a report needs Matplotlib.

    return figures(samples, errors)


_RULES = OneQuestion(_pose)
GAME = game(
    VisionSettings,
    name="flag-vision",
    description=(
        "One agent, alone, sees one crop of a flag and names the country. A wrong answer that fits the crop is bad "
        "luck, and one that does not fit it is a misreading."
    ),
    measures=[Measure(name, headline=True, leeway=no_leeway if name == "invalid" else None) for name in CLASSES],
    definitions=CLASSES,
    measure=_measure,
    tables={"errors": errors},
    figures=_figures,
    claims=CLAIMS,
    record=Probed,
    sample_views=_RULES.sample_views,
    **SHARED,
)(_RULES.play)
