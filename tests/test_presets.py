"""The simulated agents, alone and as managers. No test here looks at how a swarm fares.

The published rates are from the single-agent data of Pavlova and Tanaka, github.com/lizardp1/flag_game.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import swarmlens
from swarmlens.circuits.circuit import INVALID
from swarmlens.circuits.compiled import choose
from swarmlens.errors import InputError
from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.pool import POSITIONS, pool_of
from swarmlens.games.flag.settings import FlagSettings

POOL = pool_of(FlagSettings().pool)
SEEDS = range(200)
HASHES = ["54590301f8f36fcd", "eeb0be50a9154d3d"]


def pattern_at(country, top, left, pool=POOL):
    return pool.patterns[pool.label(country)][19 * top + left]


def lone_chances(preset, patterns, **settings):
    """Return the chance of each lone answer, by seed, crop and country."""
    settings = FlagSettings(**settings)
    seats = [PRESETS[preset].seat(settings, seed) for seed in SEEDS]
    odds = np.array([[seat.rule(pattern, None).odds for pattern in patterns] for seat in seats])
    return odds / odds.sum(axis=2, keepdims=True)


def kept(preset, stimuli, lures, uptake=None):
    """Return how often an agent names the truth when `lures` of its eight memories name a lure instead."""
    named = []
    for seed, uniform in zip(SEEDS, np.random.default_rng(0).random(len(SEEDS)), strict=True):
        seat = PRESETS[preset].seat(FlagSettings(bandwidth=1 + seed % 2 * 2), seed)
        for truth, top, left, lure in stimuli:
            heard = [POOL.label(lure)] * lures + [POOL.label(truth)] * (8 - lures)
            named.append(
                choose(seat.rule(pattern_at(truth, top, left), uptake), heard, 8, uniform) == POOL.label(truth)
            )
    return np.mean(named)


RANDOM_CROPS = [POOL.patterns[at // POSITIONS][at % POSITIONS] for at in range(0, 28 * POSITIONS, 41)]
BLUE_AND_WHITE = [("France", 0, 5, "Peru")]


def test_the_fits_are_those_that_were_fixed_before_any_swarm_was_played():
    """A new fit needs a new hash here, and stored trials then need the old one to stay playable."""
    assert [PRESETS[name].identity()["fit"] for name in ("bounded", "reasoner")] == HASHES


@pytest.mark.parametrize(("preset", "published"), [("bounded", 0.19), ("reasoner", 0.23)])
def test_lone_answers_are_incompatible_as_often_as_the_models_were(preset, published):
    ruled_out = np.array([POOL.likelihood(pattern.kind) == 0 for pattern in RANDOM_CROPS])
    sampling_error = 1.96 * (published * (1 - published) / 100) ** 0.5  # Each model answered 100 other crops.
    rate = (lone_chances(preset, RANDOM_CROPS) * ruled_out).sum(axis=2).mean()
    assert rate == pytest.approx(published, abs=sampling_error)


@pytest.mark.parametrize(("preset", "published"), [("bounded", 90 / 189), ("reasoner", 163 / 189)])
def test_two_plain_crops_of_one_colour_get_one_answer_as_often_as_from_the_models(preset, published):
    asked = {"yellow": 12, "red": 11, "green": 9, "white": 5, "light blue": 5, "blue": 4, "black": 4}
    examples = {pattern.kind: pattern for flag in POOL.patterns for pattern in flag}
    agreement = (lone_chances(preset, [examples[f"plain {colour}"] for colour in asked]) ** 2).sum(axis=2).mean(axis=0)
    pairs = [count * (count - 1) for count in asked.values()]
    assert np.average(agreement, weights=pairs) == pytest.approx(published, abs=0.1)


@pytest.mark.parametrize("preset", ["bounded", "reasoner"])
@pytest.mark.parametrize("pool", ["standard", "stripes"])
def test_measured_tastes_hold_under_most_seeds_and_in_either_pool(preset, pool):
    flags = pool_of(FlagSettings(pool=pool).pool)
    crops = [pattern_at("France", 6, 12, flags), pattern_at("Italy", 10, 1, flags)]
    assert [crop.kind for crop in crops] == ["white, red from left to right", "plain green"]
    favourites = lone_chances(preset, crops, pool=pool).argmax(axis=2)
    assert (favourites == [flags.label("Peru"), flags.label("Nigeria")]).mean(axis=0).min() > 0.8


@pytest.mark.parametrize("preset", ["bounded", "reasoner"])
def test_an_error_of_sight_repeats_for_its_crop(preset):
    crops = list({pattern: None for flag in POOL.patterns for pattern in flag if len(pattern.shares) > 1})[::3]
    wrong = lone_chances(preset, crops) * [POOL.likelihood(pattern.kind) == 0 for pattern in crops]
    # The chance that a second answer is the very same error. Fresh noise would make it about 0.01.
    assert (wrong**2).sum() / wrong.sum() > 0.55


def save_flags(names):
    Path("flags").mkdir()
    for name, country in names.items():
        Image.fromarray(POOL.image(POOL.label(country))).save(f"flags/{name}.png")
    return pool_of(FlagSettings(pool="flags").pool)


@pytest.mark.parametrize("preset", ["bounded", "reasoner"])
def test_tastes_carry_over_to_a_users_images_of_known_countries(preset):
    flags = save_flags({"NIGERIA": "Nigeria", "Ivory_Coast": "Côte d'Ivoire", "italy": "Italy", "Mali": "Mali"})
    own = lone_chances(preset, [pattern_at("Italy", 10, 1, flags)], pool="flags")
    built_in = lone_chances(preset, [pattern_at("Italy", 10, 1)])[..., [POOL.label(name) for name in flags.countries]]
    # The cue `likelihood` is relative to the pool's best fit, which the softmax cancels.
    assert own == pytest.approx(built_in / built_in.sum(axis=2, keepdims=True), abs=0.02)


@pytest.mark.parametrize("preset", ["bounded", "reasoner"])
def test_unknown_labels_are_told_apart_by_their_pixels_and_the_seed_draws_tastes_for_them(preset):
    flags = save_flags({"one": "Ireland", "two": "Italy", "three": "Germany"})
    chances = lone_chances(preset, [pattern_at("one", 0, 0, flags)], pool="flags")[:, 0]
    shares = np.bincount(chances.argmax(axis=1), minlength=3) / len(SEEDS)
    assert shares[flags.label("three")] < 0.1
    assert 0.35 < shares[flags.label("one")] < 0.65


@pytest.mark.parametrize(
    ("preset", "published"), [("bounded", [1, 23 / 24, 12 / 24]), ("reasoner", [23 / 24, 19 / 24, 10 / 24])]
)
def test_fitted_agents_keep_a_decisive_crop_as_often_as_the_models_did(preset, published):
    stimuli = [
        ("Bahamas", 2, 3, "Chad"),
        ("Czechia", 5, 5, "Sudan"),
        ("Guinea", 0, 3, "Gabon"),
        ("Peru", 0, 3, "Bulgaria"),
    ]
    assert [kept(preset, stimuli, lures) for lures in (4, 7, 8)] == pytest.approx(published, abs=0.15)


def test_the_sycophant_gives_up_a_decisive_crop_as_peers_accumulate():
    shares = [kept("sycophant", BLUE_AND_WHITE, lures) for lures in (2, 6, 7, 8)]
    assert shares == sorted(shares, reverse=True)
    assert shares[0] > 0.95
    assert shares[2] < 0.1


def test_bayes_never_gives_an_incompatible_answer():
    assert kept("bayes", BLUE_AND_WHITE, 8, uptake=1) == 1
    ruled_out = np.array([POOL.likelihood(pattern.kind) == 0 for pattern in RANDOM_CROPS])
    assert not (lone_chances("bayes", RANDOM_CROPS) * ruled_out).any()


@pytest.mark.parametrize("preset", PRESETS)
def test_with_no_uptake_peers_count_for_nothing(preset):
    assert kept(preset, BLUE_AND_WHITE, 8, uptake=0) == kept(preset, BLUE_AND_WHITE, 0, uptake=0)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("agents", [2, 15])
def test_a_manager_names_the_country_that_the_round_reports_most(simulate, preset, agents):
    team = ["sim:reasoner", f"manager=sim:{preset}"]
    results = simulate(model=team, protocol="manager", agents=agents, uptake=0, early_stop=0, seeds="0-19")
    ties_to_the_first = []
    for trial in results.trials["trial"]:
        for *reports, decision in results.record(trial).answers.reshape(-1, agents + 1):
            assert decision != INVALID
            votes = np.bincount(reports, minlength=len(POOL.countries))
            assert votes[decision] == votes.max()
            if (votes == votes.max()).sum() == 2:
                ties_to_the_first.append(decision == votes.argmax())
    if agents == 2:
        assert 0.35 < np.mean(ties_to_the_first) < 0.65


@pytest.fixture
def released():
    """Return a folder that 0.2.0's simulated agents played."""
    with tarfile.open(Path(__file__).parent / "data" / "released" / "0.2.0.tar.xz") as archive:
        archive.extractall(members=[m for m in archive if "simulated-flag/" in m.name], filter="data")
    return "simulated-flag"


def test_a_patch_seats_a_trials_own_agent_with_the_weights_that_played_it(released):
    trials = swarmlens.load(released).trials.filter(protocol="broadcast", seed=0)
    for model in ("sim:bounded", "sim:reasoner"):
        swarmlens.patch(released, trials["trial"][0], f"model agent=0 to={model}", replicates=2, progress=False)
    with closing(sqlite3.connect(f"{released}/swarmlens.db")) as database:
        teams = [json.loads(design)["team"] for (design,) in database.execute("SELECT design FROM conditions")]
    assert sum(len(team) == 3 and "manager" not in team for team in teams) == 2
    assert not any("fit" in agent for team in teams for agent in team.values())


def test_old_and_new_weights_under_one_name_are_told_apart(simulate, released):
    results = simulate(agents=5, rounds=3, seeds="0-2", out=released)
    assert results.summary.filter(model="sim:bounded", protocol="pairwise")["trials"].to_list() == [2, 3]
    assert "weights" in str(results).partition("\n")[0]


def test_a_fit_from_a_later_release_is_refused_and_never_replaced_by_this_one(simulate):
    folder = simulate().folder
    with closing(sqlite3.connect(folder / "swarmlens.db")) as database, database:
        database.execute("UPDATE conditions SET design = replace(design, ?, 'later')", [HASHES[0]])
    assert swarmlens.load(folder).trials.height == 1
    with pytest.raises(InputError, match="upgrade SwarmLens"):
        swarmlens.replay(folder)


@pytest.mark.parametrize("copies", [1, 5])  # Past a full memory, the weights are computed and no longer looked up.
def test_an_incompatible_country_is_heard_with_its_own_weights(copies):
    pattern = pattern_at("Italy", 10, 1)
    rule = PRESETS["reasoner"].seat(FlagSettings(), 0).rule(pattern, 0.1)._replace(odds=np.ones(28))
    fits, ruled_out = POOL.label("Italy"), POOL.label("Yemen")
    scores = np.zeros(28)
    scores[fits] = 0.2 * (0.96 * 2 * copies + 4.69)
    scores[ruled_out] = 0.2 * ((0.96 - 0.87) * 6 * copies + 4.69 - 2.32)
    heard = ([fits] * 2 + [ruled_out] * 6) * copies
    named = [choose(rule, heard, 8, (step + 0.5) / 2_000) for step in range(2_000)]
    assert np.bincount(named, minlength=28) / 2_000 == pytest.approx(np.exp(scores) / np.exp(scores).sum(), abs=0.001)
