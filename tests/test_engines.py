"""Both engines against a plain loop, and against each other."""

import asyncio
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import plain_loop
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import chisquare
from standin import follower, number_of, text_of

import swarmlens
from swarmlens.circuits import protocols
from swarmlens.circuits.choice import Rule
from swarmlens.circuits.compiled import choose
from swarmlens.circuits.live import run_live

PROTOCOLS = ["pairwise", "broadcast", "manager"]


@settings(max_examples=300)
@given(
    protocol=st.sampled_from(PROTOCOLS),
    agents=st.integers(2, 6),
    rounds=st.integers(1, 9),
    memory=st.integers(0, 4),
    window=st.integers(0, 4),
    probe_every=st.none() | st.integers(1, 12),
    seed=st.integers(0, 10**6),
    dissent=st.sampled_from([0, 0.03, 0.15, 0.6]),
)
def test_the_live_engine_asks_exactly_what_a_plain_loop_asks(
    protocol, agents, rounds, memory, window, probe_every, seed, dissent
):
    def model(asked, *question):
        assert question[:3] not in asked
        asked[question[:3]] = question[3:]
        chance = random.Random(f"{seed}{question}")
        label = chance.choice([None, 1]) if chance.random() < dissent else 0
        return None if label is None else (label, question[:3])

    speakers, listeners = protocols.contacts(seed, agents, agents * rounds, None)
    expected, actual, said = {}, {}, {}
    contacts = list(zip(speakers.tolist(), listeners.tolist(), strict=True))
    plain_loop.play(protocol, agents, rounds, memory, window, lambda *q: model(expected, *q), contacts, probe_every)

    if protocol == "pairwise":
        circuit = protocols.pairwise(agents, speakers, listeners, memory, probe_every or agents)
    else:
        circuit = getattr(protocols, protocol)(agents, rounds, memory)
    delays = random.Random(seed)

    async def ask(node):
        agent, kind, step = circuit.place(node)
        read = [[said[n] for n in nodes if said[n]] for nodes in (circuit.remembered(node), circuit.reported(node))]
        message = model(actual, kind, agent, step, *read)
        for _ in range(delays.choice([0, 1, 2, 20])):
            await asyncio.sleep(0)
        said[node] = message
        return message[:1] if message else ()

    answers = asyncio.run(run_live(circuit, window, ask))
    assert actual == expected
    assert [circuit.place(node) for node in range(len(answers))] == [(a, kind, step) for kind, a, step in expected]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_game_over_http_equals_a_plain_loop_and_wastes_no_call(ask, server, protocol):
    server.reply, server.latency = follower, lambda body: number_of(body) % 7 / 1000
    results = ask(protocol=protocol, agents=5, rounds=30, memory=3, early_stop=3, bandwidth=3, seeds="2")
    row, record = results.trials.row(0, named=True), results.record("2")
    speakers, listeners = protocols.contacts(2, 5, 150, None)
    prompts = swarmlens.show(results.folder, "2", prompts=True).split("\n#")[1:]
    nodes = iter(range(len(record.answers)))

    def next_answer(kind, agent, step, memory, reports):
        node = next(nodes)
        assert prompts[node].startswith(f"{node} step {step}, {kind}, ")
        shown = re.findall(r'^- (.+): "(.+)"$', prompts[node], re.MULTILINE)
        assert shown == memory + reports
        return record.countries[record.answers[node]], record.notes.get(node)

    plain_loop.play(protocol, 5, 30, 3, 3, next_answer, list(zip(speakers, listeners, strict=True)))
    assert next(nodes, None) is None
    assert len(server.requests) == row["calls"] == len(record.answers)
    assert row["rounds_played"] < 30


def test_a_large_game_is_at_least_25_times_shallower_than_its_messages():
    """Counts waves of at most 256 calls of equal latency. benchmarks/ times the same over HTTP."""
    circuit = protocols.pairwise(128, *protocols.contacts(0, 128, 1280, None), 8, 128)
    queue = []

    async def ask(node):
        queue.append(asyncio.Event())
        await queue[-1].wait()
        return [node % 3]

    async def count_waves():
        game, waves = asyncio.create_task(run_live(circuit, 5, ask)), -1
        while not game.done():
            for call in queue[:256]:
                call.set()
            del queue[:256]
            waves += 1
            for _ in range(5):
                await asyncio.sleep(0)
        return waves

    assert 10 < asyncio.run(count_waves()) <= 1280 / 25


@pytest.mark.parametrize(
    "study",
    [
        {"protocol": PROTOCOLS, "b_agents": [0, 3], "bandwidth": [1, 3]},
        {"protocol": PROTOCOLS, "uptake": [0, 0.3, 1], "memory": [0, 2], "early_stop": 2, "shuffle": True},
        {"graph": ["ring", "lattice", "small_world", "scale_free", "star"], "probe_every": 5, "bandwidth": 2},
        {"model": ["sim:bayes", "sim:sycophant", "sim:reasoner"], "protocol": PROTOCOLS, "pool": "stripes"},
    ],
)
def test_the_live_and_compiled_engines_give_the_same_records(simulate, study):
    compiled, live = (simulate(engine=engine, seeds="0-3", agents=7, **study) for engine in ("auto", "live"))
    assert compiled.trials.equals(live.trials)
    for trial in compiled.trials["trial"]:
        assert compiled.record(trial).model_dump_json() == live.record(trial).model_dump_json()


def test_the_compiled_engine_is_the_default_for_simulated_agents(simulate, monkeypatch):
    monkeypatch.setattr("swarmlens.circuits.evaluate.run_live", None)
    assert simulate().trials["status"].to_list() == ["complete"]
    with pytest.raises(TypeError):
        simulate(engine="live")


def test_results_do_not_depend_on_concurrency(ask, server):
    server.reply, server.latency = follower, lambda body: number_of(body) % 5 / 1000
    one, many = (ask(concurrency=k, seeds="0-2", rounds=6, bandwidth=3) for k in (1, 64))
    assert one.trials.equals(many.trials)
    assert swarmlens.show(one.folder, "1", prompts=True) == swarmlens.show(many.folder, "1", prompts=True)


def test_an_invalid_message_keeps_its_slot_and_shows_nothing(ask, server):
    server.reply = lambda body: "no idea" if "Tell another player" in text_of(body) else follower(body)
    results = ask(rounds=3)
    assert not any("\n- " in text_of(body) for body in server.requests)
    transcript = swarmlens.show(results.folder, "0")
    assert "[reads #" not in transcript
    assert "leaves the memory" in swarmlens.show(ask(rounds=3, memory=1).folder, "0")
    assert results.trials["invalid_rate"][0] == 12 / 28


@given(
    heard=st.lists(st.integers(0, 8), min_size=3, max_size=3),
    private=st.lists(st.floats(-30, 0), min_size=3, max_size=3),
    social=st.lists(st.floats(-5, 20), min_size=3, max_size=3),
    full=st.integers(1, 8),
)
def test_the_choice_model_is_the_softmax_of_its_scores(heard, private, social, full):
    heard = np.array(heard)
    unanimous = (heard == heard.sum()) & (heard >= full)
    expected = softmax(private + social[0] * heard + social[1] * (heard > 0) + social[2] * unanimous)
    rule, labels = Rule(np.exp(private), np.array(social)), np.repeat([2, 0, 1], heard[[2, 0, 1]])
    for label in np.flatnonzero(expected > 1e-6):
        for inside in (0.01, 0.99):
            assert choose(rule, labels, full, expected[:label].sum() + inside * expected[label]) == label


def test_choices_follow_the_weights_even_when_thousands_name_an_impossible_label():
    rule = Rule(np.array([0.0, 1, 3, 0]), np.array([2.0, 0, 0]))
    assert {choose(rule, [1] * 9_000 + [2] * 8_000, 8, uniform) for uniform in (0, 0.5, 1 - 2**-53)} == {1}
    labels = [choose(rule, [0] * 9_000, 8, uniform) for uniform in [0, *np.arange(0.5, 398) / 398, 1 - 2**-53]]
    assert np.bincount(labels, minlength=4)[[0, 3]].tolist() == [0, 0]
    assert labels.count(2) == pytest.approx(300, abs=1)


@pytest.mark.parametrize("game", ["flag", "naming"])
def test_the_memo_of_likely_draws_changes_no_answer(simulate, monkeypatch, game):
    models = ["sim:bounded", "sim:reasoner", "sim:bayes", "sim:sycophant"]
    study = {"model": models, "agents": [9, 700], "memory": [0, 3, 9], "seeds": "0-1", "workers": 1}
    quick = simulate(game, **study)
    monkeypatch.setattr("swarmlens.circuits.memo._MOST_SLOTS", 0)
    plain = simulate(game, **study)
    for trial in quick.trials["trial"]:
        assert np.array_equal(quick.record(trial).answers, plain.record(trial).answers)


@pytest.mark.parametrize("edges", [None, np.array([[0, 1], [1, 4], [2, 3]])])
def test_a_circuit_is_the_same_whether_or_not_numba_builds_it(monkeypatch, edges):
    def built(compiled):
        for module in ("circuits.protocols", "core.streams"):
            monkeypatch.setattr(f"swarmlens.{module}.pays", lambda _: compiled)
        circuit = protocols.pairwise(5, *protocols.contacts(3, 5, 83, edges), 3, 7)
        return [getattr(circuit, name).tolist() for name in ("agent", "kind", "step", "listener", "tape", "memory")]

    assert built(compiled=True) == built(compiled=False)


def test_every_ordered_pair_is_equally_likely():
    speakers, listeners = protocols.contacts(0, 4, 12_000, None)
    pairs = np.bincount(speakers * 4 + listeners, minlength=16).reshape(4, 4)
    assert not pairs.diagonal().any()
    assert chisquare(pairs[~np.eye(4, dtype=bool)]).pvalue > 0.001


def test_compiled_code_is_cached_even_where_the_package_cannot_be_written(tmp_path):
    package = shutil.copytree(
        Path(swarmlens.__file__).parent, "swarmlens", ignore=shutil.ignore_patterns("__pycache__")
    )
    Path(package, "circuits", "__pycache__").touch()  # Unlike a permission, this stops root too.
    code = (
        "from swarmlens.circuits.compiled import _agreed, native, np\n"
        "(loop := native(_agreed))(np.zeros((1, 1), np.int16), 0, 1)\n"
        "print(len(loop.stats.cache_hits))"
    )
    env = {**os.environ, "PYTHONPATH": ".", "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    env.pop("NUMBA_CACHE_DIR", None)
    assert [subprocess.check_output([sys.executable, "-c", code], env=env).strip() for _ in range(2)] == [b"0", b"1"]
