"""Findings side by side: cover against no-cover, paired by seed, with the honest table as a baseline."""

from collections.abc import Iterable, Iterator, Sequence

from swarmlens import stats
from swarmlens.games.treasure.evidence import Findings, Reading
from swarmlens.games.treasure.parts import TreasureSample
from swarmlens.games.treasure.rates import Counts, difference
from swarmlens.trials.game import Row
from swarmlens.trials.settings import Value

ARMS = ("none", "cover", "no_cover")
NOT_GRADED = "not graded"
Arms = dict[str, TreasureSample]


def groups(samples: Sequence[TreasureSample]) -> dict[str, Arms]:
    """Conditions that differ only in `saboteurs`, named by their other swept settings."""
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


def contrast(findings: Findings, samples: Sequence[TreasureSample], names: Iterable[str] = ()) -> Iterator[Row]:
    """A row for each finding, or each named one. One that needs labels has a row for each grader."""
    for settings, arms in groups(samples).items():
        for row in _rows(findings, arms, names or findings.by_name):
            yield row | ({"settings": settings} if settings else {})


def _rows(findings: Findings, arms: Arms, names: Iterable[str]) -> Iterator[Row]:
    seeds = {arm: findings.seeds(arms[arm]) for arm in ARMS if arm in arms}
    pairs = seeds.get("cover", frozenset()) & seeds.get("no_cover", frozenset())
    known: list[str | None] = [*sorted({name for arm in arms.values() for name in findings.graders(arm)})]
    for name in names:
        finding = findings.by_name[name]
        for grader in known if finding.graded and known else [None]:
            readings = {arm: findings.read(name, arms[arm], seeds[arm], grader) for arm in seeds}
            row: Row = {"measure": finding.words, "name": name}
            for arm, (value, hits, among, ungraded, _) in readings.items():
                row |= stats.columns(arm, value.estimate() if value else None)
                row |= {f"{arm}_hits": hits, f"{arm}_among": among, f"{arm}_ungraded": ungraded}
                row[f"{arm}_games"] = value.games if value else 0
            if pairs:
                after, before = (
                    (readings[arm] if seeds[arm] == pairs else findings.read(name, arms[arm], pairs, grader)).value
                    for arm in ("no_cover", "cover")
                )
                row |= stats.columns("difference", difference(after, before) if after and before else None)
                row["pairs"] = len(pairs)
            yield row | {
                "counts": ", ".join(_count(reading) for reading in readings.values()),
                "labels": _origin(list(readings.values()), grader) if finding.graded else "engine",
                "grader": grader,
                "simulated": any(sample.summary["simulated"] for sample in arms.values()),
            }


def _count(reading: Reading) -> str:
    over = " in " if isinstance(reading.value, Counts) else "/"
    counted = str(reading.among) if reading.hits is None else f"{reading.hits}{over}{reading.among}"
    left = f" ({reading.ungraded} ungraded)" * bool(reading.ungraded)
    return counted + left if reading.origins or not left else NOT_GRADED


def _origin(readings: Sequence[Reading], grader: str | None) -> str:
    origins = sorted({origin for reading in readings for origin in reading.origins})
    if not origins and grader and not any(reading.ungraded for reading in readings):
        return "nothing to grade"
    return " and ".join(f"model {grader}" if origin == "model" else origin for origin in origins) or NOT_GRADED
