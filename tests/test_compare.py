"""Costs in comparisons, and comparisons across games."""

import pytest

import swarmlens


def test_a_comparison_gives_what_one_trial_costs_more(ask):
    results = ask(agents=[2, 4], seeds="0-3", price="1,2", yes=True, early_stop=0)
    (row,) = results.compare("agents", 2).to_dicts()
    small, large = results.table("costs").to_dicts()
    assert row["calls"] == (large["calls"] - small["calls"]) / 4 > 0
    tokens = [side["input_tokens"] + side["output_tokens"] for side in (small, large)]
    assert row["tokens"] == pytest.approx((tokens[1] - tokens[0]) / 4)
    assert row["dollars"] == pytest.approx((large["dollars"] - small["dollars"]) / 4)
    assert 0 < row["dollars_low"] < row["dollars"] < row["dollars_high"]
    assert "dollars" in swarmlens.compare_text(results.folder, by="agents", baseline=2)


def test_folders_of_different_games_show_each_main_measure(simulate):
    studies = [simulate(game, agents=[4, 6], seeds="0-4") for game in ("flag", "naming")]
    studies.append(simulate("false-claims", agents=[4, 6], board="free", seeds="0-4"))
    folders = [study.folder for study in studies]
    rows = swarmlens.compare(*folders, by="agents", baseline=4).to_dicts()
    assert [row["measure"] for row in rows] == ["accuracy", "agreement", "adoption"]
    for study, row in zip(studies, rows, strict=True):
        assert row["difference_low"] == study.compare("agents", 4)[f"{row['measure']}_low"][0]
        assert (row["agents"], row["calls"], row["dollars"]) == (6, 0, 0)
    assert "SIMULATED" in swarmlens.compare_text(*folders, by="agents", baseline=4)
    with pytest.raises(swarmlens.InputError, match="in the game naming: unknown setting"):
        swarmlens.compare(*folders[1:], by="board", baseline="free")
