"""flag-phases: the probes, the zealots that they find, and the games beside the theory."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from standin import answer, by_request, fields_of, images_of

import swarmlens
from swarmlens import InputError
from swarmlens.games.flag.phases.game import GAME
from swarmlens.theory import Zealots


def offered(body):
    return re.search(r"these countries: (.*)\.", body["messages"][0]["content"])[1].split(", ")


def duels(server):
    return [body for body in server.requests if len(fields_of(body)["country"]["enum"]) == 2]


def test_the_games_are_the_flag_games_in_either_engine(simulate):
    study = {"seeds": "0-3", "agents": 9, "b_agents": 3, "rounds": 4, "bandwidth": 1, "pool": "standard"}
    plain = simulate(**study).trials
    compiled, live = (simulate("flag-phases", engine=engine, **study) for engine in ("auto", "live"))
    assert compiled.trials.equals(live.trials)
    same = ["truth", "rival", "outcome", "accuracy", "initial_accuracy"]
    assert compiled.trials[same].equals(plain[same])


def test_each_distinct_crop_is_probed_alone_and_in_both_orders(ask, server):
    def reply(body):
        """Firm for France on the first picture seen, and otherwise for whichever is listed first."""
        if len(offered(body)) > 2:
            return answer(body, "Peru")
        return answer(body, "France" if images_of(body) == images_of(server.requests[0]) else offered(body)[0])

    server.reply = reply
    results = ask("flag-phases", agents=12, rounds=1, country="France", probes=6)
    first = {json.dumps(images_of(body)) for body in server.requests if len(offered(body)) > 2}
    asked = Counter((json.dumps(images_of(body)), *offered(body)) for body in duels(server))
    assert 1 < len(first) < 12
    assert asked == {(crop, *pair): 3 for crop in first for pair in (("France", "Peru"), ("Peru", "France"))}
    assert not any("told you" in json.dumps(body) for body in duels(server))

    row, record = results.trials.row(0, named=True), results.record("0")
    firm = int((record.duels == record.truth).all(axis=1)[record.duel_of].sum())
    assert (row["probed_rival"], row["rival_zealots"], row["zealot_rival_share"]) == ("Peru", 0, 0)
    assert row["truth_zealots"] == firm > 0
    assert row["zealot_share"] == firm / 12
    assert '"enum": ["France", "Peru"]' in swarmlens.show(results.folder, "0", call=len(record.answers))
    assert swarmlens.replay(results.folder) == 1


def test_a_third_country_is_no_answer_and_a_game_with_no_zealot_has_no_share(ask, server):
    server.reply = lambda body: answer(body, "Peru" if len(offered(body)) > 2 else "Mali")
    results = ask("flag-phases", agents=2, rounds=1, country="France", probes=2, keep_going=True)
    row = results.trials.row(0, named=True)
    assert (row["duel_invalid_rate"], row["zealot_share"], row["zealot_rival_share"]) == (1, 0, None)
    assert results.table("theory").select("games", "no_zealot", "paper_agreement").row(0) == (0, 1, None)
    assert "phases" in results.figures()


@pytest.mark.parametrize(("refused", "zealots", "outcome"), [(4, 8, "correct_consensus"), (5, 0, None)])
def test_refusals_pass_for_neither_doubt_nor_a_split(simulate, refused, zealots, outcome):
    settings = {"agents": 8, "rounds": 1, "probes": 8}
    results = simulate("flag-phases", **settings)
    record = results.record(results.trials["trial"][0])
    answers = np.array([[-1] * refused + [record.truth] * (8 - refused)])
    record = record.model_copy(update={"beliefs": answers, "duels": answers.repeat(len(record.duels), axis=0)})
    row = GAME.measure(GAME.settings(**settings), record)
    assert (row["truth_zealots"], row["rival_zealots"], row["valid_outcome"]) == (zealots, 0, outcome)
    assert (row["outcome"], row["valid_accuracy"]) == ("fragmentation", 1 if outcome else None)


def test_a_game_that_ends_in_refusals_is_not_compared_with_the_theory(ask, server):
    server.reply = lambda body: answer(body, "Atlantis" if len(offered(body)) > 2 else "France")
    results = ask("flag-phases", agents=2, rounds=1, country="France", probes=2, keep_going=True)
    assert results.table("theory").select("games", "no_zealot", "unanswered").row(0) == (0, 0, 1)
    assert results.table("fit").is_empty()
    assert "phases" in results.figures()


def test_the_dry_run_counts_the_probes(server):
    server.reply = by_request
    options = {"model": "openai:stand-in", "base_url": server.url, "seeds": "0-2", "out": "study"}
    settings = {"agents": 8, "rounds": 1, "probes": 4}
    expected = swarmlens.estimate("flag-phases", settings=settings, **options)
    swarmlens.run("flag-phases", settings=settings, report=False, progress=False, **options)
    assert expected.calls == len(server.requests) > 3 * 24


@pytest.mark.parametrize("poll", ["first", "final"])
def test_the_rival_leads_the_wrong_answers(simulate, poll):
    results = simulate("flag-phases", seeds="0-11", agents=8, rounds=6, rival_from=poll)
    for trial in results.trials["trial"]:
        record = results.record(trial)
        wrong = Counter(label for label in getattr(record, poll).tolist() if label != record.truth)
        assert record.rival != record.truth
        assert wrong[record.rival] == max(wrong.values(), default=0)


def test_simulated_probes_follow_the_crops_likelihood(simulate):
    # With sim:bayes a crop that fits only France always says so, and a plain white one fits France and Peru alike.
    results = simulate("flag-phases", model="sim:bayes", seeds="0-5", agents=40, rounds=1, country="France", probes=400)
    shares = [(r.duels == r.truth).mean(axis=1) for r in map(results.record, results.trials["trial"])]
    assert all(share.max() == 1 and share.min() > 0.2 for share in shares)
    assert any((abs(share - 0.5) < 0.06).any() for share in shares)


def test_the_theory_is_averaged_over_the_measured_shares(simulate):
    results = simulate("flag-phases", seeds="0-11", agents=[4, 16], rounds=8, report=True)
    for row in results.table("theory").iter_rows(named=True):
        games = results.trials.filter(agents=row["agents"]).drop_nulls("zealot_rival_share")
        theory = [Zealots(0.45, share, 0.3).outcomes(row["agents"]) for share in games["zealot_rival_share"]]
        assert row["paper_accuracy"] == pytest.approx(np.mean([chances["accuracy"] for chances in theory]))
        hits = []
        for chances, outcome in zip(theory, games["outcome"], strict=True):
            right, wrong, *splits, _ = chances.values()
            likeliest = np.argmax([right, wrong, sum(splits)])
            hits.append(likeliest == {"correct_consensus": 0, "wrong_consensus": 1}.get(outcome, 2))
        assert row["paper_agreement"] == pytest.approx(np.mean(hits))
    (fit,) = results.table("fit").iter_rows(named=True)
    assert fit["games"] == 24
    assert fit["evidence_low"] < fit["evidence"] < fit["evidence_high"]
    assert fit["simulated"]
    assert list((results.folder / "report").rglob("phases.png"))


def test_games_too_large_to_fit_still_report_their_agreement(simulate):
    (row,) = simulate("flag-phases", seeds="0-3", agents=513, rounds=4).table("fit").iter_rows(named=True)
    assert (row["games"], row["evidence"]) == (0, None)
    assert row["paper_agreement_low"] < row["paper_agreement_high"]


def test_a_manager_is_refused(simulate):
    with pytest.raises(InputError, match="no manager"):
        simulate("flag-phases", protocol="manager")


@pytest.mark.parametrize("cone", [GAME.cone, None])
def test_a_patch_is_measured_over_fresh_answers(simulate, monkeypatch, cone):
    monkeypatch.setattr("swarmlens.games.flag.phases.game.GAME", replace(GAME, cone=cone))
    # Under this seed some agents waver, so that fresh answers can change both measures.
    results = simulate("flag-phases", model="sim:reasoner", agents=7, rounds=3, probes=3, seeds="3")
    patched = swarmlens.patch(results.folder, results.trials["trial"][0], "silence agent=1", replicates=20)
    for measure in ("accuracy", "zealot_share"):
        row = patched.effects.filter(measure=measure).row(0, named=True)
        assert row["unpatched_mean"] != pytest.approx(row["original"])
