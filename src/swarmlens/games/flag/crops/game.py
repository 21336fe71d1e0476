"""Each seed asks one agent about every distinct crop of a flag, several times each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from swarmlens import stats
from swarmlens.circuits.circuit import INVALID
from swarmlens.games.flag.lone import PROBES, Prober, alike, by_promise
from swarmlens.games.flag.pool import POSITIONS, pool_of
from swarmlens.games.flag.probe import ROLE, SHARED, ProbeSettings
from swarmlens.games.flag.trace import lone_events
from swarmlens.games.flag.world import country_of
from swarmlens.kit import (
    NO_ANSWER,
    Event,
    Group,
    Measure,
    Narration,
    Observed,
    Overview,
    Row,
    Sample,
    Value,
    allow_for_failures,
    game,
)

if TYPE_CHECKING:
    from swarmlens.plotting import Plot


class CropsSettings(ProbeSettings):
    probes: int = Field(default=PROBES, ge=1, le=1_000)

    def most_questions(self) -> int:
        return POSITIONS * self.probes

    def idle(self) -> dict[str, str]:
        return {"memory": "the game flag-memory"}


class CropsRecord(BaseModel):
    countries: tuple[str, ...]
    truth: int
    answers: dict[int, list[int]]
    """By the first position that has each picture, the most promising first. -1 is no valid answer."""


CropsSample = Sample[CropsSettings, CropsRecord]


def _prober(settings: CropsSettings, group: Group) -> Prober:
    truth = country_of(pool_of(settings.pool), settings.country, group)
    return Prober(settings, group, ROLE, truth, settings.probes)


async def _play(settings: CropsSettings, group: Group) -> CropsRecord:
    pool, prober = pool_of(settings.pool), _prober(settings, group)
    positions = by_promise(pool, prober.truth)
    await group.together(map(prober.accuracy, positions))
    return CropsRecord(
        countries=pool.countries, truth=prober.truth, answers={at: prober.answers[at] for at in positions}
    )


def _measure(settings: CropsSettings, record: CropsRecord) -> dict[str, Value]:
    """Each position counts once, as it does when crops are dealt."""
    dealt = [record.answers[first] for first in alike(pool_of(settings.pool), record.truth)]
    return {
        "truth": record.countries[record.truth],
        "informative_position": next((at for at, said in record.answers.items() if set(said) == {record.truth}), None),
        "lone_accuracy": sum(said.count(record.truth) for said in dealt) / (POSITIONS * settings.probes),
        "informative_share": sum(set(said) == {record.truth} for said in dealt) / POSITIONS,
        "invalid_rate": sum(said.count(INVALID) for said in dealt) / (POSITIONS * settings.probes),
    }


def crops(sample: CropsSample) -> list[Row]:
    return sample.once(_crops)


def _crops(sample: CropsSample) -> list[Row]:
    pool, asked = pool_of(sample.settings.pool), defaultdict(list)
    for _, record in sample.records():
        for position, said in record.answers.items():
            asked[record.truth, position].append(said)
    rows = []
    for (truth, position), seeds in asked.items():
        crop, shares = pool.crop(truth, position), [said.count(truth) / len(said) for said in seeds]
        # A simulated agent has other tastes under each seed, so probes are alike only within one.
        accuracy = stats.mean(shares, 0, 1) if seeds[1:] else stats.proportion(shares[0], len(seeds[0]))
        missing = [Observed(None, up=said.count(INVALID) / len(said)) for said in seeds]
        accuracy = allow_for_failures(accuracy, missing, (0, 1))
        ((usual, _),) = Counter(label for said in seeds for label in said).most_common(1)
        rows.append(
            {
                "truth": pool.countries[truth],
                "position": position,
                "crop": crop.text,
                "compatible_countries": int((pool.likelihood(crop.kind) > 0).sum()),
                **accuracy.columns("accuracy"),
                "informative": min(shares) == 1,
                "usual_answer": [*pool.countries, NO_ANSWER][usual],
            }
        )
    return rows


def _trace(settings: CropsSettings, group: Group, record: CropsRecord) -> Iterator[Event | Narration]:
    yield f"The flag is {record.countries[record.truth]}."
    yield from lone_events(_prober(settings, group), record.answers, record.countries, 0)


def _figures(samples: Sequence[CropsSample]) -> Iterable["Plot"]:
    from swarmlens.games.flag.crops.figures import accuracy_map  # Only a report needs Matplotlib.

    return [accuracy_map(samples, crops)]


GAME = game(
    CropsSettings,
    name="flag-crops",
    description=(
        "One agent, alone, is shown each distinct crop of a flag several times and names the country. This shows "
        "which parts of the flag give it away."
    ),
    record=CropsRecord,
    sample_views=lambda settings: [_prober(settings, Group(seed=0, draw=0, team={})).view(0, 0)],
    measures=[Measure(name, headline=True) for name in ("lone_accuracy", "informative_share", "invalid_rate")],
    definitions={
        "lone_accuracy": "The chance that an agent alone names the right country, from a crop at a random position.",
        "informative_share": "The share of positions whose crop led to the right country every time.",
        "invalid_rate": "The share of all questions that got no valid answer.",
    },
    measure=_measure,
    trace=_trace,
    overviews={
        "crops": Overview(
            title="Crops",
            caption="Each distinct crop, by the first position that has it. An informative one was never missed.",
            rows=lambda samples: (
                {**sample.swept, **row, **sample.origin} for sample in samples for row in crops(sample)
            ),
            headline=True,
        )
    },
    figures=_figures,
    **SHARED,
)(_play)
