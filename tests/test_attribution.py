"""Closeness, the score, and the probes of one agent."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin import answer, completion, images_of, text_of

import swarmlens
from swarmlens import InputError, Unconfirmed
from swarmlens.analysis.attribution import leaders
from swarmlens.circuits import protocols
from swarmlens.circuits.closeness import closeness, contacts_of, earliest_paths


def first(results):
    return results.trials["trial"][0]


def arrivals(messages, source):
    """By trying every time-ordered path."""
    soonest = {}

    def walk(agent, after):
        for number, (speaker, listener) in enumerate(messages[after:], after + 1):
            if speaker == agent:
                soonest[listener] = min(soonest.get(listener, number), number)
                walk(listener, number)

    walk(source, 0)
    return {agent: number for agent, number in soonest.items() if agent != source}


@given(st.data(), st.integers(2, 6), st.sampled_from([0, 61]))
def test_closeness_equals_a_search_of_every_path(data, talkers, silent):
    pair = st.permutations(range(silent, silent + talkers)).map(lambda order: order[:2])
    messages, agents = data.draw(st.lists(pair, min_size=1, max_size=12)), silent + talkers
    contacts = contacts_of(protocols.pairwise(agents, *np.array(messages, np.int32).T.copy(), 8, agents), agents)
    found = closeness(contacts)
    for source in range(agents):
        times = list(arrivals(messages, source).values())
        assert found.closeness[source] == pytest.approx(sum(agents / time for time in times) / (agents - 1))
        mean = sum(times) / len(times) if len(times) == agents - 1 else math.nan
        assert found.mean_arrival[source] == pytest.approx(mean, nan_ok=True)
        assert contacts.times[earliest_paths(contacts, source)].tolist() == sorted(times)


@pytest.mark.parametrize(("protocol", "arrival"), [("broadcast", 5), ("manager", 6)])
def test_under_rounds_all_are_equally_close_unless_a_patch_says_otherwise(simulate, protocol, arrival):
    results = simulate(protocol=protocol, agents=5, patch="silence agent=4; drop message=3")
    found = swarmlens.attribute(results.folder, first(results), verify=True, replicates=2)
    assert found.frame["mean_arrival"].to_list() == [arrival, arrival, arrival, 2 * arrival, None]
    assert found.frame["closeness"].to_list() == pytest.approx([5 / arrival] * 3 + [2.5 / arrival, 0])
    assert found.plot(1).figure.axes


def test_the_only_bridge_between_two_groups_is_found_by_the_score_and_by_the_patch(simulate):
    bridge, agents = 6, 13
    edges = [(bridge, a) for a in range(agents) if a != bridge] + [(a, a + 1) for a in range(agents - 1)]
    Path("edges.csv").write_text("\n".join(f"{a},{b}" for a, b in edges))
    plain_red = "; ".join(f"crop agent={agent} to=114" for agent in range(agents))
    results = simulate(
        model="sim:bayes", agents=agents, graph="edges.csv", country="Germany", patch=plain_red, seeds="0-7"
    )
    found = [swarmlens.attribute(results.folder, t, verify=True, replicates=6).frame for t in results.trials["trial"]]
    assert [frame["effect"].arg_max() for frame in found] == [bridge] * 8
    # In any one schedule, whoever speaks to the bridge first can outscore it.
    assert np.mean([frame["score"] for frame in found], axis=0).argmax() == bridge


@pytest.mark.parametrize(
    "settings",
    [
        {"protocol": "manager"},
        {"protocol": "broadcast", "b_agents": 2, "draw": 3},
        {"early_stop": 2, "informed": 0.25, "patch": "commit agent=0 to=Peru after=9; model agent=1 to=sim:bayes"},
        {"adversaries": 1, "rounds": 3},
        {"defence": "quorum", "rounds": 2},
        {"patch": "drop agent=0 reader=1", "rounds": 2},
    ],
)
def test_a_verified_effect_is_that_of_the_same_patch(simulate, settings):
    results = simulate(agents=4, country="Germany", model="sim:sycophant", seeds="1", **settings)
    found = swarmlens.attribute(results.folder, "1", verify=True, replicates=12, workers=1 + ("draw" in settings))
    assert any(found.frame["effect"])
    assert "<table>" in found._repr_html_()
    for row in found.frame.iter_rows(named=True):
        patched = swarmlens.patch(results.folder, "1", f"crop agent={row['agent']} to=informative", replicates=12)
        assert row["effect"] == pytest.approx(patched.effects.filter(measure="accuracy")["effect"][0])


def sharp_eyed(body):
    """Knows Germany from black and red alone, and believes anyone who says so."""
    sure = re.search(r"shows: black \(\d+%\), red|- Germany", text_of(body))
    return answer(body, "Germany" if sure else "Belgium")


def test_scores_and_their_verification_with_a_model(ask, server):
    server.reply = sharp_eyed
    results = ask(country="Germany", crops="text", agents=6, rounds=1, price="1,1", yes=True)
    sent, options = len(server.requests), {"base_url": server.url, "progress": False}
    with pytest.raises(Unconfirmed):
        swarmlens.attribute(results.folder, first(results), verify=True, **options)
    estimate = swarmlens.estimate_attribution(results.folder, first(results), verify=True, replicates=2, **options)
    assert len(server.requests) == sent

    frame = swarmlens.attribute(results.folder, first(results), yes=True, **options).frame
    knows = frame["crop"].str.contains(r"^black.*red").to_numpy()
    assert 0 < knows.sum() < 6
    assert frame["delta_p"].to_list() == (1 - knows).tolist()
    assert frame["score"].to_list() == (frame["delta_p"] * frame["closeness"]).to_list()
    assert len(server.requests) - sent == 10 * len({*frame["crop"], "black (83%), red (17%) from top to bottom"})
    assert not any("- " in text_of(body) for body in server.requests[sent:])

    found = swarmlens.attribute(results.folder, first(results), verify=True, replicates=2, yes=True, **options)
    assert len(server.requests) - sent <= estimate.calls
    for row in found.frame.iter_rows(named=True):
        edit = f"crop agent={row['agent']} to=informative"
        alone = swarmlens.patch(results.folder, first(results), edit, replicates=0, yes=True, **options)
        accuracy = alone.effects.filter(measure="accuracy").row(0, named=True)
        assert row["effect"] == pytest.approx(accuracy["patched"] - accuracy["original"])
    assert found.regret == pytest.approx(found.frame["effect"].max() - found.frame["effect"][found.top])
    assert swarmlens.load(results.folder).summary.height == 1


def test_with_no_informative_crop_the_output_says_so(ask, server):
    server.reply = lambda body: completion("", "length") if "black" in text_of(body) else answer(body, "Chad")
    results = ask(country="Germany", crops="text", keep_going=True)
    found = swarmlens.attribute(results.folder, first(results), base_url=server.url, keep_going=True, progress=False)
    assert "No crop is informative" in found.text()
    assert set(found.frame["score"]) == {0}


def test_the_command(simulate, cli):
    results = simulate(graph="ring")
    arguments = ("attribute", results.folder, "--trial", first(results))
    rows = json.loads(cli(*arguments, "--verify", "--replicates", 2, "--from", 2, "--format", "json").stdout)
    assert [row["agent"] for row in rows] == list(range(8))
    assert {"delta_p", "mean_arrival", "closeness", "score", "effect", "rank_correlation"} <= rows[0].keys()
    assert (results.folder / "figures" / f"circuit-{first(results)}.png").stat().st_size
    other = simulate("naming")
    with pytest.raises(InputError, match="not naming"):
        swarmlens.attribute(other.folder, first(other))


@pytest.fixture
def probe(simulate, server):
    return lambda game, **options: simulate(game, model="openai:stand-in", base_url=server.url, **options)


def test_vision_classes_each_answer_and_lists_the_errors(probe, server):
    replies = iter(["Germany", "Estonia", "France", None])
    server.reply = lambda body: answer(body, said, "<b>$x$") if (said := next(replies)) else completion("", "length")
    results = probe("flag-vision", country="Germany", position=0, seeds="0-3", concurrency=1)
    assert results.trials["outcome"].to_list() == ["right", "compatible", "incompatible", "invalid"]
    assert results.table("errors").select("answer", "crop").rows() == [
        ("Estonia", "plain black"),
        ("France", "plain black"),
    ]
    assert all(len(images_of(body)) == 1 for body in server.requests)
    assert "errors-1" in results.figures()


def test_memory_poses_each_regime_as_defined(probe, server, simulate):
    def heard(body):
        return re.findall(r"^- ([^:\n]+)", text_of(body), re.MULTILINE)

    server.reply = lambda body: answer(body, max(heard(body), key=heard(body).count))
    results = probe("flag-memory", lures=[0, 3, 5, 8], seeds="0-2")
    assert results.trials.height == 2 * 3 * 4 * 3
    for row in results.trials.iter_rows(named=True):
        assert row["outcome"] == ("lure" if row["lures"] > 4 else "target")
        prompt = swarmlens.show(results.folder, row["trial"], call=0)
        named = re.findall(r"^- ([^:\n]+)(: \"My crop)?", prompt, re.MULTILINE)
        assert sorted(named) == sorted(
            (country, ': "My crop' * (row["bandwidth"] == 3))
            for country in [row["lure_country"]] * row["lures"] + [row["truth"]] * (8 - row["lures"])
        )
        if row["lures"] == 8:
            assert results.record(row["trial"]).compatible == (row["regime"] == "weak_compatible")
    # An exact reasoner cannot be moved off a decisive crop, and is by a compatible lure.
    exact = simulate("flag-memory", model="sim:bayes", lures=8, bandwidth=1, seeds="0-19").summary
    assert dict(exact.select("regime", "target").rows())["decisive"] == 1
    assert dict(exact.select("regime", "lure").rows())["weak_compatible"] > 0.9
    assert "responses" in results.figures()


def test_the_search_finds_the_crops_that_always_draw_the_truth(probe, server):
    server.reply = sharp_eyed
    results = probe("flag-crops", crops="text")
    crops = results.table("crops")
    assert len(server.requests) == 10 * crops.height
    assert crops["informative"].to_list() == crops["crop"].str.contains("^black.*red").to_list()
    assert results.trials.select("informative_position", "lone_accuracy").row(0) == (38, pytest.approx(4 / 13))
    assert "crops" in results.figures()


def test_a_twins_results_are_marked_as_a_twins(simulate):
    swarmlens.fit_twin(model="sim:bounded", calls=600, out="twin.json", progress=False)
    gain, crops = (
        simulate(study, model="twin:twin.json", **settings)
        for study, settings in (("flag-patching", {"agents": 4}), ("flag-crops", {}))
    )
    patched = swarmlens.patch(gain.folder, first(gain), "silence agent=0", replicates=2)
    for text in (gain.text(), crops.text(), patched.text(), patched.plot().figure.get_suptitle()):
        assert ("TWIN" in text, "SIMULATED" in text) == (True, False)


def test_flag_patching_pairs_each_size_with_the_same_game_unpatched(simulate):
    results = simulate("flag-patching", model="sim:bayes", agents=[4, 16], seeds="0-2")
    trials = results.trials
    for agents, patched in ((4, 1), (16, 2)):
        plain, informed = (trials.filter(agents=agents, informed=share) for share in (0, 0.125))
        dealt = {tuple(results.record(trial).positions) for trial in plain["trial"]}
        assert len(dealt) == 1
        (positions,) = dealt
        assert positions == (positions[:8] * 2)[:agents]
        assert all((results.record(trial).positions == 38).sum() == patched for trial in informed["trial"])
        gain = results.table("gain").filter(agents=agents)["gain"][0]
        assert gain == pytest.approx((informed["accuracy"] - plain["accuracy"]).mean())
    assert "gain" in results.figures()


def test_agents_are_not_ranked_on_a_tie_or_by_noise():
    def rows(*values):
        names = ("x", "x_low", "x_high")
        return [{"agent": agent, **dict(zip(names, value, strict=False))} for agent, value in enumerate(values)]

    assert leaders(rows([0.3], [0.1], [0.1 + 0.2]), "x") == [0, 2]
    assert leaders(rows([0, 0, 0], [0.2, 0.1, 0.3], [0.3, 0.2, 0.4], [0.1, 0.05, 0.15]), "x") == [1, 2]
    assert leaders(rows([0, 0, 0], [0.2, None, None]), "x") == [0, 1]
