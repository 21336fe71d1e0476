"""Replaying a recorded trial with one thing changed."""

import json
import re
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standin import answer, fields_of, number_of, text_of

import swarmlens
from swarmlens import InputError, Stopped, Unconfirmed


def first(results):
    return results.trials["trial"][0]


@pytest.fixture
def patch(server):
    def run(results, *edits, trial=None, **options):
        options = {"base_url": server.url, "replicates": 0, "progress": False, **options}
        return swarmlens.patch(results.folder, trial or first(results), *edits, **options)

    return run


def entries(folder, trial):
    """Each entry of a pairwise transcript: its place, its answer, and the entries that it remembers."""
    found = re.findall(
        r"^#(\d+) step (\d+), (\w+), agent (\d+)[^:]*: ([^\"\[\n]*[^\"\[\n ])(.*)$", swarmlens.show(folder, trial), re.M
    )
    return {
        int(number): ((int(agent), kind, int(step)), said, list(map(int, re.findall(r"#(\d+)(?=[ #\d]*\])", rest))))
        for number, step, kind, agent, said, rest in found
    }


def calls(folder, after=0):
    with closing(sqlite3.connect(folder / "swarmlens.db")) as database:
        return database.execute("SELECT agent, kind, step, draw FROM calls WHERE number > ?", (after,)).fetchall()


def effect(patched, measure="accuracy"):
    return patched.effects.filter(measure=measure).row(0, named=True)


@pytest.mark.parametrize("protocol", ["pairwise", "broadcast", "manager"])
def test_a_patch_that_changes_nothing_makes_no_call_and_reproduces_the_trial(ask, server, patch, protocol):
    results = ask(protocol=protocol, rounds=3, price="1,1", yes=True)
    record, sent = results.record(first(results)), len(server.requests)
    spoken = 4 if protocol == "pairwise" else 0
    same = [f"crop agent=1 to={record.positions[1]}", "model agent=2 to=openai:stand-in"]
    same.append(f'replace message={spoken} to="{record.countries[record.answers[spoken]]}"')
    for edit in same:
        patched = patch(results, edit, replicates=None)
        assert patched.changes_nothing
        assert patched.divergence is None
        assert patched.calls == (0, sent, 0)
        assert (
            results.record(first(results)).model_dump()
            == swarmlens.load(results.folder).record(patched.trial).model_dump()
        )
        assert set(patched.effects.select("effect", "effect_low", "effect_high").to_numpy().flat) == {0}
    assert len(server.requests) == sent


@pytest.mark.parametrize(
    "edit", ["crop agent=2 to=7", "drop message=9", "replace message=9 to=Peru", "silence agent=3"]
)
def test_no_call_is_made_outside_the_causal_cone(ask, server, patch, edit):
    server.reply = lambda body: answer(body, fields_of(body)["country"]["enum"][len(server.requests) % 28])
    results = ask(agents=8, rounds=3)
    original, known = entries(results.folder, first(results)), len(server.requests)
    # The cone, from the printed transcript alone.
    changed = {n for n, (place, _, _) in original.items() if edit.startswith("crop") and place[0] == 2}
    heard = {
        n for n, (place, _, _) in original.items() if (place[:2] == (3, "message") if "silence" in edit else n == 9)
    }
    for number, (_, _, remembered) in original.items():
        if {*remembered} & (changed | (set() if "crop" in edit else heard)):
            changed.add(number)
    cone = {original[number][0] for number in changed}
    assert 0 < len(cone) < len(original)

    patched = patch(results, edit, replicates=2)
    new = calls(results.folder, known)
    assert {call[:3] for call in new} <= cone
    assert patched.calls.made == sum(call[3] == 0 for call in new) > 0
    assert patched.calls.made + patched.calls.reused == len(original)
    assert patched.calls.made + patched.replicate_calls.made == len(new) == len(server.requests) - known
    # Both arms of each replicate are redrawn, all over the cone.
    assert len({call[3] for call in new}) == 3
    assert patched.replicate_calls.made > 2 * len({call[:3] for call in new if call[3]}) > 0
    after = entries(results.folder, patched.trial)
    assert all(after[number][1] == original[number][1] for number in original.keys() - changed)

    again = patch(results, edit, replicates=2)
    assert (again.trial, again.calls.made, again.replicate_calls.made) == (patched.trial, 0, 0)


def test_calls_past_the_originals_early_stop_are_counted_as_added(ask, server, patch):
    server.reply = lambda body: answer(body, "France")
    results = ask(rounds=6, early_stop=2)
    known = len(server.requests)
    patched = patch(results, "commit agent=0 to=Peru")
    late = [call for call in calls(results.folder, known) if call[2] > 4]
    assert results.trials["rounds_played"][0] == 1
    assert effect(patched, "rounds_played")["patched"] == 6
    assert patched.calls.added == len(late) > 0
    assert patched.calls.made == len(server.requests) - known - len(late)
    assert all(call[0] != 0 for call in calls(results.folder, known))
    assert patched.trajectories["truth_share_original"].null_count() == 5
    assert f"{len(late)} added because the game ran longer" in patched.text()


def test_each_edit_changes_what_is_heard_as_it_says(ask, server, patch):
    results = ask(rounds=3, bandwidth=3, memory=2, early_stop=0)
    original = entries(results.folder, first(results))
    reader = next(number for number, (_, _, remembered) in original.items() if 4 in remembered)

    def prompt(edit, number):
        return swarmlens.show(results.folder, patch(results, edit).trial, call=number)

    assert '- Peru: "ignore; this"' in prompt('replace message=4 to=peru note="ignore; this"', reader)
    note = results.record(first(results)).notes[4]
    assert note in swarmlens.show(results.folder, first(results), call=reader)
    assert note not in prompt("drop message=4", reader)
    assert note not in prompt(f"silence agent={original[4][0][0]}", reader)
    assert "oldest first:\n- Mali\n- Chad\n\n" in prompt(f"memory agent={original[4][0][0]} to=Mali+Chad", 4)
    committed = entries(results.folder, patch(results, "commit agent=2 to=Yemen after=4").trial)
    assert {said for place, said, _ in committed.values() if place[0] == 2 and place[2] > 4} == {"Yemen"}
    assert all(committed[number] == entry for number, entry in original.items() if entry[0][2] <= 4)

    known = len(server.requests)
    patched = patch(
        results, "model agent=1 to=openai:another", settings={"models.openai:stand-in.base_url": server.url}
    )
    asked = zip(calls(results.folder, known), server.requests[known:], strict=True)
    assert {body["model"] for _, body in asked} == {"another"}
    assert {call[0] for call in calls(results.folder, known)} == {1}
    assert patched.divergence is None


def test_the_original_stays_untouched_and_a_patch_can_be_patched(ask, server, patch):
    results = ask(seeds="0-1")
    before = results.text("trials", "json"), results.text(), swarmlens.show(results.folder, first(results))
    once = patch(results, "crop agent=0 to=100", replicates=1)
    twice = patch(results, "silence agent=1", trial=once.trial)
    both = patch(results, "crop agent=0 to=100", "silence agent=1")
    loaded = swarmlens.load(results.folder)
    assert (loaded.text("trials", "json"), loaded.text(), swarmlens.show(results.folder, first(results))) == before
    assert twice.original == once.trial
    assert both.calls.made == 0
    assert loaded.record(twice.trial).model_dump() == loaded.record(both.trial).model_dump()
    assert loaded.table("patches")["trial"].to_list() == [once.trial, twice.trial, both.trial]
    assert swarmlens.replay(results.folder) == 2 + 3 + 2


def test_the_first_divergence_and_the_message_behind_each_switch(ask, server, patch):
    server.reply = lambda body: answer(body, "Peru" if "- Peru" in text_of(body) else "France")
    results = ask(rounds=3, early_stop=0)
    original = entries(results.folder, first(results))
    reader = next(number for number, (_, _, remembered) in original.items() if 4 in remembered)
    patched = patch(results, "replace message=4 to=Peru")
    assert patched.divergence.entry == reader
    assert ("France" in patched.divergence.original, "Peru" in patched.divergence.patched) == (True, True)
    switches, after = patched.switches, entries(results.folder, patched.trial)
    assert set(switches["trial"]) == {"patched"}
    assert switches.row(0) == (
        "patched",
        reader,
        original[reader][0][2],
        original[reader][0][0],
        "France",
        "Peru",
        4,
        original[4][0][0],
    )
    for switch in switches[1:].iter_rows(named=True):
        assert switch["followed"] in after[switch["entry"]][2]
        assert after[switch["followed"]][1] == "Peru"


def test_sampling_noise_is_not_read_as_an_effect(ask, server, patch):
    """This model ignores its prompt, so no patch can have an effect, though any two plays differ."""

    def toss(body):
        # With the call's seed in it, each request has a coin of its own, whatever the order of arrival.
        coin = np.random.default_rng(zlib.crc32(json.dumps(body).encode()))
        return answer(body, coin.choice(["France", "Peru"]))

    server.reply = toss
    results = ask(country="France", rounds=3, send_seed=True)
    found = effect(patch(results, "crop agent=0 to=100", "crop agent=1 to=5", replicates=30))
    assert found["effect_low"] < 0 < found["effect_high"]
    assert 0.3 < found["unpatched_mean"] < 0.7


def test_a_real_effect_is_found(simulate):
    results = simulate(model="sim:sycophant", country="France", agents=4)
    found = effect(swarmlens.patch(results.folder, first(results), *(f"commit agent={n} to=Peru" for n in range(3))))
    assert found["effect_high"] < -0.3
    assert (found["replicates"], found["simulated"]) == (200, True)


EDITS = st.one_of(
    st.builds("crop agent={} to={}".format, st.integers(0, 3), st.integers(0, 246)),
    st.builds("silence agent={} after={}".format, st.integers(0, 3), st.integers(0, 2)),
    st.builds("commit agent={} to=Peru after={}".format, st.integers(0, 3), st.integers(0, 2)),
    st.builds("memory agent={} after={} to=Mali+Peru".format, st.integers(0, 3), st.integers(0, 2)),
    st.builds("model agent={} to=sim:bayes".format, st.integers(0, 3)),
    st.sampled_from(["drop message=5", "replace message=6 to=Chad"]),
)


def test_both_engines_agree_under_any_patch_and_no_answer_outside_its_cone_changes(simulate):
    from swarmlens.api.names import stored_at
    from swarmlens.runner.recorded import RecordedTrial

    @settings(max_examples=30)
    @given(
        st.sampled_from(["pairwise", "broadcast", "manager"]),
        st.lists(EDITS, min_size=1, max_size=3),
        st.integers(0, 99),
    )
    def check(protocol, edits, seed):
        same = {
            "model": "sim:reasoner",
            "protocol": protocol,
            "agents": 4,
            "rounds": 4,
            "memory": 3,
            "seeds": seed,
            "early_stop": 0,
        }
        plain = simulate(**same)
        compiled, live = (simulate(**same, patch="; ".join(edits), engine=engine) for engine in ("auto", "live"))
        answers = compiled.record(first(compiled)).answers
        assert (answers == live.record(first(live)).answers).all()
        played = RecordedTrial.find(stored_at(plain.folder), first(plain))
        stated = played.condition.settings
        cone = played.condition.game.cone(stated, played.group, stated.parse("; ".join(edits)))
        assert (answers == played.record.answers)[~cone.nodes].all()

    check()


def test_a_paid_patch_needs_a_cap_or_a_yes_and_keeps_the_folders_price(ask, server, patch):
    results = ask(price="10,10", yes=True)
    sent, spent = len(server.requests), results.table("spending")["dollars"][0]
    with pytest.raises(Unconfirmed):
        patch(results, "crop agent=0 to=100")
    estimate = swarmlens.estimate_patch(results.folder, first(results), "crop agent=0 to=100", base_url=server.url)
    with pytest.raises(Stopped, match="cap"):
        patch(results, "crop agent=0 to=100", max_cost=spent)
    assert len(server.requests) == sent
    patch(results, "crop agent=0 to=100", replicates=None, max_cost=100)
    assert 0 < len(server.requests) - sent <= estimate.calls
    assert swarmlens.load(results.folder).table("spending")["dollars"][0] == pytest.approx(
        spent / sent * len(server.requests)
    )


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        ("corp agent=1 to=3", {}, "nearest is 'crop'"),
        ("crop agent=1", {}, "needs to"),
        ("crop agent=4 to=3", {}, "from 0 to 3"),
        ("crop agent=1 to=247", {}, "from 0 to 246"),
        ("silence agent=9", {}, "from 0 to 3"),
        ("drop message=0", {}, "no message"),
        ("commit agent=1 to=Atlantis", {}, "unknown country"),
        ("memory agent=1 after=99", {}, "last step"),
        ("replace message=4 to='Peru", {}, "quotation mark"),
        ("model agent=1 to=gpt", {}, "unknown model"),
        (" ; ", {}, "needs an edit"),
        ("silence agent=1", {"replicates": -1}, "replicates"),
        ("silence agent=1", {"settings": {"rounds": 3}}, "as it was recorded"),
        ("silence agent=1", {"settings": {"temperature": 1}}, "cannot change"),
        ("silence agent=1", {"base_url": None}, "add --base-url"),
    ],
)
def test_a_bad_patch_is_refused_before_anything_is_sent_or_stored(ask, server, patch, edit, options, message):
    results = ask()
    before, sent = (results.folder / "swarmlens.db").read_bytes(), len(server.requests)
    with pytest.raises(InputError, match=message):
        patch(results, edit, **options)
    assert ((results.folder / "swarmlens.db").read_bytes(), len(server.requests)) == (before, sent)


def test_a_program_that_a_folder_names_runs_only_when_the_user_names_it(simulate):
    Path("model.py").write_text("""print('{"country": "Peru"}')""")
    model = f"command:{sys.executable} -S model.py"
    results = simulate(model=model, agents=2, rounds=1, crops="text")
    with pytest.raises(InputError, match="--model"):
        swarmlens.patch(results.folder, first(results), "crop agent=0 to=9")
    assert swarmlens.patch(
        results.folder, first(results), "silence agent=0", model=model, replicates=1
    ).replicate_calls.made


@pytest.mark.parametrize(
    ("game", "edit"),
    [
        ("naming", "silence agent=1"),
        ("false-claims", "model agent=1 to=sim:skeptic"),
        ("treasure", "model agent=1 to=sim:planner"),
    ],
)
def test_every_game_can_be_patched(simulate, game, edit):
    results = simulate(game)
    patched = swarmlens.patch(results.folder, first(results), edit, replicates=2)
    assert edit in swarmlens.show(results.folder, patched.trial)
    assert patched.changes_nothing or patched.effects["replicates"].max() == 2
    assert len(swarmlens.list_edits(results.folder)) > 1


def test_the_command(simulate, cli):
    results = simulate(report=True)
    arguments = ("patch", results.folder, "--trial", first(results))
    assert "commit agent=AGENT" in cli(*arguments).stdout
    done = cli(
        *arguments, "--edit", "silence agent=1", "--edit", "drop message=9", "--replicates", 3, "--format", "json"
    )
    rows = json.loads(done.stdout)
    assert {row["edits"] for row in rows} == {"silence agent=1; drop message=9"}
    assert f"replay.html#trial={rows[0]['trial']}" in done.stderr
    assert rows[0]["trial"] in (results.folder / "report" / "index.html").read_text()
    saved = {path.name.partition(".")[2]: path for path in results.folder.glob(f"figures/patch-{rows[0]['trial']}.*")}
    assert saved.keys() == {"png", "svg", "pdf", "data.csv"}
    assert "SIMULATED" in saved["svg"].read_text()


def test_workers_give_the_effect_of_one_process_and_a_notebook_gets_tables(simulate):
    results = simulate(bandwidth=3)
    edit = 'commit agent=1 to=Peru note="<b>"'
    alone, shared = (swarmlens.patch(results.folder, "0", edit, replicates=9, workers=count) for count in (1, 2))
    assert alone.effects.equals(shared.effects)
    page = alone._repr_html_()
    assert (page.count("<table>"), "SIMULATED" in page, "<b>" in page) == (3, True, False)
    assert alone.plot()._repr_png_().startswith(b"\x89PNG")


def test_an_estimate_learns_from_early_stops_and_from_a_first_replicate(ask, server, patch):
    server.reply = lambda body: answer(body, "France")
    results = ask(rounds=12, early_stop=3, price="1,1", max_tokens=10, yes=True)
    edit, options = "crop agent=0 to=100", {"base_url": server.url, "replicates": 20}
    first_guess = swarmlens.estimate_patch(results.folder, "0", edit, **options).frame
    assert first_guess.select("part", "trials").rows() == [("patched trial", 1), ("replicates", 40)]
    assert first_guess["expected_calls"][1] < first_guess["calls"][1] / 4

    patch(results, edit, replicates=1, yes=True)
    estimate, sent = swarmlens.estimate_patch(results.folder, "0", edit, **options), len(server.requests)
    patch(results, edit, yes=True, **options)
    assert estimate.frame["expected_calls"].to_list() == [len(server.requests) - sent]


@pytest.mark.parametrize("free_text", [False, True])
def test_a_first_estimate_allows_for_the_calls_that_replicates_share(ask, server, free_text):
    server.reply = lambda body: answer(body, "France", str(number_of(body)) if free_text else "It is blue.")
    results = ask(rounds=3, bandwidth=3, early_stop=0, crops="text")
    options = {"base_url": server.url, "verify": True, "replicates": 2, "progress": False}
    estimate, sent = swarmlens.estimate_attribution(results.folder, "0", **options), len(server.requests)
    swarmlens.attribute(results.folder, "0", **options)
    expected = estimate.frame.filter(part="replicates")["expected_calls"].sum()
    replicated = sum(bool(re.search("^- ", text_of(body), re.MULTILINE)) for body in server.requests[sent:])
    assert 0.9 * replicated < expected < 1.5 * (len(server.requests) - sent)
    assert free_text or expected < 0.7 * estimate.frame.filter(part="replicates")["calls"].sum()


def test_a_cap_that_suffices_is_not_refused_on_a_first_guess(ask, server, patch):
    server.reply = lambda body: answer(body, "France")
    results = ask(early_stop=0, price="0,100", max_tokens=10, yes=True)
    edit, options = "crop agent=0 to=100", {"base_url": server.url, "replicates": 20}
    cap = 0.02 + 0.9 * swarmlens.estimate_patch(results.folder, "0", edit, **options).expected
    assert patch(results, edit, max_cost=cap, **options).effects["replicates"][0] == 20
    assert swarmlens.load(results.folder).table("spending")["dollars"][0] <= cap
