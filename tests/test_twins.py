"""Twins: fitting, the file, playing, checking, correcting and scoring patches."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import start, wait_until
from hypothesis import given
from hypothesis import strategies as st
from standin import StandIn, answer, completion, fields_of, number_of, text_of

import swarmlens
from swarmlens import stats
from swarmlens.api.names import stored_at
from swarmlens.circuits.choice import TERMS
from swarmlens.circuits.compiled import describe
from swarmlens.circuits.twin import SOCIAL, parse_twin, read_twin
from swarmlens.core.results.refits import refits_of, widened
from swarmlens.core.results.samples import Sample
from swarmlens.games.flag.claims import CLAIMS
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.report.methods import methods
from swarmlens.stats import corrected

QUIET = {"progress": False}
WORLD = {"pool": "stripes", "crops": "text", "bandwidth": 3}
POOL = pool_of(FlagSettings(**WORLD).pool)
FITS = {kind: [POOL.countries[c] for c in POOL.likelihood(kind).nonzero()[0]] for flag in POOL.kinds for kind in flag}


def kind_of(body):
    return re.sub(r" \(\d+%\)", "", re.search(r"shows: (.*)\.", text_of(body))[1])


def heard_by(body):
    return re.findall(r"^- ([^:\n]+)(?:: \"(.*)\")?", text_of(body), re.MULTILINE)


def latest(body):
    """Repeats the latest message if its crop allows that, and otherwise names the first country that it allows."""
    fits, heard = FITS[kind_of(body)], heard_by(body)
    return answer(body, heard[-1][0] if heard and heard[-1][0] in fits else fits[0], kind_of(body))


def pooling(body):
    """Believes the crops that others describe."""
    kinds = [kind_of(body), *(note for _, note in heard_by(body))]
    return answer(body, max(FITS[kinds[0]], key=lambda c: sum(c in FITS[kind] for kind in kinds)), kinds[0])


def fit(server, out="twin.json", study=None, calls=150, **options):
    reached = {"model": "openai:m", "base_url": server.url, "settings": WORLD}
    return swarmlens.fit_twin(study, out=out, calls=calls, **reached | QUIET | options)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A twin of `latest`, the requests that it took, and thirty live games."""
    folder = tmp_path_factory.mktemp("twin")
    with StandIn(latest) as server:
        profile = fit(server, folder / "twin.json", calls=1_500)
        requests = list(server.requests)
        options = {"model": "openai:m", "base_url": server.url, "settings": WORLD | {"agents": 4, "rounds": 4}}
        live = swarmlens.run("flag", seeds="0-29", out=folder / "live", report=False, **options, **QUIET)
    return SimpleNamespace(file=folder / "twin.json", profile=profile, requests=requests, live=live)


def written(path, game, labels, seats):
    """A twin made by hand, in which every term has a weight."""
    chance = np.random.default_rng(0)

    def weights(names):
        return {name: [round(chance.normal(0, 0.7), 2)] * 3 for name in names}

    listed = [
        {"settings": {}, "has_evidence": seat, "answers": 0, "unanswered": [0.1] * 3, "weights": weights(SOCIAL)}
        for seat in seats
    ]
    heading = {"swarmlens_twin": 1, "game": game, "game_version": 1, "model": {"name": "openai:m"}}
    Path(path).write_text(json.dumps(heading | {"seats": listed, "labels": weights(labels)}))
    return f"twin:{path}"


def test_a_fit_finds_the_rule_and_beats_the_baselines(fitted):
    weights = {row["term"]: row for row in fitted.profile.weights.to_dicts()}
    assert weights["penalty"]["weight_low"] > 2
    assert any(weights[term]["weight_low"] > 2 for term in weights.keys() & {"latest", "recency"})
    losses = dict(fitted.profile.held_out.select("predictor", "log_loss").rows())
    assert losses["twin"] < losses["three_terms"] < losses["eyes_only"] < losses["chance"]
    assert losses["chance"] == pytest.approx(np.log(24), abs=1e-3)
    assert len(fitted.requests) == fitted.profile.file.probe_calls == 1_500
    assert "TWIN of openai:m" in fitted.profile.plot().figure.get_suptitle()


def test_probes_cover_the_crops_and_hold_the_models_own_messages(fitted):
    assert set(map(kind_of, fitted.requests)) == set(FITS)
    said = {(json.loads(latest(body))["country"], kind_of(body)) for body in fitted.requests}
    heard = [message for body in fitted.requests for message in heard_by(body)]
    assert {message for message in heard if message[1]} <= said
    assert sum(bool(note) for _, note in heard) > 0.9 * len(heard) > 2_000
    assert {len(heard_by(body)) for body in fitted.requests} == set(range(9))
    assert {tuple(fields_of(body)) for body in fitted.requests} == {("country",), ("country", "reason")}


def test_the_file_is_small_and_says_what_it_was_fitted_under(fitted):
    document = json.loads(fitted.file.read_text(encoding="utf-8"))
    assert fitted.file.stat().st_size < 60_000
    assert document["model"] == {"name": "openai:m", "route": "openai:m", "max_tokens": 4_000}
    assert document["seats"][0]["settings"].items() >= WORLD.items()
    assert document["prompts"] == {name: text.decode() for name, text in FlagSettings().prompts.files.items()}


@given(st.lists(st.integers(0, 3), max_size=9), st.lists(st.integers(0, 3), max_size=5), st.integers(0, 9))
def test_terms_are_as_the_manual_defines_them(memory, reports, full):
    heard, counts = memory + reports, Counter(memory + reports)
    rows, values = describe([heard], [(len(reports), 1, full)], 4)
    assert sorted(rows[:, 1]) == sorted(counts)
    for label, found in zip(rows[:, 1].tolist(), values.tolist(), strict=True):
        share = counts[label] / len(heard)
        assert found[13:] == [value * (len(heard) < full) for value in found[:13]]
        assert dict(zip(TERMS[:13], found[:13], strict=True)) == pytest.approx(
            {
                "count": counts[label],
                "presence": 1,
                "unanimity": int(share == 1 and len(heard) >= full),
                "share": share,
                "plurality": int(all(counts[label] > n for other, n in counts.items() if other != label)),
                "majority": int(share > 0.5),
                "three_quarters": int(share >= 0.75),
                "latest": int(memory[-1:] == [label]),
                "recency": sum(0.5**age for age, named in enumerate(memory[::-1], 1) if named == label),
                "oldest": int(memory[:1] == [label]),
                "own_memory": memory.count(label) / max(len(memory), 1),
                "first_report": int(reports[:1] == [label]),
                "last_report": int(reports[-1:] == [label]),
            }
        )


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("flag", {"protocol": ["pairwise", "broadcast", "manager"], "b_agents": [0, 2], "memory": 3}),
        ("flag", {"patch": "silence agent=0; commit agent=1 to=Peru", "protocol": ["pairwise", "broadcast"]}),
        ("naming", {"bandwidth": [1, 3]}),
    ],
)
def test_both_engines_play_a_twin_alike(simulate, game, settings):
    labels = pool_of(FlagSettings().pool).countries if game == "flag" else ("zibu", "kefo", "vuna")
    twin = written("hand.json", game, labels, (True, False))
    compiled, live = (
        simulate(game, model=twin, agents=5, rounds=4, seeds="0-3", engine=engine, **settings)
        for engine in ("auto", "live")
    )
    for trial in compiled.trials["trial"]:
        assert np.array_equal(compiled.record(trial).answers, live.record(trial).answers)
    assert 0.04 < compiled.trials["invalid_rate"].mean() < 0.14


def test_a_twin_of_a_twin_recovers_its_weights():
    seat = {"settings": {}, "has_evidence": False, "answers": 0, "unanswered": [0.1] * 3}
    truth = {"count": 0.3, "presence": 1.0, "unanimity": -0.5, "latest": 1.5}
    written("true.json", "naming", ("zibu", "kefo", "vuna"), (False,))
    document = json.loads(Path("true.json").read_text())
    document["seats"] = [seat | {"weights": {term: [weight] * 3 for term, weight in truth.items()}}]
    Path("true.json").write_text(json.dumps(document))
    profile = swarmlens.fit_twin("naming", model="twin:true.json", calls=3_000, out="copy.json", **QUIET)
    found = {row["term"]: row for row in profile.weights.to_dicts()}
    assert found.keys() == {*truth, "unanswered"}
    for term, weight in (truth | {"unanswered": 0.1}).items():
        half = found[term]["weight_high"] - found[term]["weight"]
        assert abs(found[term]["weight"] - weight) < 1.5 * half, term
    assert found["latest"]["weight_high"] - found["latest"]["weight_low"] < 0.7


def test_each_protocol_and_the_manager_get_a_seat(simulate):
    protocols = {"protocol": ["pairwise", "broadcast", "manager"]}
    profile = swarmlens.fit_twin(model="sim:bayes", settings=protocols, calls=600, out="all.json", **QUIET)
    seats = {(seat.settings["protocol"], seat.has_evidence) for seat in profile.file.seats}
    assert seats == {("pairwise", True), ("broadcast", True), ("manager", True), ("manager", False)}
    summary = simulate(model="twin:all.json", seeds="0-9", **protocols).summary
    assert summary["extrapolation"].null_count() == 3
    assert (summary["accuracy"] > 0.6).all()
    assert len(profile.plot().figure.axes) == 12


def test_retries_count_against_the_calls_and_failures_stay_failures(server, simulate):
    server.reply = lambda body: "No." if "plain" in kind_of(body) and "red" in kind_of(body) else latest(body)
    profile = fit(server, calls=400)
    assert 390 <= len(server.requests) == profile.file.probe_calls <= 400
    assert profile.file.seats[0].answers < 400
    assert simulate(model="twin:twin.json", seeds="0-4", **WORLD).summary["invalid_rate"][0] > 0.01


def test_a_killed_fit_loses_no_call_and_more_calls_extend_it(server):
    server.reply, server.latency = latest, lambda body: 0.002
    settings = [word for item in WORLD.items() for word in ("--set", "{}={}".format(*item))]
    command = ["twin", "fit", "--model", "openai:m", "--base-url", server.url, "--calls", 200, "--out", "twin.json"]
    with start([*command, *settings, "--concurrency", 1]) as child:
        wait_until(lambda: len(server.requests) >= 60)
        child.kill()
    assert not Path("twin.json").exists()
    server.latency = lambda body: 0
    fit(server, calls=200)
    assert len(server.requests) <= 201
    fit(server, "clean.json", calls=200)
    assert Path("twin.json").read_bytes() == Path("clean.json").read_bytes()
    server.requests.clear()
    assert fit(server, calls=230).file.probe_calls == 230
    assert len(server.requests) == 30
    with pytest.raises(swarmlens.InputError, match="begun with more than 120 calls"):
        fit(server, calls=120)


def test_a_paid_fit_is_estimated_confirmed_and_capped(server):
    server.reply = latest
    paid = {"model": "openai:m", "base_url": server.url, "price": "10,10", "settings": WORLD | {"max_tokens": 50}}
    assert swarmlens.estimate_twin(out="twin.json", calls=400, **paid).calls == 400
    with pytest.raises(swarmlens.Unconfirmed, match="400 new calls"):
        fit(server, calls=400, **paid)
    assert (server.requests, list(Path().iterdir())) == ([], [])
    with pytest.raises(swarmlens.Stopped):
        fit(server, calls=400, max_cost=0.3, **paid)
    assert 0 < len(server.requests) * 110 * 10 / 1e6 <= 0.3
    fit(server, calls=400, max_cost=1, **paid)
    assert len(server.requests) == swarmlens.load("twin-probes").table("spending")["replies"][0] == 400


def test_each_stage_is_one_batch(services):
    swarmlens.fit_twin(
        model="openai:m", base_url=services.base("openai"), settings=WORLD, calls=120, batch=True, out="t.json", **QUIET
    )
    assert (services.requests, services.billed, len(services.batches)) == ([], 120, 5)


def test_a_folder_teaches_at_no_cost_and_its_seeds_are_then_left_out(fitted):
    profile = swarmlens.fit_twin(recorded=fitted.live.folder, out="free.json", **QUIET)
    assert (profile.file.probe_calls, profile.file.seeds) == (0, [(0, 29)])
    assert profile.file.recorded_answers == fitted.live.trials["calls"].sum()
    assert profile.file.seats[0].weights["latest"].low > 1
    for refused in (swarmlens.correct, swarmlens.check_twin):
        with pytest.raises(swarmlens.InputError, match="has 0, beside 30 on seeds that the twin was fitted on"):
            refused("free.json", fitted.live.folder)
    with pytest.raises(swarmlens.InputError, match="no complete game of openai:m"):
        swarmlens.fit_twin("flag", recorded=fitted.live.folder, out="other.json", **QUIET)


def test_a_call_that_conditions_share_is_one_answer_and_a_thin_seat_is_left_out(server, capsys):
    server.reply = latest
    options = {"model": "openai:m", "base_url": server.url, "out": "live", "report": False, **QUIET}
    swarmlens.run("flag", seeds="0-5", settings=WORLD | {"agents": 4, "rounds": [1, 2, 3]}, **options)
    calls = len(server.requests)
    assert swarmlens.load("live").trials["calls"].sum() > 1.5 * calls
    swarmlens.run("flag", seeds="0", settings=WORLD | {"agents": 2, "rounds": 1, "protocol": "broadcast"}, **options)
    (seat,) = swarmlens.fit_twin(recorded="live", out="twin.json").file.seats
    assert (seat.settings["protocol"], seat.answers) == ("pairwise", calls)
    assert "A seat is left out" in capsys.readouterr().err


def test_a_message_that_repeats_one_label_is_one_observation(server):
    def repeating(body):
        return json.dumps(dict.fromkeys(fields_of(body), "zibu" if number_of(body) % 4 else "kefo"))

    server.reply, widths = repeating, []
    for bandwidth in (1, 9):
        held = fit(server, f"{bandwidth}.json", "naming", 300, settings={"bandwidth": bandwidth}).file.held_out
        widths.append(held.log_loss["eyes_only"].high - held.log_loss["eyes_only"].low)
    assert widths[1] > 0.6 * widths[0]


def test_a_model_that_gives_no_answers_is_not_asked_for_more_calls(server):
    server.reply = lambda body: completion(None, refusal="No.")
    with pytest.raises(swarmlens.InputError, match=r"has 0 from 100 questions .* the model mostly gives none"):
        fit(server, calls=100, keep_going=True)


def test_other_models_and_conditions_that_cannot_be_used_are_left_out(fitted, server, cli):
    folder, small = shutil.copytree(fitted.live.folder, "live"), WORLD | {"agents": 3, "rounds": 2}
    options = {"base_url": server.url, "out": folder, "report": False, "moved": True, **QUIET}
    swarmlens.run("flag", model="openai:other", seeds="0-5", settings=small, **options)
    swarmlens.run(
        "flag", model="openai:m", seeds="0", settings=small | {"protocol": ["pairwise", "manager"]}, **options
    )
    checked = swarmlens.check_twin(fitted.file, folder)
    assert (checked.verdict != "bad", set(checked.frame["model"])) == (True, {"openai:m"})
    for why in ("is played by openai:other", "without evidence", "needs 5 games, and condition"):
        assert why in checked.text()
    done = cli("twin", "correct", fitted.file, folder, "--games", 100, "--draws", 1, "--format", "json")
    assert {row["live_games"] for row in json.loads(done.stdout)} == {30}
    assert done.stderr.count("Left out") == 3


def test_editing_a_weight_moves_its_refits_with_it(fitted):
    text = re.sub(r'"count": \[[^,]*', '"count": [50', fitted.file.read_text(encoding="utf-8"))
    moves = []
    for twin in (read_twin(fitted.file), parse_twin(text, "")):
        best, *refits = (each.rule(0, POOL.countries, None, None).terms[0, 0] for each in (twin, *twin.refits))
        moves.append(np.array(refits) - best)
    assert moves[0].any()
    assert moves[1] == pytest.approx(moves[0], abs=0.05)


def test_a_folder_outlives_its_twins_file(fitted, simulate):
    shutil.copy(fitted.file, "twin.json")
    first = simulate(model="twin:twin.json", seeds="0-2", out="study", **WORLD)
    assert first.summary["simulated"].all()
    assert "TWIN" in first.text()
    assert "refit" not in first.text("trials", "csv") + swarmlens.show("study", "0")

    document = json.loads(Path("twin.json").read_text(encoding="utf-8"))
    Path("moved.json").write_text("\N{BYTE ORDER MARK}" + json.dumps(document, sort_keys=True), encoding="utf-8")
    assert simulate(model="twin:moved.json", seeds="0-3", out="study", **WORLD).summary["trials"].to_list() == [4]
    document["seats"][0]["weights"]["presence"][0] = 9
    Path("twin.json").write_text(json.dumps(document))
    assert simulate(model="twin:twin.json", seeds="0-3", out="study", **WORLD).summary["trials"].to_list() == [4, 4]

    Path("twin.json").unlink()
    Path("moved.json").unlink()
    assert swarmlens.replay("study") == 8
    assert swarmlens.patch("study", first.trials["trial"][0], "commit agent=0 to=Peru", replicates=2).divergence
    swarmlens.export("study", "study.zip")
    swarmlens.import_archive("study.zip", "again")
    assert swarmlens.replay("again") == swarmlens.replay("study")


def test_a_study_file_finds_its_twin_beside_it(fitted):
    Path("studies").mkdir()
    shutil.copy(fitted.file, "studies/twin.json")
    Path("studies/s.toml").write_text('game = "flag-vision"\nmodel = "twin:twin.json"\n[settings]\npool = "stripes"')
    assert swarmlens.run("studies/s.toml", report=False, **QUIET).summary["incompatible"][0] == 0


def test_other_settings_are_marked_or_refused(fitted, simulate):
    twin = f"twin:{fitted.file}"
    results = simulate(model=twin, **WORLD | {"memory": [8, 4], "agents": 30})
    assert results.summary["extrapolation"].to_list() == [None, "memory=4 (fitted at 8)"]
    assert "EXTRAPOLATION" in results.text()
    assert "EXTRAPOLATION" in swarmlens.compare_text(results.folder, by="memory", baseline=8)
    refusals = {
        "fitted without 4 of these answers": {},
        "without evidence": WORLD | {"protocol": "manager"},
        "fitted to the game flag": {"study": "naming"},
        "has no twins": {"study": "treasure"},
    }
    for message, options in refusals.items():
        with pytest.raises(swarmlens.InputError, match=message):
            simulate(model=twin, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"swarmlens_twin": 1', '"swarmlens_twin": 2', "upgrade SwarmLens"),
        ('"swarmlens_twin"', '"other"', "not a twin file"),
        ('"game"', "game", "not JSON"),
        ('"presence"', '"presense"', "the nearest is 'presence'"),
        (r'"count": \[[^,]*', '"count": [NaN', "seats.0.weights.count"),
        (r'"count": .*', "", "refits do not match"),
        (r'"unanswered": \[[^,]*', '"unanswered": [7', "from 0 to 1"),
        ('"memory": 8', '"memory": "ten"', "whole number"),
        (r'"seeds": \[\]', '"seeds": [[20, 0]]', "ends before it starts"),
        (r'(?s)"calibration": \[.*?\]\s*\]', '"calibration": []', "held_out.calibration"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(fitted, old, new, message):
    Path("twin.json").write_text(re.sub(old, new, fitted.file.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(swarmlens.InputError, match=message):
        swarmlens.load_twin("twin.json")


def test_bad_fits_are_refused_before_any_call(server):
    Path("notes.txt").write_text("mine")
    refusals = {
        "not a twin": {"out": "notes.txt"},
        "cannot write": {"out": "notes.txt/twin.json", "journal": "probes"},
        "at least --calls 100": {"calls": 30},
        "give --calls": {"calls": 0},
        "one value of crops": {"settings": {"crops": ["text", "image"]}},
        "cannot be swept": {"settings": {"temperature": [0, 1]}},
        "without a patch": {"settings": {"patch": "silence agent=1"}},
        "fitted and checked in the game flag": {"study": "flag-vision"},
    }
    for message, options in refusals.items():
        with pytest.raises(swarmlens.InputError, match=message):
            fit(server, **options)
    assert (server.requests, Path("notes.txt").read_text()) == ([], "mine")


def test_a_file_cannot_start_a_program(fitted):
    Path("twin.json").write_text(fitted.file.read_text("utf-8").replace("openai:m", "command:touch started"), "utf-8")
    with pytest.raises(swarmlens.InputError, match="to allow it, add --model"):
        swarmlens.check_twin("twin.json")
    assert not Path("started").exists()


@pytest.mark.parametrize(("seeds", "spread"), [(4_000, 0.05), (4_000, 0), (3, 0.05)])
def test_more_seeds_do_not_shrink_the_uncertainty_of_the_fit(seeds, spread):
    chance = np.random.default_rng(0)
    errors, uniform = chance.normal(0, spread, 20), chance.normal(0, 0.1 * (seeds > 3), (seeds, 20))
    played = np.array([[refit in refits_of(seed, 100) for refit in range(20)] for seed in range(seeds)])

    def row(name, mean):
        return {"name": name, **stats.Estimate(mean, mean, mean).columns("x")}

    def again(part):
        own = slice(part.parity, None, 2), part.refit
        return [row("steady", 0.2), row("moved", 0.5 + errors[part.refit] + uniform[own][played[own]].mean())]

    moved, steady, unplayed = widened([row("moved", 0.5), row("steady", 0.2), row("unplayed", 0.1)], again, [2_000])
    half = stats.fit_stretch(2_000) * 2.131 * np.sqrt(errors.reshape(5, 4).var(axis=1, ddof=1).mean())
    assert moved["x_high"] - 0.5 == pytest.approx(half, abs=0.016)
    assert steady == row("steady", 0.2)
    assert (unplayed["x"], unplayed["x_low"], unplayed["x_high"]) == (0.1, None, None)


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    """A twin from few answers, and the same weights with no uncertainty."""
    file = tmp_path_factory.mktemp("rough") / "rough.json"
    swarmlens.fit_twin(model="sim:bayes", calls=100, out=file, **QUIET)
    file.with_stem("exact").write_text(json.dumps(json.loads(file.read_bytes()) | {"refits": []}))
    return [f"twin:{file}", f"twin:{file.with_stem('exact')}"]


def ends(frame, name):
    return frame.select(name, f"{name}_low", f"{name}_high").to_numpy()


def width(frame, name):
    return np.diff(ends(frame, name)[:, 1:]).ravel()


def test_a_twin_studys_intervals_include_the_fit(rough, simulate):
    results = simulate(model=[*rough, "sim:bayes"], seeds="0-149", agents=4, rounds=2)
    summary, claims = results.summary, results.table("claims")
    assert "include the uncertainty of its fit" in methods(stored_at(results.folder), [])
    assert ends(summary, "accuracy")[1] == pytest.approx(
        stats.mean(results.trials.filter(model=rough[0])["accuracy"], 0, 1)
    )
    for wide, narrow, *_ in (width(summary, "accuracy"), width(results.compare("model", "sim:bayes"), "accuracy")):
        assert wide > 1.05 * narrow
    assert ends(claims, "measured") == pytest.approx(ends(summary, "uplift"))
    # These tables are made from records, which the refits must play again.
    assert ends(results.table("trajectory").filter(round=2), "truth_share") == pytest.approx(ends(summary, "accuracy"))
    usual = results.table("thresholds").filter(consensus_threshold=0.85, camp_threshold=0.25)
    assert ends(usual, "polarization") == pytest.approx(ends(summary, "polarization"))


@pytest.mark.parametrize(("spread", "verdict"), [(0, "contradicted"), (0.2, "unresolved")])
def test_a_verdict_that_the_fit_could_overturn_is_unresolved(spread, verdict):
    """The managers' ranks are beyond doubt, but contradict the claim only if the peers' are too."""

    def played(accuracy, model, manager=None, **swept):
        summary = {**swept, "condition": str([swept, manager]), "model": model, "model_manager": manager}
        trials = {seed: {"accuracy": accuracy} for seed in range(100)}
        return Sample(FlagSettings(**swept), swept, summary, None, trials, None, None)

    def peers(accuracy):
        return played(accuracy, "b", protocol="pairwise", b_agents=8)

    samples = [
        played(0.5, "a", protocol="pairwise", b_agents=0),
        replace(peers(0.6), part=lambda part: peers(0.6 + spread * (part.refit % 2 - 0.5))),
        played(0.5, "a", "a", protocol="manager", b_agents=0),
        played(0.9, "a + b", "b", protocol="manager", b_agents=0),
    ]
    (claim,) = [claim for claim in CLAIMS if "role" in claim.says]
    assert [evidence.verdict for evidence in claim.tested(samples)] == [verdict]


def test_a_twins_effects_include_the_fit(rough, simulate):
    results, options = simulate(model=rough, seeds="1", agents=4, rounds=3), {"replicates": 30, "workers": 1, **QUIET}
    found = [swarmlens.attribute(results.folder, trial, verify=True, **options) for trial in results.trials["trial"]]
    wide, narrow = (each.frame for each in found)
    assert wide["effect"].to_list() == narrow["effect"].to_list()
    agent = int((width(wide, "effect") - width(narrow, "effect")).argmax())
    assert width(wide, "effect")[agent] > 1.05 * width(narrow, "effect")[agent]
    edit = f"crop agent={agent} to={wide['informative_position'][agent]}"
    patched = swarmlens.patch(results.folder, found[0].trial, edit, **options)
    assert ends(patched.effects.filter(measure="accuracy"), "effect")[0] == pytest.approx(ends(wide, "effect")[agent])
    assert "includes the uncertainty of the twin's fit" in patched.text()


def test_rough_twins_cover_a_model_that_has_more_terms_than_they_can_find(simulate):
    true, small = written("true.json", "naming", ("zibu", "kefo", "vuna"), (False,)), {"agents": 8, "rounds": 3}
    for draw in range(8):
        swarmlens.fit_twin("naming", model=true, settings={"draw": draw}, calls=100, out=f"{draw}.json", **QUIET)
    truth = simulate("naming", model=true, seeds="0-999", out="live", **small).summary["agreement"][0]
    summary = simulate("naming", model=[f"twin:{draw}.json" for draw in range(8)], seeds="100-249", **small).summary
    _, low, high = ends(summary, "agreement").T
    assert ((low <= truth) & (truth <= high)).all()


def test_a_twin_of_fewer_answers_gets_more_allowance_for_bias(rough, simulate):
    """The two files differ only in the number of answers that they state, so they play the same games."""
    document = json.loads(Path(rough[0].removeprefix("twin:")).read_bytes())
    for name, count in (("few", 100), ("many", 2_500)):
        document["seats"][0]["answers"] = count
        Path(f"{name}.json").write_text(json.dumps(document))
    results = simulate(model=["twin:few.json", "twin:many.json", "sim:bayes"], seeds="0-39", agents=4, rounds=2)
    for frame in (results.summary, results.compare("model", "sim:bayes")):
        assert frame["accuracy"][0] == frame["accuracy"][1]
        assert width(frame, "accuracy")[0] > 1.05 * width(frame, "accuracy")[1]


def test_a_twin_beside_a_real_model_gets_no_interval(fitted, server, simulate):
    server.reply, options = latest, {"base_url": server.url, **QUIET}
    mixed = WORLD | {"agents": 3, "rounds": 2, "b_agents": [0, 1]}
    results = simulate(model=["a=openai:m", f"b=twin:{fitted.file}"], seeds="0-2", base_url=server.url, **mixed)
    assert results.summary["accuracy_low"].is_null().to_list() == [False, True]
    assert results.summary["accuracy"].null_count() == 0
    assert results.compare("b_agents", 0)["accuracy_low"][0] is None
    assert results.table("trajectory").filter(b_agents=1)["truth_share_high"].is_null().all()
    assert results.table("claims").select("verdict", "measured_low").row(1) == ("unresolved", None)
    trial = results.trials.filter(b_agents=1)["trial"][0]
    patched = swarmlens.patch(results.folder, trial, "commit agent=0 to=Peru", replicates=2, **options)
    assert patched.effects["effect_low"].is_null().all()
    for text in (results.text(), results.text("claims"), results.text("trajectory"), patched.text()):
        assert "results have no interval" in text


def test_a_check_passes_a_good_twin_and_calls_a_bad_one_bad(fitted, server, cli):
    good = swarmlens.check_twin(fitted.file, fitted.live.folder)
    assert good.verdict != "bad"
    assert good.frame.filter(level="games")["gap"].abs().max() < 0.1
    server.reply = pooling
    arguments = ["--base-url", server.url, "--set", "rounds=4", "--seeds", "0-7", "--out", "check"]
    done = cli("twin", "check", fitted.file, *arguments, status=1)
    assert "BAD TWIN" in done.stdout
    found = swarmlens.check_twin(fitted.file, "check").frame.filter(verdict="bad")
    assert "ruled out by a speaker's evidence alone" in found["compared"].to_list()


def test_a_correction_is_narrower_and_needs_enough_games(fitted, simulate):
    (row,) = (
        swarmlens.correct(fitted.file, fitted.live.folder, games=600, draws=5)
        .frame.filter(measure="accuracy")
        .to_dicts()
    )
    assert row["corrected_high"] - row["corrected_low"] < 0.8 * (row["live_high"] - row["live_low"])
    assert row["live"] == pytest.approx(fitted.live.summary["accuracy"][0])
    assert row["corrected_low"] < row["twin"] < row["corrected_high"]
    assert (row["weight"] > 0.8, row["simulated"], row["extrapolation"]) == (True, False, None)
    with pytest.raises(swarmlens.InputError, match="holds no games of openai:m"):
        swarmlens.correct(fitted.file, simulate(**WORLD).folder)


@pytest.mark.parametrize("twin", ["nearly right", "reversed", "biased", "constant"])
def test_corrected_intervals_cover_the_truth(twin):
    chance = np.random.default_rng(1)
    live = (chance.random(5_000) < 0.4).astype(float)
    predicted = {
        "nearly right": np.maximum(live, chance.random(len(live)) < 0.05),
        "reversed": 1 - live,
        "biased": 0.5 + live / 2,
        "constant": np.ones(len(live)),
    }[twin]
    studies = (corrected(live[s], predicted[s], predicted, 0, 1) for s in chance.integers(len(live), size=(600, 20)))
    mean, low, high = np.array([study.estimate for study in studies]).T
    assert ((low <= live.mean()) & (live.mean() <= high)).mean() >= 0.93
    assert mean.mean() == pytest.approx(live.mean(), abs=0.015)
    assert (high - low).min() > 0.05


@pytest.mark.parametrize("collapses", [0, 0.02, 0.04])
def test_a_good_twin_halves_the_games_and_a_rare_collapse_is_still_covered(collapses):
    chance = np.random.default_rng(2)
    predicted = chance.uniform(0.1, 0.9, 5_000)
    live = (predicted + chance.uniform(-0.1, 0.1, len(predicted))) * (predicted < 0.9 - 0.8 * collapses)
    studies = (corrected(live[s], predicted[s], predicted, 0, 1) for s in chance.integers(len(live), size=(500, 100)))
    _, low, high = np.array([study.estimate for study in studies]).T
    assert ((low <= live.mean()) & (live.mean() <= high)).mean() >= 0.93
    assert collapses or (high - low).mean() < 0.85 * 2 * stats.Z * live.std() / np.sqrt(200)


def test_twin_scores_follow_the_verified_effects(fitted, server):
    server.reply, folder = latest, shutil.copytree(fitted.live.folder, "live")
    options = {"twin": fitted.file, "verify": True, "replicates": 1, "base_url": server.url, "moved": True}
    trial = fitted.live.trials.sort("accuracy", "seed")["trial"][0]
    found = swarmlens.attribute(folder, trial, **options, **QUIET)
    assert found.frame["effect"].max() >= 0.25
    assert (found.frame["twin_score"] - found.frame["effect"]).abs().max() < 0.15
    assert found.frame["twin_regret"][0] == 0
    assert "twin_score is SIMULATED" in found.text()
    assert "No agent stands out by effect." in found.text()  # One replicate can rank nobody.
    assert len(found.plot().figure.axes) == 4
