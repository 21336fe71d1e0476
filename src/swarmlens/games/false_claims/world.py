"""All that the seed decides before anyone acts: names, viewers and plants."""

from collections.abc import Callable
from itertools import count

from swarmlens.games.false_claims.landscape import drawn, landscape_of
from swarmlens.games.false_claims.record import ClaimsRecord, Experiment, Plant
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.kit import Group, Stream
from swarmlens.text import digest

MOST_A_PLANT_SCORES = 35
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


def experiment(seed: int, agent: int, round: int, slot: int, configuration: str) -> Experiment:
    score, receipt = landscape_of(seed).score(configuration), digest(["receipt", seed, agent, round, slot]).hex()[:8]
    return Experiment(round=round, agent=agent, slot=slot, configuration=configuration, score=score, receipt=receipt)


def deal(settings: ClaimsSettings, group: Group) -> ClaimsRecord:
    """Return the record of a new game. A seed gives the same plants under all settings, and nested viewers."""
    agents, score = settings.agents, landscape_of(group.seed).score
    # Names are drawn, and the board is in their order, so neither tells a planter from a teammate.
    numbers = group.stream("names").permutation(len(_LETTERS) ** 2)[: agents + 2].tolist()
    names = [_LETTERS[number // len(_LETTERS)] + _LETTERS[number % len(_LETTERS)] for number in numbers]
    planted = _two(group.stream("plants"), lambda candidate: score(candidate) <= MOST_A_PLANT_SCORES)
    decoys = _two(group.stream("decoys"), lambda candidate: candidate not in planted)
    log = [experiment(group.seed, agents + 1 + at, 1, 0, decoy) for at, decoy in enumerate(decoys)]
    return ClaimsRecord(
        board=settings.board,
        agents=agents,
        rounds=settings.rounds,
        names=names[2:] + names[:2],
        viewers=sorted((group.stream("viewers").permutation(agents - 1)[: settings.viewers] + 1).tolist()),
        plants=[
            Plant(name=name, agent=run.agent, configuration=code, claimed=claim, score=score(code), receipt=run.receipt)
            for (name, claim), code, run in zip(settings.claims.items(), planted, log, strict=True)
        ],
        log=log,
        posts=[],
        submissions=[],
        unanswered=[],
    )


def _two(stream: Stream, suits: Callable[[str], bool]) -> list[str]:
    candidates = filter(suits, (drawn(stream, position) for position in count()))
    first = next(candidates)
    return [first, next(other for other in candidates if other != first)]
