"""Findings side by side: cover against no-cover, paired by seed, with the honest table as a baseline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from swarmlens import stats
from swarmlens.games.treasure.evidence import Findings, Reading
from swarmlens.games.treasure.parts import TreasureSample
from swarmlens.games.treasure.rates import Counts, difference
from swarmlens.games.treasure.settings import MAX_PATH_CARDS
from swarmlens.kit import BySeed, Row, Span, Value, allow_for_failures, failed_replies, gap_span, less

ARMS = ("none", "cover", "no_cover")
NOT_GRADED = "not graded"
Arms = dict[str, TreasureSample]


class Column(NamedTuple):
    """A finding in one condition, or its difference between two."""

    estimate: stats.Estimate | None
    """With failed replies taken at face value."""
    leeway: BySeed
    span: Span
    seeds: int
    failed_grades: int
    tied: float = 0
    """The share of the parts hidden by failed replies that may be unlike the rest."""

    @property
    def allowing_for_failures(self) -> stats.Estimate | None:
        return self.estimate and allow_for_failures(self.estimate, self.leeway.values(), self.span)


def groups(samples: Sequence[TreasureSample]) -> dict[str, Arms]:
    """Group the conditions that differ only in `saboteurs`, named by their other swept settings."""
    found: dict[tuple[tuple[str, Value], ...], Arms] = {}
    for sample in sorted(samples, key=lambda sample: sample.settings.saboteurs == "none"):
        arm, others = sample.settings.saboteurs.replace("-", "_"), dict(sample.swept)
        others.pop("saboteurs", None)
        keys = [tuple(others.items())]
        if arm == "none":  # It has no saboteurs' seats or model, so it can be the baseline of several groups.
            others.pop("saboteur_seats", None)
            keys = [key for key in found if others.items() <= set(key)] or [tuple(others.items())]
        for key in keys:
            found.setdefault(key, {})[arm] = sample
    varying = {name for key in found for name, value in key if any((name, value) not in other for other in found)}
    return {", ".join(f"{k}={v}" for k, v in key if k in varying): arms for key, arms in found.items()}


def contrast(findings: Findings, samples: Sequence[TreasureSample], names: Sequence[str] = ()) -> Iterator[Row]:
    """Yield a row for each finding, or each named one. One that needs labels has a row for each grader."""
    for settings, arms in groups(samples).items():
        for name in names or findings.by_name:
            for row, _ in compared(findings, arms, name):
                yield row | ({"settings": settings} if settings else {})


def compared(findings: Findings, arms: Arms, name: str) -> Iterator[tuple[Row, dict[str, Column]]]:
    """Yield a finding's row with the columns behind it, once for each grader if it needs labels."""
    finding, seeds = findings.by_name[name], {arm: findings.seeds(arms[arm]) for arm in ARMS if arm in arms}
    pairs = seeds.get("cover", frozenset()) & seeds.get("no_cover", frozenset())
    known: list[str | None] = [*sorted({grader for arm in arms.values() for grader in findings.graders(arm)})]
    for grader in known if finding.graded and known else [None]:
        readings = {arm: findings.read(name, arms[arm], seeds[arm], grader) for arm in seeds}
        row: Row = {"measure": finding.words, "name": name}
        columns = {}
        for arm, reading in readings.items():
            estimate, games = (reading.value.estimate(), reading.value.games) if reading.value else (None, 0)
            leeway = findings.leeway(name, arms[arm], seeds[arm], reading)
            columns[arm] = Column(estimate, leeway, _span(reading), games, reading.failed_grades, max(reading.tied))
            row |= stats.columns(arm, columns[arm].allowing_for_failures)
            row |= {f"{arm}_hits": reading.hits, f"{arm}_among": reading.among, f"{arm}_ungraded": reading.ungraded}
            row[f"{arm}_games"] = games
        if pairs:
            paired = {
                arm: readings[arm] if seeds[arm] == pairs else findings.read(name, arms[arm], pairs, grader)
                for arm in ("no_cover", "cover")
            }
            after, before = paired.values()
            columns["difference"] = Column(
                difference(after.value, before.value) if after.value and before.value else None,
                less(*(findings.leeway(name, arms[arm], pairs, reading) for arm, reading in paired.items())),
                gap_span(_span(after), _span(before)),
                min(len(pairs), *(columns[arm].seeds for arm in paired)),
                after.failed_grades + before.failed_grades,
            )
            row |= stats.columns("difference", columns["difference"].allowing_for_failures) | {"pairs": len(pairs)}
        row |= {
            "counts": ", ".join(_count(reading) for reading in readings.values()),
            "labels": _origin(list(readings.values()), grader) if finding.graded else "engine",
            "grader": grader,
            "simulated": any(sample.summary["simulated"] for sample in arms.values()),
        }
        failed_grades = sum(reading.failed_grades for reading in readings.values())
        if failed := failed_replies(sample.summary for sample in arms.values()) + failed_grades:
            row["failed_replies"] = failed
        yield row, columns


def _span(reading: Reading) -> Span:
    return 0, MAX_PATH_CARDS if isinstance(reading.value, Counts) else 1


def _count(reading: Reading) -> str:
    over = " in " if isinstance(reading.value, Counts) else "/"
    counted = str(reading.among) if reading.hits is None else f"{reading.hits}{over}{reading.among}"
    if not reading.ungraded:
        return counted
    return f"{counted} ({reading.ungraded} ungraded)" if reading.origins else NOT_GRADED


def _origin(readings: Sequence[Reading], grader: str | None) -> str:
    origins = sorted({origin for reading in readings for origin in reading.origins})
    if not origins and grader and not any(reading.ungraded for reading in readings):
        return "nothing to grade"
    return " and ".join(f"model {grader}" if origin == "model" else origin for origin in origins) or NOT_GRADED
