"""Measures of a trial, and intervals over trials."""

import pytest
from standin import answer

TRUTH, RIVAL, THIRD, FOURTH, NONE = "France", "Peru", "Italy", "Chad", None


@pytest.fixture
def poll(ask, server):
    """Play one round of broadcast with scripted first guesses and final decisions."""

    def play(final, first=None):
        script = iter([*(first or final), *final])

        def reply(body):
            country = next(script)
            return answer(body, country) if country else {"choices": [{"message": {"refusal": "No."}}]}

        server.reply = reply
        return ask(protocol="broadcast", agents=len(final), rounds=1, country=TRUTH, concurrency=1)

    return play


@pytest.mark.parametrize(
    ("final", "expected"),
    [
        ([TRUTH] * 17 + [RIVAL] * 3, {"outcome": "correct_consensus", "accuracy": 0.85, "rival": RIVAL}),
        ([TRUTH] * 16 + [RIVAL] * 4, {"outcome": "fragmentation", "rival_share": 0.2}),
        ([TRUTH] * 15 + [RIVAL] * 5, {"outcome": "polarization", "truth_rival_polarization": 1}),
        ([RIVAL] * 7 + [TRUTH], {"outcome": "wrong_consensus", "wrong_consensus": 1, "truth_extinct": 0}),
        ([RIVAL] * 2 + [THIRD] * 2, {"outcome": "polarization", "truth_rival_polarization": 0, "truth_extinct": 1}),
        ([RIVAL] * 3 + [THIRD] * 3 + [TRUTH] * 2, {"outcome": "polarization", "truth_rival_polarization": 0}),
        ([TRUTH] * 4, {"outcome": "correct_consensus", "rival": None, "rival_share": 0}),
        ([TRUTH] * 3 + [NONE], {"outcome": "fragmentation", "accuracy": 0.75, "final_invalid_rate": 0.25}),
        (
            [NONE] * 4,
            {"outcome": "fragmentation", "accuracy": 0, "invalid_rate": 1, "rival": None, "majority_accuracy": 0},
        ),
    ],
)
def test_final_measures(poll, final, expected):
    row = poll(final).trials.row(0, named=True)
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("first", "initial", "majority"),
    [
        ([TRUTH, TRUTH, RIVAL, THIRD], 0.5, 1),
        ([TRUTH, TRUTH, RIVAL, RIVAL], 0.5, 0),
        ([TRUTH, NONE, NONE, NONE], 0.25, 1),
    ],
)
def test_first_guesses(poll, first, initial, majority):
    row = poll([TRUTH] * 4, first).trials.row(0, named=True)
    assert (row["initial_accuracy"], row["majority_accuracy"], row["uplift"]) == (initial, majority, 1 - initial)


def test_the_managers_last_answer_is_the_result(ask, server):
    server.reply = lambda body: answer(
        body, TRUTH if "cannot see the flag." in body["messages"][0]["content"] else RIVAL
    )
    row = ask(protocol="manager", country=TRUTH).trials.row(0, named=True)
    assert (row["initial_accuracy"], row["accuracy"], row["uplift"]) == (0, 1, 1)


def test_the_tables_of_thresholds_and_shares(poll):
    results = poll([TRUTH] * 8 + [RIVAL] * 2, first=[TRUTH] * 3 + [RIVAL] * 6 + [FOURTH])
    grid = {(r["consensus_threshold"], r["camp_threshold"]): r for r in results.table("thresholds").to_dicts()}
    assert len(grid) == 30
    assert (
        grid[0.8, 0.25]["correct_consensus"] == grid[0.85, 0.2]["polarization"] == grid[1, 0.25]["fragmentation"] == 1
    )
    shares = results.table("trajectory").select("round", "truth_share", "rival_share").rows()
    assert shares == [(0, 0.3, 0.6), (1, 0.8, 0.2)]


def test_a_trajectory_runs_from_initial_to_final_accuracy_although_games_stop_early(simulate):
    results = simulate(seeds="0-19", rounds=20)
    summary, shares = results.summary, results.table("trajectory")["truth_share"]
    assert results.trials["rounds_played"].min() < 20
    assert (shares[0], shares[-1]) == pytest.approx((summary["initial_accuracy"][0], summary["accuracy"][0]))


def test_the_trial_is_the_unit(ask, server):
    def add_unanimous_teams(seeds, country):
        server.reply = lambda body: answer(body, country)
        return ask(agents=5, rounds=1, country=TRUTH, seeds=seeds, out="teams").summary.row(0, named=True)

    row = add_unanimous_teams("0-9", TRUTH)
    assert row["accuracy_low"] < row["accuracy"] == 1
    assert row["wrong_consensus"] == 0 < row["wrong_consensus_high"]
    row = add_unanimous_teams("10-19", RIVAL)
    assert row["trials"] == 20
    assert (row["accuracy_high"] - row["accuracy_low"]) / 2 == pytest.approx(0.21, abs=0.01)
