"""The naming game, on simulated agents and on the stand-in model."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit
from standin import fields_of, number_of, text_of

import swarmlens
from swarmlens import InputError
from swarmlens.core.group import Group
from swarmlens.core.questions import Place
from swarmlens.core.results.samples import Sample
from swarmlens.games.naming.game import GAME
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings


def listed(body):
    return re.search(r"labels are: (.*)\.", text_of(body))[1].split(", ")


def heard(body):
    found = re.search(r"oldest first: (.*)\.", text_of(body))
    return found[1].split(", ") if found else []


def by_request(body):
    labels = listed(body)
    return json.dumps({name: labels[(number_of(body) >> n) % len(labels)] for n, name in enumerate(fields_of(body))})


@pytest.mark.parametrize(
    "patch",
    [
        None,
        "commit agent=1 to=KEFO after=4; silence agent=2; memory agent=0 after=6 to=zibu+vuna; drop message=6",
        "model agent=3 to=sim:bayes",
    ],
)
def test_both_engines_give_the_same_records(simulate, patch):
    study = {"agents": 5, "rounds": 8, "memory": 3, "labels": 4, "bandwidth": [1, 3], "early_stop": 2, "patch": patch}
    models = ["sim:bounded", "sim:reasoner"]
    compiled, live = (simulate("naming", engine=e, seeds="0-2", model=models, **study) for e in ("auto", "live"))
    for trial in compiled.trials["trial"]:
        assert compiled.record(trial).model_dump_json() == live.record(trial).model_dump_json()


def test_a_model_reads_its_last_messages_and_never_a_probe(ask, server):
    server.reply = by_request
    results = ask("naming", agents=3, rounds=6, memory=2, bandwidth=2, labels=5)
    record, shown = results.record("0"), swarmlens.show(results.folder, "0")
    memories, expected = [[], [], []], Counter()
    for kind, agent, to, said in re.findall(r"(probe|message), agent (\d)(?: to agent (\d))?: (\S+)", shown):
        assert len(said.split("/")) == (2 if to else 1)
        expected[kind, *memories[int(agent)][-2:]] += 1
        if to:
            memories[int(to)].append(said)
    kinds = {1: "probe", 2: "message"}
    assert Counter((kinds[len(fields_of(body))], *heard(body)) for body in server.requests) == expected
    assert expected.total() == len(record.answers) == 18 + 3 * 7
    assert {tuple(sorted(listed(body))) for body in server.requests} == {tuple(sorted(record.labels))}
    assert len({listed(body)[0] for body in server.requests}) == 5
    assert swarmlens.replay(results.folder) == 1


def test_an_unreadable_message_is_not_heard_and_an_unreadable_probe_agrees_with_nobody(ask, server):
    server.reply = lambda body: '{"label": "ZIBU", "label_1": "zibu", "label_2": "zibo"}'
    row = ask("naming", bandwidth=2).trials.row(0, named=True)
    assert not any(map(heard, server.requests))
    assert (row["winner"], row["invalid_rate"]) == ("zibu", 8 / 20)
    server.reply = lambda body: '{"label": "zibo"}'
    row = ask("naming", rounds=1).trials.row(0, named=True)
    assert (row["winner"], row["agreement"], row["pair_agreement"], row["consensus"]) == (None, 0, 0, 0)


def test_measures():
    # 19 of 20 is U = 0.905, and 18 of 20 is 0.82.
    polls = [[0] * 10 + [1] * 10, [1] * 19 + [0], [1] * 18 + [0] * 2, [1] * 19 + [-1]]
    record = NamingRecord(labels=("x", "y"), answers=np.reshape(polls, (-1, 1)), beliefs=polls, rounds=range(4))
    assert GAME.measure(NamingSettings(agents=20, rounds=3), record) == {
        "winner": "y",
        "initial_agreement": 0.5,
        "agreement": 0.9025,
        "initial_pair_agreement": 9 / 19,
        "pair_agreement": 0.9,
        "consensus": 1,
        "rounds_to_consensus": 1,
        "rounds_to_consensus_min": 1,
        "rounds_to_settle": 3,
        "top_share": 0.95,
        "rounds_played": 3,
        "invalid_rate": 1 / 80,
        "initial_invalid_rate": 0,
        "final_invalid_rate": 1 / 20,
    }


@pytest.mark.parametrize("patch", ["replace message=9 to=kefo/vuna", "model agent=2 to=openai:another"])
def test_a_patch_pays_only_for_its_cone(ask, server, patch):
    server.reply = by_request
    study = {"agents": 6, "rounds": 3, "bandwidth": 2, "out": "study"}
    ask("naming", **study)
    before = len(server.requests)
    results = ask("naming", patch=patch, **study)
    plain, patched = (results.record(trial) for trial in results.trials.sort("patch")["trial"])
    settings = NamingSettings(agents=6, rounds=3, bandwidth=2)
    cone = GAME.cone(settings, Group(0, 0, {}), NamingSettings(patch=patch).edits)
    assert 0 < len(server.requests) - before <= cone.nodes.sum() < before
    assert (plain.answers == patched.answers)[~cone.nodes].all()
    assert Place(0, "probe", 0) not in cone


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"agents": 1}, "agents cannot be"), ({"labels": 21}, "labels"), ({"patch": "commit agent=0 to=doxi"}, "label")],
)
def test_bad_settings_are_named(simulate, settings, message):
    with pytest.raises(InputError, match=message):
        simulate("naming", **settings)


def test_alpha_is_fitted_in_the_laws_units(simulate):
    results = simulate("naming", seeds="0-7", agents=[4, 8], bandwidth=[1, 2], rounds=12, early_stop=2, probe_every=5)
    curves = results.table("trajectory")
    assert results.trials["rounds_played"].min() < 12
    assert curves.group_by("condition").last()["round"].to_list() == [12] * 4
    start = curves.filter(round=0)["pair_agreement"].mean()
    times = (curves["round"] / curves["agents"] / curves["bandwidth"]).to_numpy()
    (expected,), _ = curve_fit(lambda t, a: 1 - (1 - start) * np.exp(-(a**2) * t), times, curves["pair_agreement"])
    for row in results.table("alpha").iter_rows(named=True):
        assert row["pooled_alpha_low"] < row["pooled_alpha"] == pytest.approx(expected, rel=0.005)
        assert (row["start"], row["simulated"]) == (pytest.approx(start), True)
    assert {"law", "scaling", "time"} <= results.figures().keys()


def test_refusals_do_not_pass_for_slow_learning():
    def fitted(refusals):
        """Agents who repeat the last label that they heard."""
        rng, settings, records = np.random.default_rng(0), NamingSettings(agents=6, rounds=16), {}
        for seed in range(300):
            held, answers, polls = rng.integers(3, size=6), [], []
            for time in range(17):
                for speaker, gap, uniform in rng.random((6 * bool(time), 3)):
                    speaker, listener = int(6 * speaker), (int(6 * speaker) + 1 + int(5 * gap)) % 6
                    answers.append(-1 if uniform < refusals else held[speaker])
                    held[listener] = held[listener] if uniform < refusals else held[speaker]
                polls.append(np.where(rng.random(6) < refusals, -1, held))
                answers += list(polls[-1])
            answers = np.reshape(answers, (-1, 1))
            records[seed] = NamingRecord(labels=settings.words, answers=answers, beliefs=polls, rounds=range(17))
        (row,) = GAME.overviews["alpha"].rows([Sample(settings, {}, {}, records.items, {}, list, lambda: None)])
        return row["alpha"]

    # A pair of them comes to agree with chance 2 / (N (N - 1)) a step.
    assert [fitted(0), fitted(0.4)] == pytest.approx([(36 * -np.log(1 - 2 / 30)) ** 0.5] * 2, rel=0.06)


def test_a_model_that_always_refuses_has_no_alpha(ask, server):
    server.reply = lambda body: "No."
    results = ask("naming", agents=[2, 3], rounds=1, keep_going=True)
    assert results.table("alpha")["alpha"].to_list() == [None, None]
    assert "law" in results.figures()


def test_the_size_limits():
    assert NamingSettings(agents=2_000_000, rounds=12, bandwidth=3).most_questions() == 50_000_000
    for beyond in ({"rounds": 13}, {"rounds": 12, "bandwidth": 4}):
        with pytest.raises(InputError, match="the limit is"):
            NamingSettings(agents=2_000_000, **beyond)


def test_a_shared_taste_is_not_taken_for_learning(ask, server):
    server.reply = lambda body: '{"label": "kefo"}'
    results = ask("naming", agents=[2, 3], rounds=1)
    assert results.table("alpha")["alpha"].to_list() == [None, None]
    assert "law" in results.figures()


def test_agents_who_remember_nothing_learn_nothing(simulate):
    (row,) = simulate("naming", seeds="0-19", memory=0).table("alpha").iter_rows(named=True)
    assert row["alpha_low"] == 0 <= row["alpha"] < 0.2


def test_the_manual_names_every_setting_and_measure():
    page = (Path(__file__).parent.parent / "docs" / "naming-game.md").read_text(encoding="utf-8")
    page += (Path(__file__).parent.parent / "docs/defences.md").read_text(encoding="utf-8")
    assert [
        name for name in [*NamingSettings.model_fields, *(m.name for m in GAME.measures)] if f"`{name}`" not in page
    ] == []
