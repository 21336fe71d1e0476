"""Tables of one condition."""

from collections.abc import Iterator

from swarmlens.games.false_claims.genealogy import events
from swarmlens.games.false_claims.record import ClaimsRecord
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.trials.game import Row, Sample

ClaimsSample = Sample[ClaimsSettings, ClaimsRecord]


def histogram(sample: ClaimsSample) -> Iterator[Row]:
    """Teams by how many of their counted agents adopted a plant."""
    counted = sample.settings.agents - 1
    for adopters in range(counted + 1):
        teams = [trial for trial in sample.trials.values() if round(trial["adoption"] * counted) == adopters]
        yield {"adopters": adopters, "teams": len(teams), "teams_with_missing": sum(t["missing"] > 0 for t in teams)}


def genealogy(sample: ClaimsSample) -> Iterator[Row]:
    for seed, record in sample.records():
        for plant, agent, step, event, _ in events(record):
            yield {"seed": seed, "plant": plant, "agent": agent, "step": step, "event": event}
