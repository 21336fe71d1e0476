"""Flags, crops and randomness."""

import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, kstest

import swarmlens
from swarmlens.core.settings import Source
from swarmlens.core.streams import Stream
from swarmlens.games.flag.pool import POSITIONS, pool_of

STRIPES, STANDARD = pool_of(Source("stripes")), pool_of(Source("standard"))
RED, WHITE, BLUE = [206, 17, 38], [255, 255, 255], [0, 85, 164]


def records(results):
    return [results.record(trial) for trial in results.trials["trial"]]


def test_the_stripes_pool_has_the_published_numbers_of_crops_and_kinds():
    crops = [STRIPES.crop(country, at) for country in range(24) for at in range(POSITIONS)]
    assert (len(STRIPES.countries), len(STANDARD.countries), POSITIONS) == (24, 28, 247)
    assert len({crop.picture.hash for crop in crops}) == 156
    assert len({crop.kind for crop in crops}) == 40
    assert {crop.picture.pixels.shape for crop in crops} == {(100, 150, 3)}


def test_stripes_and_triangles_lie_where_they_should():
    netherlands = STANDARD.image(STANDARD.countries.index("Netherlands"))
    assert netherlands.shape == (400, 600, 3)
    assert netherlands[[132, 133, 265, 266], 0].tolist() == [RED, WHITE, WHITE, BLUE]
    czech = STANDARD.image(STANDARD.countries.index("Czech Republic"))
    assert czech[[199, 199, 200, 2, 2], [297, 301, 301, 0, 10]].tolist() == [BLUE, WHITE, RED, BLUE, WHITE]


def test_a_country_is_compatible_when_its_flag_has_a_crop_of_that_kind():
    def compatible(kind):
        return {STRIPES.countries[c] for c in np.flatnonzero(STRIPES.likelihood(kind))}

    assert compatible("blue, white from left to right") == {"France"}
    assert compatible("white, red from left to right") == {"France", "Italy", "Peru"}
    red = dict(zip(STRIPES.countries, STRIPES.likelihood("plain red"), strict=True))
    assert red["Peru"] == 2 * red["France"] == 2 * 3 * 13 / 247


def test_streams_are_frozen():
    stream = Stream(7, "schedule")
    assert [stream.uniform(0), stream.uniform(10**12), Stream(7, "schedule", draw=1).uniform(0)] == [
        0.32389742069621974,
        0.2750766459913071,
        0.4757194282174597,
    ]
    assert stream.permutation(6).tolist() == [0, 1, 4, 2, 3, 5]


@given(st.integers(0, 10**15), st.lists(st.integers(0, 2**62), min_size=1, max_size=5))
def test_a_number_is_the_same_alone_and_in_an_array(seed, positions):
    stream = Stream(seed, "any")
    assert stream.uniforms(np.array(positions)).tolist() == [stream.uniform(at) for at in positions]


def test_streams_are_uniform_along_positions_and_across_seeds():
    assert kstest(Stream(0, "a").uniforms(np.arange(50_000) << 24), "uniform").pvalue > 0.001
    assert kstest(Stream(0, "a").normals(np.arange(50_000)), "norm").pvalue > 0.001
    assert chisquare(np.bincount([Stream(seed, "a").integer(24, 0) for seed in range(5_000)])).pvalue > 0.001


def test_a_smaller_swarm_has_the_country_and_the_first_crops_of_a_larger_one(simulate):
    small, full, crowded = records(simulate(agents=[4, 247, 300], rounds=1, seeds="5"))
    assert small.truth == full.truth == crowded.truth
    assert small.positions.tolist() == full.positions[:4].tolist()
    assert full.positions.tolist() == crowded.positions[:247].tolist()
    assert sorted(full.positions) == list(range(247))


def test_a_seed_plays_the_same_alone_in_a_crowd_and_under_any_hash_seed(cli):
    def seventh(hash_seed, *options):
        arguments = [
            "run",
            "flag",
            "--set",
            "graph=small_world",
            "--set",
            "b_agents=3",
            "--out",
            hash_seed,
            "--no-report",
        ]
        cli(*arguments, *options, env={**os.environ, "PYTHONHASHSEED": hash_seed})
        return cli("show", hash_seed, "--trial", "7").stdout

    assert seventh("1", "--seeds", "7") == seventh("2", "--seeds", "0-49", "--engine", "live", "--concurrency", "50")


def test_extra_draws_in_one_arm_change_nothing_else(simulate):
    def messages(**settings):
        results = simulate(seeds="3", early_stop=0, **settings)
        lines = swarmlens.show(results.folder, "3").splitlines()
        return [line.split(" ", 1)[1].split(" [")[0] for line in lines if ", message," in line]

    control = messages()
    assert len(control) == 80
    assert messages(probe_every=1, shuffle=True) == control
    assert messages(rounds=20)[:80] == control


def test_a_draw_gives_fresh_answers_in_the_same_world(simulate):
    first, second = records(simulate(draw=[0, 1], model="sim:reasoner", early_stop=0))
    assert (first.truth, first.positions.tolist()) == (second.truth, second.positions.tolist())
    assert first.answers.tolist() != second.answers.tolist()


def test_the_seed_assigns_seats_and_more_seats_keep_the_earlier_ones(simulate):
    seats = [set(record.b_seats) for record in records(simulate(b_agents=[3, 5], seeds="0-4", rounds=1))]
    assert all(len(few) == 3 and few < many for few, many in zip(seats[:5], seats[5:], strict=True))
    assert len({frozenset(chosen) for chosen in seats[:5]}) > 1


@pytest.mark.parametrize("spelling", ["Côte d'Ivoire", "cote d\N{RIGHT SINGLE QUOTATION MARK}ivoire", "IVORY  COAST"])
def test_a_fixed_country_is_the_truth_however_it_is_spelled(simulate, spelling):
    rows = json.loads(simulate(country=spelling, seeds="0-2").text("trials", "json"))
    assert {(row["country"], row["truth"]) for row in rows} == {("Côte d'Ivoire", "Côte d'Ivoire")}
