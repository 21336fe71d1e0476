"""Studies, their tables, comparisons and the report."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from PIL import Image
from standin import StandIn

import swarmlens


@pytest.mark.parametrize(
    ("study", "conditions", "seeds"),
    [
        ("flag", 1, 10),
        ("flag-population", 6, 40),
        ("flag-france", 3, 20),
        ("flag-uptake", 10, 30),
        ("flag-diversity", 9, 30),
        ("flag-protocols", 12, 60),
    ],
)
def test_each_built_in_study_runs_and_its_toml_is_the_same_study(study, conditions, seeds):
    results = swarmlens.run(study, report=False)
    assert results.summary["trials"].to_list() == [seeds] * conditions
    assert results.summary["simulated"].all()
    Path("copy.toml").write_text(swarmlens.study_text(study))
    assert swarmlens.run("copy.toml", report=False).trials.equals(results.trials)


def test_the_games_toml_states_its_true_defaults(simulate):
    Path("bare.toml").write_text('game = "flag"')
    assert simulate("bare.toml").trials.equals(simulate("flag").trials)


def test_a_built_in_study_of_two_models_takes_real_ones(ask, server):
    summary = ask("flag-protocols", model=["a=openai:x", "b=openai:y"], agents=8, rounds=1).summary
    assert not summary["simulated"].any()
    assert summary["model_manager"].drop_nulls().to_list() == ["openai:x"] * 3 + ["openai:y"] * 3
    assert {body["model"] for body in server.requests} == {"x", "y"}


def test_a_manager_is_the_first_model_unless_told_otherwise(ask):
    assert ask(protocol="manager").summary["model_manager"].to_list() == ["openai:stand-in"]


def test_every_format_holds_the_same_numbers(cli):
    run = cli(
        "run", "flag", "--set", "agents=4, 8", "--seeds", "0-4,9", "--out", "study", "--no-report", "--format", "json"
    )
    summary = json.loads(run.stdout)
    assert "12/12" in run.stderr
    assert summary == swarmlens.load("study").summary.to_dicts()
    assert [(row["agents"], row["trials"], row["model"]) for row in summary] == [
        (4, 6, "sim:bounded"),
        (8, 6, "sim:bounded"),
    ]

    trials = json.loads(cli("results", "study", "--trials", "--format", "json").stdout)
    as_csv = list(csv.DictReader(io.StringIO(cli("results", "study", "--trials", "--format", "csv").stdout)))
    assert [(row["trial"], row["uplift"]) for row in trials] == [(row["trial"], float(row["uplift"])) for row in as_csv]
    assert {row["status"] for row in trials} == {"complete"}
    assert all(not isinstance(value, dict | list) for row in trials + summary for value in row.values())
    assert summary[1]["accuracy"] == pytest.approx(sum(row["accuracy"] for row in trials[6:]) / 6)

    table = cli("results", "study").stdout
    assert "{accuracy:.2f} [{accuracy_low:.2f}, {accuracy_high:.2f}]".format(**summary[0]) in table
    assert "SIMULATED" in table
    assert "SIMULATED" in cli("show", "study", "--trial", trials[0]["trial"]).stdout
    assert "truth_share" in cli("results", "study", "--table", "trajectory").stdout


def test_a_narrow_terminal_gets_every_column_in_blocks(simulate, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    lines = [line for line in simulate(agents=[4, 8]).text().splitlines() if line.startswith(("agents", "4"))]
    assert max(map(len, lines)) <= 60
    assert sum(line.count("[") for line in lines) == 8


def test_another_model_adds_rows_and_only_simulated_rows_are_marked(simulate, ask):
    simulate(agents=4, rounds=2, out="study")
    results = ask(out="study")
    assert results.summary.select("model", "simulated").rows() == [("sim:bounded", True), ("openai:stand-in", False)]
    rows = results.text().splitlines()[2:4]
    assert ["SIMULATED" in row for row in rows] == [True, False]
    figure = results.figures()["accuracy"]
    assert "SIMULATED AGENTS where the background is tinted" in figure.get_suptitle()
    assert [band.get_x() for band in figure.axes[0].patches] == [-0.5]
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "SIMULATED" not in ask().text() + ask().figures()["accuracy"].get_suptitle()


def test_compare_pairs_by_seed_and_counts_what_it_drops(simulate, cli):
    low = simulate(uptake=0, seeds="0-9", out="low").trials
    high = simulate(uptake=1, seeds="4-11", out="high").trials
    (row,) = json.loads(cli("compare", "low", "high", "--by", "uptake", "--baseline", "0", "--format", "json").stdout)
    paired = high.join(low, on="seed")
    assert (row["uptake"], row["pairs"], row["dropped"], row["also_differs"]) == (1, 6, 6, "")
    assert row["accuracy"] == pytest.approx((paired["accuracy"] - paired["accuracy_right"]).mean())
    assert row["accuracy_low"] < row["accuracy"] < row["accuracy_high"]
    assert row["initial_accuracy"] == 0


def test_compare_matches_like_with_like_and_names_what_else_differs(simulate):
    results = simulate("flag-uptake", uptake=[None, 1], seeds="0-2")
    rows = results.compare("uptake", "unset")
    assert rows.select("protocol", "also_differs").rows() == [("broadcast", ""), ("pairwise", "")]
    assert results.compare("protocol", "Pairwise")["also_differs"].to_list() == ["agents (baseline 16)"] * 2
    teams = simulate("flag-diversity", seeds="0-2").compare("b_agents", 0)
    assert teams.select("b_agents", "also_differs").rows() == [(seats, "") for seats in range(1, 9)]
    models = simulate(model=["sim:bounded", "sim:bayes"], agents=[4, 8], protocol="manager").compare(
        "model", "sim:bayes"
    )
    assert models.select("agents", "also_differs").rows() == [(4, ""), (8, "")]


def test_compare_says_which_of_several_baselines_a_row_is_against(simulate):
    rows = simulate("flag-protocols", b_agents=4, seeds="0-2").compare("protocol", "manager")
    assert rows["baseline_has"].to_list() == ["model_manager=sim:bounded", "model_manager=sim:reasoner"] * 2


def test_compare_by_one_models_option_holds_the_others_fixed(ask):
    sweep = {"models.openai:x.temperature": [0, 1], "models.openai:y.temperature": [0, 1]}
    rows = ask(model=["a=openai:x", "b=openai:y"], b_agents=2, protocol="manager", **sweep).compare("temperature", 0)
    assert rows.select("temperature_b", "also_differs", "baseline_has").rows() == [(0, "", ""), (1, "", "")]


def test_compare_never_takes_two_deployments_for_one(ask):
    ask(out="here")
    with StandIn() as other:
        ask(base_url=other.url, memory=2, out="there")
        assert (
            "endpoint of openai:stand-in"
            in swarmlens.compare("here", "there", by="memory", baseline=8)["also_differs"][0]
        )
        ask(base_url=other.url, seeds="1", out="there")
    with pytest.raises(swarmlens.InputError, match="cannot be pooled"):
        swarmlens.compare("here", "there", by="memory", baseline=8)


def test_results_do_not_change_when_their_folder_grows(simulate):
    before = simulate(seeds="0-4", out="study")
    simulate(seeds="0-9", out="study")
    assert before.summary["trials"][0] == 5


def test_compare_without_shared_seeds_gives_no_number(simulate):
    simulate(agents=4, seeds="0-1", out="study")
    row = simulate(agents=8, seeds="2-3", out="study").compare("agents", 4).row(0, named=True)
    assert (row["pairs"], row["dropped"], row["accuracy"], row["accuracy_low"]) == (0, 4, None, None)


@pytest.mark.parametrize(
    ("by", "baseline", "message"),
    [("agnets", 4, "nearest is 'agents'"), ("agents", 44, "nearest is '4'"), ("rounds", 10, "nothing to compare")],
)
def test_a_mistaken_comparison(simulate, by, baseline, message):
    with pytest.raises(swarmlens.InputError, match=message):
        simulate(agents=[4, 8]).compare(by, baseline)


def test_show_prints_the_exact_prompt_and_saves_the_image(ask, server, cli):
    ask(protocol="broadcast", concurrency=1, out="study")
    shown = cli("show", "study", "--trial", "0", "--call", "0", "--images", "sent").stdout
    system, user = server.requests[0]["messages"]
    (image,) = Path("sent").iterdir()
    assert f"--- system\n{system['content']}\n--- user\n[image {image.name}]\n{user['content'][1]['text']}\n" in shown
    assert Image.open(image).size == (150, 100)
    assert "no entry #999" in cli("show", "study", "--trial", "0", "--call", "999", status=2).stderr
    assert "no single trial" in cli("show", "study", "--trial", "nope-3", status=2).stderr


def test_help_and_studies_import_no_numeric_library():
    code = "import sys, swarmlens.cli; swarmlens.list_studies(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pydantic", "aiohttp"} & set(loaded)


@pytest.fixture
def hostile_study(simulate):
    Path("flags").mkdir()
    for label, colour in (("=1+1", "red"), ("<img src=x onerror=alert(1)> $x^$", "blue")):
        Image.new("RGB", (6, 4), colour).save(f"flags/{label}.png")
    Path("odd.toml").write_text('game = "flag"\ndescription = "<script>document.title = \'ran\'</script>"')
    return simulate("odd.toml", pool="flags", country=["=1+1", "<img src=x onerror=alert(1)> $x^$"])


def test_names_stay_text_in_spreadsheets(hostile_study):
    assert pl.read_csv(io.StringIO(hostile_study.text("trials", "csv")))["truth"][0] == "'=1+1"
    assert hostile_study.trials["truth"][0] == "=1+1"


def test_a_measure_that_some_seeds_lack_says_how_many_have_it(simulate):
    results = simulate("treasure", saboteurs=["none", "cover"], seeds="0-29")
    sides = [results.trials.filter(saboteurs=side)["won_if_winnable"] for side in ("none", "cover")]
    assert 0 < (have := sides[0].count()) < 30
    assert f"won_if_winnable {have}" in results.summary["measured_in"][0].split("; ")
    paired = results.compare("saboteurs", "none")["measured_in"][0].split("; ")
    assert f"won_if_winnable {(sides[1] == sides[0]).count()}" in paired
    assert "measured_in" in results.text()
    assert "measured_in" not in simulate().text()
