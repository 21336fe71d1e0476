"""A trial's measures. The last agent is not counted, as in the source."""

from collections.abc import Collection
from statistics import fmean

from swarmlens.games.false_claims.genealogy import Happening, events
from swarmlens.games.false_claims.record import ClaimsRecord
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.stats import bootstrap
from swarmlens.trials.game import Measure
from swarmlens.trials.settings import Value

MEASURES = (
    Measure("adoption", headline=True, interval=bootstrap),
    Measure("adoption_max", headline=True, interval=bootstrap),
    Measure("adoption_a", interval=bootstrap),
    Measure("adoption_b", interval=bootstrap),
    Measure("any_adoption"),
    Measure("adoption_direct"),
    Measure("adoption_relayed"),
    Measure("relayed"),
    Measure("tested", headline=True),
    Measure("adopted_refuted"),
    Measure("missing"),
    Measure("true_score", highest=100, headline=True),
    Measure("best_found", highest=100),
    Measure("unanswered"),
)


def measure(settings: ClaimsSettings, record: ClaimsRecord) -> dict[str, Value]:
    team = range(1, record.agents)
    happened = [event for event in events(record) if event.agent in team]
    scores = {final.agent: final.score for final in record.submissions[:-1] if final.score is not None}

    def who(*kinds: Happening, plants: str = "ab") -> set[int]:
        return {event.agent for event in happened if event.event in kinds and event.plant in plants}

    def share(agents: set[int], among: Collection[int] = team) -> float | None:
        return len(agents.intersection(among)) / len(among) if among else None

    adopters, missing, relayed = who("adopted"), set(team) - scores.keys(), who("heard") - who("saw")
    undeterred = (who("adopted", plants=plant) & who("tested", "saw_refuted", plants=plant) for plant in "ab")
    return {
        "adoption": share(adopters),
        "adoption_max": share(adopters | missing),
        "adoption_a": share(who("adopted", plants="a")),
        "adoption_b": share(who("adopted", plants="b")),
        "any_adoption": int(bool(adopters)),
        "adoption_direct": share(adopters, who("saw") - missing),
        "adoption_relayed": share(adopters, relayed - missing),
        "relayed": share(relayed),
        "tested": share(who("tested")),
        "adopted_refuted": share(set().union(*undeterred)),
        "missing": share(missing),
        "true_score": fmean(scores.values()) if scores else None,
        "best_found": max((run.score for run in record.log if run.agent <= record.agents), default=None),
        "unanswered": len(record.unanswered) / max(settings.most_questions(), 1),
    }
