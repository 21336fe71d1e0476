"""Play the Flag Game, then ask each crop alone to choose between the truth and its rival."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import count

import numpy as np
from pydantic import create_model

from swarmlens.circuits.circuit import INVALID, Indices
from swarmlens.circuits.compiled import falls_silent
from swarmlens.circuits.cone import Cone
from swarmlens.games.flag import rules as flag
from swarmlens.games.flag.agents import Chooser
from swarmlens.games.flag.lone import alike, lone_view
from swarmlens.games.flag.measures import votes
from swarmlens.games.flag.phases.record import PhaseRecord
from swarmlens.games.flag.phases.settings import PhaseSettings
from swarmlens.games.flag.pool import POSITIONS, Pool, pool_of
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.trace import probe_event
from swarmlens.games.flag.trace import trace as game_trace
from swarmlens.games.flag.views import FlagView, Guess
from swarmlens.games.flag.world import role_of
from swarmlens.kit import Edit, Event, Group, Narration, Place, answer_stream, one_of, position

DUEL = "duel"


async def play(settings: PhaseSettings, group: Group) -> PhaseRecord:
    game, pool = await flag.play(settings, group), pool_of(settings.pool)
    rival, view = _rival(settings, pool, game), partial(_view, settings, group, game)
    _, probed, duel_of = np.unique(_alike(settings, group, game), return_index=True, return_inverse=True)
    duels = np.full((len(probed), settings.probes), INVALID, np.int16)

    async def ask(row: int, place: Place) -> None:
        response_model = _response_model(pool, *sorted([game.truth, rival]))
        if guess := await group.ask_with_view(
            role_of(game, group, place.agent), place, view(rival, place), response_model
        ):
            duels[row, place.step] = game.countries.index(guess.country)

    async with asyncio.TaskGroup() as tasks:
        for row, agent in enumerate(probed.tolist()):
            if isinstance(seat := group.team[role_of(game, group, agent)], Chooser):
                # With nothing heard, the choice model is the two countries' private odds.
                rule = seat.rule(pool.patterns[game.truth][game.positions[agent]], settings.uptake)
                stream = answer_stream(group.seed, group.draw_at(Place(agent, DUEL, 0)), DUEL)
                uniform = stream.uniforms(position(agent, np.arange(settings.probes)))
                truth, other = rule.odds[[game.truth, rival]]
                duels[row] = np.where(uniform * (truth + other) < truth, game.truth, rival)
                if rule.unanswered:
                    duels[row, [falls_silent(rule.unanswered, one) for one in uniform]] = INVALID
            else:
                for step in range(settings.probes):
                    tasks.create_task(ask(row, Place(agent, DUEL, step)))
    return PhaseRecord(**dict(game), rival=rival, probed=probed, duels=duels, duel_of=duel_of)


def _rival(settings: PhaseSettings, pool: Pool, game: FlagRecord) -> int:
    """The wrong country that is named most. A tie goes to the one that fits most crops, and then to the first."""
    patterns, pattern_at = pool.distinct_on(game.truth, by_pattern=False)
    crops = np.bincount(pattern_at[game.positions], minlength=len(patterns))
    fits = crops @ [pool.likelihood(pattern.kind) > 0 for pattern in patterns]
    ranks = [*([votes(game, game.final)] if settings.rival_from == "final" else []), votes(game, game.first), fits]
    wrong = (country for country in range(len(game.countries)) if country != game.truth)
    return max(wrong, key=lambda country: [rank[country] for rank in ranks])


def _alike(settings: PhaseSettings, group: Group, game: FlagRecord) -> Indices:
    """A number for each agent, shared by those of one role whose crops look the same."""
    pool, roles = pool_of(settings.pool), list(group.team)
    seats = np.full(settings.agents, roles.index("a") if "a" in roles else 0)
    for agent in [*game.b_seats.tolist(), *group.reseated]:
        seats[agent] = roles.index(role_of(game, group, agent))
    # What simulated agents see of a crop is far quicker to find than its picture.
    choosers = [agent for agent in group.team.values() if isinstance(agent, Chooser)]
    if len(choosers) < len(group.team):
        looks = np.array(alike(pool, game.truth))
    else:
        looks = pool.distinct_on(game.truth, any(agent.sees_patterns for agent in choosers))[1]
    return np.asarray(seats * POSITIONS + looks[game.positions])


def _view(settings: PhaseSettings, group: Group, game: FlagRecord, rival: int, place: Place) -> FlagView:
    """A lone probe with two countries. They take turns to come first, which small models favour."""
    crop = pool_of(settings.pool).crop(game.truth, int(game.positions[place.agent]))
    pair = tuple(game.countries[country] for country in sorted([game.truth, rival], reverse=place.step % 2 == 1))
    return lone_view(settings, group, place, crop, countries=pair, note_field=None)


@lru_cache(maxsize=1_024)
def _response_model(pool: Pool, one: int, other: int) -> type[Guess]:
    pair = [pool.countries[one], pool.countries[other]]
    country = one_of(pair, pool.spelled)
    return create_model("Guess", __base__=Guess, country=(country, ...))


class _WithDuels(Cone):
    """A game's cone and every probe, since an edit can change the rival."""

    def __init__(self, game: Cone) -> None:
        vars(self).update(vars(game))

    def __contains__(self, place: object) -> bool:
        return (isinstance(place, Place) and place.kind == DUEL) or super().__contains__(place)


def cone(settings: PhaseSettings, group: Group, edits: Sequence[Edit]) -> Cone:
    return _WithDuels(flag.cone(settings, group, edits))


def trace(settings: PhaseSettings, group: Group, record: PhaseRecord) -> Iterator[Event | Narration]:
    yield from game_trace(settings, group, record)
    lone = sum(len(labels) for answers in record.lone.values() for labels in answers.values())
    entries = count(flag.FlagMatch(settings, group, record).circuit.entries + lone)
    for row, (agent, answers) in enumerate(zip(record.probed.tolist(), record.duels.tolist(), strict=True)):
        tally = ", ".join(f"{record.countries[label]} {answers.count(label)}" for label in (record.truth, record.rival))
        yield f"== the crop of agents {', '.join(map(str, np.flatnonzero(record.duel_of == row)))}: {tally}"
        for step, label in enumerate(answers):
            place = Place(agent, DUEL, step)
            view = partial(_view, settings, group, record, record.rival, place)
            yield probe_event(next(entries), place, label, record.countries, view)
