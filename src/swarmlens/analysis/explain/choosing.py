"""Choosing the next replays: those that teach most about the cause for the calls that they take."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from swarmlens.analysis.explain.candidates import MOST_ANSWERS_AT_ONCE, Candidates, Floats, Removal, Way
from swarmlens.analysis.explain.hypotheses import Agents, Tests
from swarmlens.analysis.explain.posterior import Posterior, Sampled, forecast_of

_MOST_BEGINNINGS = 4
"""How many of the likeliest partly known sets get stretches of their own."""
_QUANTILES = np.linspace(0, 1, 7)
_OVERHEAD = 0.3
"""What a replay costs beside its calls, as a share of a whole trial. Without it, late replays would seem free."""


def next_removals(candidates: Candidates, posterior: Posterior, count: int) -> list[Removal]:
    """Choose replays to play side by side. Each adds most to what those chosen before it will tell."""
    sampled = posterior.sample()
    if not sampled:
        return []
    options = list(dict.fromkeys(removal for removal in _options(candidates, sampled) if removal.items))
    tests = Tests(candidates, options)
    forecast, consensus = forecast_of(sampled, tests)
    chances = forecast.chance(consensus)
    weights = np.concatenate([some.weights for some in sampled])
    noise, cost = _entropy(chances) @ weights, _OVERHEAD + candidates.share_later[tests.first]
    outcomes, chosen = weights[None], []  # A row for each way in which the chosen replays can come out.
    for _ in range(count):
        totals = outcomes.sum(axis=1)
        information = _entropy(chances @ outcomes.T / totals) @ totals - noise
        best = int(np.argmax(np.round(information / cost, 6)))  # Rounding errors must not break a tie.
        chosen.append(options[best])
        outcomes = np.vstack([outcomes * chances[best], outcomes * (1 - chances[best])])
    return chosen


def groups_with_every_pair(candidates: Candidates) -> list[Removal]:
    """Return up to seven drops of about three sevenths of the agents, such that any two agents share one of them.

    They can uncover two causes in a group that needs most of its other messages.
    """
    agents = sorted(set(candidates.agents[candidates.is_message].tolist()))
    # Any two remainders of seven differ as two of 0, 1 and 3 do.
    groups = ([agent for rank, agent in enumerate(agents) if (rank - shift) % 7 in (0, 1, 3)] for shift in range(7))
    return list(dict.fromkeys(candidates.of_agents("drop", group) for group in groups if 1 < len(group) < len(agents)))


def _entropy(chance: Floats) -> Floats:
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))


def _options(candidates: Candidates, sampled: Sequence[Sampled]) -> Iterator[Removal]:
    """Yield the replays that are worth weighing: stretches of the trace, likely explanations, and groups of agents."""
    # A stretch tells about a set only if the members that are already known are removed with it.
    beginnings: defaultdict[Removal, list[Sampled]] = defaultdict(list)
    for some in sampled:
        beginnings[Removal(some.family.way, some.family.needed)].append(some)
    chances = {known: sum(some.weights.sum() for some in own) for known, own in beginnings.items()}
    for known in sorted(chances, key=chances.__getitem__, reverse=True)[:_MOST_BEGINNINGS]:
        for stretch in _stretches(candidates, known.way, beginnings[known]):
            yield candidates.of_items(known.way, tuple(sorted({*stretch, *known.items})))
    yield from groups_with_every_pair(candidates)
    for some in sampled:
        likeliest = some.indices[np.argsort(-some.weights, kind="stable")]
        for index in likeliest[:3].tolist():
            if hypothesis := some.family.hypothesis(index):
                yield hypothesis.removal
        if isinstance(some.family, Agents):
            yield from _groups(candidates, some.family.way, some.family.agents[likeliest].tolist())


def _groups(candidates: Candidates, way: Way, likeliest: Sequence[int]) -> Iterator[Removal]:
    """Yield the removal of the likeliest few agents, and of halves of all but the first."""
    agents = list(dict.fromkeys(likeliest))
    others = sorted(set(candidates.agents.tolist()) - {agents[0]})
    for group in (agents[:1], agents[:2], agents[:3], agents[: len(agents) // 2], others[::2], others[1::2]):
        yield candidates.of_agents(way, group)


def _stretches(candidates: Candidates, way: Way, sampled: Sequence[Sampled]) -> Iterator[list[int]]:
    """Yield runs of consecutive entries. A run that ends before the cause holds none of its relays either."""
    pool = candidates.removable(way)
    weights = Counter[int]()
    for some in sampled:
        for rank, weight in zip(pool.searchsorted(some.family.positions[some.indices]), some.weights, strict=True):
            weights[int(rank)] += weight
    ranks = sorted(weights)
    so_far = np.cumsum([weights[rank] for rank in ranks])
    by_weight = np.minimum(so_far.searchsorted(_QUANTILES * so_far[-1]), len(ranks) - 1)
    by_count = np.rint(_QUANTILES[1::2] * (len(ranks) - 1)).astype(int)
    likeliest = weights.most_common(1)[0][0]
    ends = {0, max(likeliest - 1, 0), min(likeliest + 1, len(pool) - 1)}
    ends.update(ranks[index] for index in (*by_weight, *by_count))
    items = pool.tolist()
    for start, end in combinations_with_replacement(sorted(ends), 2):
        yield items[start : end + 1 if way == "drop" else min(end + 1, start + MOST_ANSWERS_AT_ONCE)]
