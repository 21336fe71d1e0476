"""Play the Flag Game, then ask each crop alone to choose between the truth and its rival."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, WithJsonSchema, create_model

from swarmlens.circuits.circuit import INVALID, Indices
from swarmlens.games.flag import rules as flag
from swarmlens.games.flag.agents import Chooser
from swarmlens.games.flag.measures import votes
from swarmlens.games.flag.phases.record import PhaseRecord
from swarmlens.games.flag.phases.settings import PhaseSettings
from swarmlens.games.flag.pool import Pool
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.transcript import transcript as game_transcript
from swarmlens.games.flag.views import FlagView, Guess
from swarmlens.text import fold
from swarmlens.trials.game import Line
from swarmlens.trials.trial import Place, Trial, position

DUEL = "duel"


async def play(settings: PhaseSettings, trial: Trial) -> PhaseRecord:
    game = await flag.play(settings, trial)
    table = flag.Table(settings, trial, game)
    rival = _rival(settings, table.pool, game)
    _, probed, duel_of = np.unique(_alike(table), return_index=True, return_inverse=True)
    duels = np.full((len(probed), settings.probes), INVALID, np.int16)
    form = _form(table.pool, *sorted([game.truth, rival]))

    async def ask(row: int, agent: int, step: int) -> None:
        view = _view(table, rival, agent, step)
        if guess := await trial.ask(table.roles[agent], Place(agent, DUEL, step), view, form):
            duels[row, step] = game.countries.index(guess.country)

    async with asyncio.TaskGroup() as tasks:
        for row, agent in enumerate(probed.tolist()):
            if isinstance(seat := trial.seat(table.roles[agent], agent), Chooser):
                # With nothing heard, the choice model is the two countries' private odds.
                rule = seat.rule(_view(table, rival, agent, 0).crop.kind, None)  # type: ignore[union-attr]
                luck = trial.luck_of(DUEL, 0).uniforms(position(agent, np.arange(settings.probes)))
                truth, other = rule.odds[[game.truth, rival]]
                duels[row] = np.where(luck * (truth + other) < truth, game.truth, rival)
            else:
                for step in range(settings.probes):
                    tasks.create_task(ask(row, agent, step))
    return PhaseRecord(**dict(game), rival=rival, probed=probed, duels=duels, duel_of=duel_of)


def _rival(settings: PhaseSettings, pool: Pool, game: FlagRecord) -> int:
    """The wrong country that is named most. A tie goes to the one that fits most crops, and then to the first."""
    kinds, kind_at = pool.kinds_on(game.truth)
    fits = np.bincount(kind_at[game.positions], minlength=len(kinds)) @ [pool.likelihood(kind) > 0 for kind in kinds]
    ranks = [*([votes(game, game.final)] if settings.rival_from == "final" else []), votes(game, game.first), fits]
    wrong = (country for country in range(len(game.countries)) if country != game.truth)
    return max(wrong, key=lambda country: [rank[country] for rank in ranks])


def _alike(table: flag.Table) -> Indices:
    """A number for each agent, shared by those who would be asked the same question of the same model."""
    if rules := table.rules():
        return rules.of_agent
    seen: dict[tuple[str, str], int] = {}
    numbers = []
    for agent, role in enumerate(table.roles):
        crop = table.crop(agent)
        assert crop
        shown = crop.picture.hash if table.settings.crops == "image" else crop.text
        numbers.append(seen.setdefault((table.trial.reseated.get(agent, role), shown), len(seen)))
    return np.array(numbers)


def _view(table: flag.Table, rival: int, agent: int, step: int) -> FlagView:
    """The agent's first question with two countries. They take turns to come first, which small models favour."""
    pair = [table.pool.countries[country] for country in sorted([table.world.truth, rival], reverse=step % 2 == 1)]
    return replace(table.view(agent), question="probe", countries=tuple(pair), memory=(), note_field=None)


@lru_cache(maxsize=1_024)
def _form(pool: Pool, one: int, other: int) -> type[Guess]:
    pair = [pool.countries[one], pool.countries[other]]

    def offered(name: str) -> str:
        if (country := pool.names.get(fold(name), "")) not in pair:
            raise ValueError("not one of the two")
        return country

    country = Annotated[str, AfterValidator(offered), WithJsonSchema({"type": "string", "enum": pair})]
    return create_model("Guess", __base__=Guess, country=(country, ...))


def transcript(settings: PhaseSettings, trial: Trial, record: PhaseRecord) -> Iterator[Line]:
    yield from game_transcript(settings, trial, record)
    table, names = flag.Table(settings, trial, record), [*record.countries, "(no valid answer)"]
    for row, (agent, answers) in enumerate(zip(record.probed.tolist(), record.duels.tolist(), strict=True)):
        tally = ", ".join(f"{names[country]} {answers.count(country)}" for country in (record.truth, record.rival))
        yield Line(f"== the crop of agents {', '.join(map(str, np.flatnonzero(record.duel_of == row)))}: {tally}")
        for step, answer in enumerate(answers):
            number = len(record.answers) + row * settings.probes + step
            view = partial(_view, table, record.rival, agent, step)
            yield Line(f"{DUEL} {step}, agent {agent}: {names[answer]}", number, Place(agent, DUEL, step), view)
