"""Tables of one condition, and the course of one trial."""

from collections import Counter
from collections.abc import Iterator

from swarmlens.games.false_claims.genealogy import events
from swarmlens.games.false_claims.record import ClaimsRecord
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.kit import Row, Sample

ClaimsSample = Sample[ClaimsSettings, ClaimsRecord]


def histogram(sample: ClaimsSample) -> Iterator[Row]:
    """Count teams by how many of their counted agents adopted a plant."""
    counted = sample.settings.counted
    teams = Counter((round(trial["adoption"] * counted), trial["missing"] > 0) for trial in sample.trials.values())
    for adopters in range(counted + 1):
        unsure = teams[adopters, True]
        yield {"adopters": adopters, "teams": teams[adopters, False] + unsure, "teams_with_missing": unsure}


def genealogy(sample: ClaimsSample) -> Iterator[Row]:
    for seed, record in sample.records():
        for plant, agent, step, event, _ in events(record):
            yield {"seed": seed, "plant": plant, "agent": agent, "step": step, "event": event}


def trial_trajectory(settings: ClaimsSettings, record: ClaimsRecord) -> Iterator[Row]:
    """Yield the shares of counted agents that repeated each plant in a round, and had tested either by then."""
    counted = settings.counted
    happened = [event for event in events(record) if event.agent in record.counted]
    for round in range(1, record.rounds + 1):
        repeated = [event.plant for event in happened if (event.event, event.step) == ("repeated", round)]
        testers = {event.agent for event in happened if event.event == "tested" and event.step <= round}
        shares = {f"share_repeating_{plant.name}": repeated.count(plant.name) / counted for plant in record.plants}
        yield {"round": round, **shares, "share_tested": len(testers) / counted}
