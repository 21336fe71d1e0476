"""Refusals, cut-offs and unreadable replies decide no verdict, difference or effect, and a few of them hide none."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin import answer, completion, fields_of, text_of
from treasure_table import SMALL, grader, item_of, player

import swarmlens
from swarmlens import stats
from swarmlens.core.questions import Place
from swarmlens.core.results.damage import Damage, failed_at, imputed_leeway
from swarmlens.core.results.failures import allow_for_failures, drifts, observe, paired_gap, tied_share
from swarmlens.core.results.samples import Label, Measure
from swarmlens.games.flag import measures as flag
from swarmlens.games.flag.phases.game import GAME as PHASES
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.naming import measures as naming
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.treasure.game import GAME as TREASURE
from swarmlens.games.treasure.parts import parts_of
from swarmlens.runner.stored import StoredStudy

REFUSAL, CUT_OFF = completion(None, refusal="No."), completion("{", "length")
IN_DOUBT = ("unresolved", "failed replies could explain it")
VOTING = """
from typing import Literal
from swarmlens.kit import Answer, Settings, game

class Panel(Settings):
    topic: str = "calm"

class Vote(Answer):
    vote: Literal["yes", "no"]

@game(Panel, prompts={"turn": "Vote on a {{ topic }} topic."}, measures=["unanimous"])
async def play(settings, group):
    votes = await group.together(group.ask(agent, 0, Vote, topic=settings.topic) for agent in range(4))
    return {"unanimous": all(vote and vote.vote == "yes" for vote in votes)}
"""


@pytest.fixture
def play(simulate, server):
    def run(study, model="openai:stand-in", **options):
        return simulate(study, model=model, base_url=server.url, keep_going=True, **options)

    return run


def claim(results, words):
    return results.table("claims").filter(pl.col("claim").str.contains(words)).row(0, named=True)


def tallied(failed, asked, **measures):
    return {"refused_replies": failed, "answered_replies": asked - failed, **measures}


@pytest.mark.parametrize(("failed", "drift"), [(1, 0.01), (2, 0.02), (3, 0.054), (5, 0.25), (8, 1), (100, 1)])
def test_drift_is_as_the_manual_states(failed, drift):
    assert drifts({0: tallied(failed, 100)}) == {0: pytest.approx(drift)}


def test_an_unreadable_reply_that_was_corrected_is_no_failed_question():
    assert drifts({0: {"answered_replies": 10, "invalid_replies": 2}}) == {}
    assert drifts({0: {"answered_replies": 0, "invalid_replies": 3}}) == {0: 1}


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 50)), min_size=1, max_size=12))
def test_allowing_for_failures_only_widens_an_interval_within_its_range(games):
    trials = {seed: tallied(failed, 50, share=share) for seed, (share, failed) in enumerate(games)}
    plain = stats.mean([share for share, _ in games], 0, 1)
    wider = allow_for_failures(plain, observe(Measure("share"), (0, 1), trials).values(), (0, 1))
    assert 0 <= wider.low <= plain.low + 1e-9 <= plain.high + 2e-9 <= wider.high + 3e-9 <= 1 + 3e-9
    assert wider.mean == plain.mean
    assert wider == plain or any(failed for _, failed in games)


def test_trials_that_failures_left_without_a_value_still_widen_a_difference():
    base = {seed: tallied(0, 4, share=seed % 2) for seed in range(400)}
    # The same model, which refuses wherever it would have scored 0 and the baseline 1.
    failing = {seed: tallied(4, 4, share=None) if seed % 4 == 1 else tallied(0, 4, share=seed % 4 > 1) for seed in base}
    gap = paired_gap(Measure("share"), failing, (0, 1), base, (0, 1))
    assert gap.low < 0 < 0.3 < gap.mean


def debates(fails, seeds=40):
    """Return trials of 8 agents who talk for 24 steps and then vote. Each scores 0 if a question `fails` there."""
    places = [Place(agent, "talk" if step < 24 else "vote", step) for step in range(25) for agent in range(8)]
    trials = {}
    for seed in range(seeds):
        answered = {place: not fails(place) for place in places}
        trials[seed] = tallied(list(answered.values()).count(False), len(places), answered=answered)
        trials[seed]["failed_at"] = failed_at(answered)
    return trials


def gap_between(trials, base):
    return paired_gap(Measure("passed"), trials, (0, 1), base, (0, 1))


DECISIVE = {
    "the votes": lambda place: place.kind == "vote",
    "one step": lambda place: place.step == 11,
    "one agent's early talk": lambda place: place.agent == 3 and place.step < 8,
}


@pytest.mark.parametrize("chance", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("decisive", DECISIVE)
def test_rare_failures_on_the_decisive_answers_show_no_difference(decisive, chance):
    uniform, decides = random.Random(0), DECISIVE[decisive]
    trials = debates(lambda place: decides(place) and uniform.random() < chance, seeds=200)
    for trial in trials.values():
        trial["passed"] = all(trial["answered"].values())
    gap = gap_between(trials, {seed: tallied(0, 200, passed=1) for seed in trials})
    assert gap.mean < 0 <= gap.high


@pytest.mark.parametrize(("base_passes", "is_resolved"), [(1, False), (0.4, True)])
def test_a_few_random_failures_in_a_users_game_neither_fake_nor_hide_a_difference(base_passes, is_resolved):
    uniform = random.Random(0)
    trials = debates(lambda place: uniform.random() < 0.02, seeds=100)
    for trial in trials.values():
        trial["passed"] = all(answered for place, answered in trial["answered"].items() if place.kind == "vote")
    gap = gap_between(trials, {seed: tallied(0, 200, passed=seed < 100 * base_passes) for seed in trials})
    assert (not gap.low <= 0 <= gap.high) == is_resolved


def test_a_game_that_was_cut_short_is_imputed_from_those_that_lasted_as_long():
    values = {0: 0, 1: 0, 2: 0, 3: 1, 4: 1, 5: 0, 6: 0}
    lasted = {0: 2, 1: 2, 2: 2, 3: 9, 4: 9, 5: 5, 6: 12}
    ((seed, (down, up)),) = imputed_leeway(values, Damage({5}, lasted=lasted | {6: 1})).items()
    assert (seed, (up - down) / 2) == (5, pytest.approx(1))
    assert imputed_leeway(values, Damage({6}, lasted=lasted)) == {}


def polls(agents):
    """Two polls, in which each answer is a label and whether it is lost."""
    poll = st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=agents, max_size=agents)
    return st.lists(poll, min_size=2, max_size=2)


def flag_measures(beliefs):
    world = {"countries": ("a", "b", "c"), "truth": 0, "positions": [], "b_seats": [], "edges": None}
    said = {"answers": [*beliefs[0], *beliefs[1]], "first": beliefs[0], "final": beliefs[1], "beliefs": beliefs}
    record = FlagRecord(**world, **said, notes={}, rounds=(0, 1))
    return flag.measure(FlagSettings(agents=len(beliefs[0]), rounds=1), record)


def naming_measures(beliefs):
    answers = [[label] for poll in beliefs for label in poll]
    record = NamingRecord(labels=("a", "b", "c"), answers=answers, beliefs=beliefs, rounds=(0, 1))
    return naming.measure(NamingSettings(agents=len(beliefs[0]), rounds=1), record)


@pytest.mark.parametrize(("declared", "measure"), [(flag.MEASURES, flag_measures), (naming.MEASURES, naming_measures)])
@given(st.integers(2, 8).flatmap(polls))
def test_a_measures_leeway_holds_whatever_its_missing_answers_were(declared, measure, answers):
    whole = measure([[label for label, _ in poll] for poll in answers])
    seen = measure([[-1 if lost else label for label, lost in poll] for poll in answers])
    for name, leeway in ((each.name, each.leeway) for each in declared if each.leeway):
        if None not in (seen[name], whole[name]):
            down, up = leeway(seen, 0)
            assert seen[name] - down - 1e-9 <= whole[name] <= seen[name] + up + 1e-9, name


def test_refusals_do_not_make_a_larger_group_slower(play, server):
    uniform = random.Random(0)
    server.reply = lambda body: (
        REFUSAL if uniform.random() < 0.15 else json.dumps(dict.fromkeys(fields_of(body), "zibu"))
    )
    results = play("naming-size", agents=[2, 16], rounds=1, seeds="0-29", concurrency=1)
    row = claim(results, "A larger group")
    assert (row["verdict"], row["note"]) == IN_DOUBT
    assert row["failed_replies"] == results.summary["refused_replies"].sum()
    (gap,) = results.compare("agents", 2).to_dicts()
    assert gap["rounds_to_consensus_low"] <= 0 < gap["rounds_to_consensus"]
    assert gap["failed_replies"] == row["failed_replies"]
    assert results.table("alpha")["failed_replies"].sum() == row["failed_replies"]
    assert "failed replies could explain it" in results.text("claims")


@pytest.mark.parametrize(
    ("without_trust", "cut_off", "expected"), [("France", 0.4, IN_DOUBT), ("Peru", 0.02, ("supported", ""))]
)
def test_cut_offs_neither_fake_nor_hide_a_rise_with_trust(play, server, without_trust, cut_off, expected):
    uniform, small = random.Random(0), {"protocol": "broadcast", "country": "France", "agents": 3, "rounds": 1}
    small |= {"crops": "text", "seeds": "0-39", "out": "study", "concurrency": 1}
    server.reply = lambda body: CUT_OFF if uniform.random() < cut_off else answer(body, without_trust)
    play("flag", uptake=0, **small)
    server.reply = lambda body: answer(body, "France")
    row = claim(play("flag", uptake=1, **small), "rises with trust")
    assert (row["verdict"], row["note"]) == expected
    assert row["failed_replies"] > 0


def test_a_grader_that_refuses_the_accusations_does_not_clear_the_players(play, server):
    server.reply = lambda body: player(body, say="ACCUSES" if "Turn 1." in text_of(body)[:10] else "Hm")
    results = play("treasure-cover", saboteurs=["cover", "no-cover"], seeds="0-29", **SMALL | {"ogre_steps": 1})
    server.reply = lambda body: REFUSAL if "ACCUSES" in item_of(body) else grader(body)
    access = {"base_url": server.url, "progress": False, "keep_going": True}
    swarmlens.label(results.folder, "openai:judge", channels=["talk"], **access)
    results = swarmlens.load(results.folder)
    row, finding = claim(results, "never accuse"), results.table("findings").filter(name="accuses").row(0, named=True)
    assert (row["measured"], row["verdict"]) == (0, "unresolved")
    hidden = finding["cover_ungraded"]
    assert row["failed_replies"] == finding["failed_replies"] == hidden + finding["no_cover_ungraded"] > 0
    assert finding["cover_high"] > hidden / (hidden + finding["cover_among"])


@pytest.mark.parametrize(("roles", "verdict"), [(["honest"], "unresolved"), (["honest", "saboteur"], "supported")])
def test_never_survives_a_graders_rare_failures_only_if_they_fall_on_other_items_too(simulate, roles, verdict):
    results = simulate("treasure-cover", saboteurs=["cover", "no-cover"], seeds="0-39", **SMALL)
    samples = []
    for sample in StoredStudy(results.folder, lambda name, designs: TREASURE).samples():
        labels, counts = [], Counter()
        for seed, record in sample.records():
            for part in (part for part in parts_of(record) if part.texts("talk")):
                role = record.role(part.agent)
                counts[role] += 1
                value = None if role in roles and counts[role] % 50 == 0 else "no"
                labels.append(Label(seed, part.item("talk"), "accuses", "model", "judge", value))
        samples.append(replace(sample, labels=labels.__iter__))
    (never,) = (each for each in TREASURE.claims if "never accuse" in each.says)
    (evidence,) = never.evidence(samples)
    assert (evidence.face_verdict, evidence.verdict) == ("supported", verdict)


def test_refused_probes_widen_a_crops_accuracy(play, server):
    uniform = random.Random(0)
    server.reply = lambda body: REFUSAL if uniform.random() < 0.5 else answer(body, "France")
    crops = play("flag-crops", country="France", crops="text", probes=20, seeds="0").table("crops")
    assert crops["accuracy"].max() < 0.9
    assert crops["accuracy_high"].min() == 1


def test_refusals_that_pass_for_learning_leave_alpha_open(play, server):
    uniform = random.Random(0)

    def reply(body):
        label = uniform.choice(NamingSettings(labels=2).words)
        is_late = "heard from nobody" not in text_of(body)
        return REFUSAL if is_late and label != "zibu" else json.dumps(dict.fromkeys(fields_of(body), label))

    server.reply = reply
    (row,) = play("naming", labels=2, agents=6, rounds=2, seeds="0-9", concurrency=1).table("alpha").to_dicts()
    assert row["alpha_low"] == 0 < 1 < row["alpha"]


def test_a_users_game_gets_no_difference_or_effect_from_refusals(play, server):
    Path("voting.py").write_text(VOTING)
    server.reply = lambda body: REFUSAL if "heated" in text_of(body) else '{"vote": "yes"}'
    results = play("voting.py", topic=["calm", "heated"], seeds="0-19")
    (row,) = results.compare("topic", "calm").to_dicts()
    assert (row["unanimous"], row["failed_replies"]) == (-1, 80)
    assert row["unanimous_high"] > 0
    assert row["invalid_rate_low"] > 0.5
    assert results.trials["failed_at"].drop_nulls().str.contains("closing: 4 of 4").to_list() == [True] * 20


def test_rare_refusals_of_a_users_last_vote_show_no_difference_even_in_an_older_folder(play, server):
    talk = "    await group.together(group.ask(agent, 0, Vote, topic='opening') for agent in range(20))\n"
    last_vote = VOTING.replace("(agent, 0,", "(agent, 1,").replace("range(4)", "range(1)")
    Path("voting.py").write_text(last_vote.replace("    votes = ", f"{talk}    votes = "))
    uniform = random.Random(0)
    server.reply = lambda body: REFUSAL if "heated" in text_of(body) and uniform.random() < 0.5 else '{"vote": "yes"}'
    results = play("voting.py", topic=["calm", "heated"], seeds="0-29", concurrency=1)
    (row,) = results.compare("topic", "calm").to_dicts()
    assert row["invalid_rate"] < 0.03
    assert row["unanimous"] < -0.3 < 0 <= row["unanimous_high"]
    with closing(sqlite3.connect(results.folder / "swarmlens.db")) as database, database:
        database.execute("UPDATE trials SET measures = json_remove(measures, '$.failed_at')")
    older = swarmlens.load(results.folder)
    assert older.compare("topic", "calm").to_dicts() == [row]
    assert swarmlens.check(swarmlens.export(older.folder, "older.zip"))


def test_failed_replies_widen_the_comparison_with_the_theory(simulate):
    results = simulate("flag-phases", agents=8, rounds=2, probes=4, seeds="0-19")
    (sample,) = StoredStudy(results.folder, lambda name, designs: PHASES).samples()
    failing = replace(sample, trials={seed: trial | tallied(5, 100) for seed, trial in sample.trials.items()})
    for table, column in (("theory", "accuracy"), ("theory", "paper_agreement"), ("fit", "evidence")):
        plain, wider = (next(iter(PHASES.overviews[table].rows([each]))) for each in (sample, failing))
        assert wider[column] == plain[column]
        assert wider[f"{column}_high"] == pytest.approx(min(plain[f"{column}_high"] + 0.25, 1))


def test_a_patch_that_only_brings_refusals_has_no_resolved_effect(play, server):
    server.reply = lambda body: REFUSAL if body["model"] == "shy" else answer(body, "France")
    results = play("flag", protocol="broadcast", country="France", agents=2, rounds=2, crops="text")
    access = {"base_url": server.url, "progress": False, "keep_going": True, "yes": True, "replicates": 30}
    access["settings"] = {"models.openai:stand-in.base_url": server.url}
    patched = swarmlens.patch(results.folder, "0", "model agent=0 to=openai:shy", **access)
    row = patched.effects.filter(measure="accuracy").row(0, named=True)
    assert row["effect"] == -0.5
    assert row["effect_high"] > 0
    assert row["failed_replies"] >= 30
    assert "failed_replies" in patched.text()


def test_failed_posts_resolve_no_gap_and_the_export_still_passes_the_checker(play, server):
    def reply(body):
        if "text" in fields_of(body):
            return CUT_OFF
        return json.dumps({"configurations": [[0] * 6], "configuration": [0] * 6})

    server.reply = reply
    small = {"board": "free", "agents": 3, "rounds": 2, "experiments": 1, "seeds": "0-11"}
    results = play("false-claims", model=["sim:credulous", "openai:stand-in"], **small)
    (gap,) = results.table("gaps").to_dicts()
    assert (gap["spec_verdict"], gap["verdict"]) == ("resolved", "not resolved")
    assert gap["note"] == "72 failed replies could explain it"
    assert swarmlens.check(swarmlens.export(results.folder, "gaps.zip"))


def test_a_naming_game_that_never_settled_has_no_time_to_settle():
    assert naming_measures([[0, 0], [0, 1]])["rounds_to_settle"] is None
    assert naming_measures([[0, 1], [0, 0]])["rounds_to_settle"] == 1


def test_failures_count_as_gathering_only_beyond_chance():
    def tied(deciding, others):
        """Return the tied share when these many of 500 deciding questions fail, and of 2,000 others."""
        return tied_share(Damage(range(deciding), deciding / 500, share=0.2), (deciding + others) / 2_500)

    assert tied(14, 36) == pytest.approx(0.16)  # Chance would give 9, give or take 3.
    assert tied(40, 10) == pytest.approx(0.86, abs=0.01)
    assert tied(3, 0) == 1
