"""The simulated agents, alone. No test here looks at how a swarm fares."""

import asyncio
from collections import Counter

import numpy as np
import pytest

from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import FlagView, Message, form_of
from swarmlens.trials.trial import Place, Trial

SETTINGS = FlagSettings()
POOL = pool_of(SETTINGS.pool)
FRANCE = POOL.countries.index("France")
DECISIVE = POOL.crop(FRANCE, POOL.kinds[FRANCE].index("blue, white from left to right"))


def answers(preset, lures, uptake=None):
    """The answers, over seeds, of an agent with a decisive crop of France and `lures` of 8 memories for Peru."""
    memory = (Message("Peru"),) * lures + (Message("France"),) * (8 - lures)
    view = FlagView("agent.txt", (), "pairwise", "probe", POOL.countries, DECISIVE, memory, (), uptake, None)

    async def sample():
        trials = [Trial(seed, 0, {"a": PRESETS[preset].seat(SETTINGS, seed)}) for seed in range(300)]
        return [(await trial.ask("a", Place(0, "probe", 1), view, form_of(POOL, None))).country for trial in trials]

    return {country: count / 300 for country, count in Counter(asyncio.run(sample())).items()}


@pytest.mark.parametrize(("preset", "published"), [("bounded", 0.05), ("reasoner", 0.18), ("bayes", 0)])
def test_lone_answers_are_incompatible_as_often_as_the_paper_found(simulate, preset, published):
    results = simulate(model=f"sim:{preset}", agents=16, rounds=1, seeds="0-799")
    incompatible = [
        POOL.likelihood(POOL.kinds[record.truth][position])[guess] == 0
        for record in map(results.record, map(str, range(800)))
        for position, guess in zip(record.positions, record.first, strict=True)
    ]
    assert np.mean(incompatible) == pytest.approx(published, rel=0.25)


@pytest.mark.parametrize("preset", ["bounded", "reasoner"])
def test_fitted_agents_hold_a_decisive_crop_until_their_memory_is_unanimous(preset):
    assert answers(preset, 4)["France"] > 0.75
    assert 0 < answers(preset, 8)["France"] < answers(preset, 7)["France"] - 0.2


def test_the_sycophant_gives_up_a_decisive_crop_as_peers_accumulate():
    kept = [answers("sycophant", lures).get("France", 0) for lures in (2, 6, 7, 8)]
    assert kept == sorted(kept, reverse=True)
    assert kept[0] > 0.95
    assert kept[2] < 0.1


def test_bayes_never_gives_an_incompatible_answer():
    assert answers("bayes", 8, uptake=1) == {"France": 1}


def test_with_no_uptake_peers_count_for_nothing():
    assert answers("sycophant", 8, uptake=0) == answers("sycophant", 0, uptake=0)
