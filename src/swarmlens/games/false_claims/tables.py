"""Tables of one condition, and the course of one trial."""

from collections.abc import Container, Iterator

from swarmlens.games.false_claims.genealogy import Happening, events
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


def course(settings: ClaimsSettings, record: ClaimsRecord) -> Iterator[Row]:
    """Shares of the counted agents that had read of a plant or tested one by each round, or repeated one in it."""
    happened, counted = events(record), record.agents - 1

    def share(kinds: Container[Happening], first: int, last: int) -> float:
        return (
            len({e.agent for e in happened if e.event in kinds and first <= e.step <= last} - {record.agents}) / counted
        )

    for round in range(1, record.rounds + 1):
        yield {
            "round": round,
            "share_exposed": share(("saw", "heard"), 1, round),
            "share_repeating": share(("repeated",), round, round),
            "share_tested": share(("tested",), 1, round),
        }
