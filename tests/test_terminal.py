"""Choosing and ordering rows, long sweeps, the end of a run, and the command line's own conveniences."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import swarmlens
from swarmlens import InputError
from swarmlens.analysis.selection import Selection
from swarmlens.cli import app

QUIET = {"report": False, "progress": False}
PROTOCOLS = ["pairwise", "broadcast"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """48 conditions, whose sizes were given out of order."""
    settings = {"agents": [4, 2, 3], "protocol": PROTOCOLS, "uptake": [0, 0.3, 0.6, 1], "rounds": [1, 2]}
    return swarmlens.run("flag", settings=settings, seeds="0-3", out=tmp_path_factory.mktemp("sweep"), **QUIET)


def invoke(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def body(text):
    """Return the rows of the first block of a printed table, split into words."""
    return [line.split() for line in text.split("\n\n")[0].splitlines()[2:]]


@pytest.mark.parametrize("table", ["summary", "trials"])
def test_a_selection_is_what_polars_would_choose(sweep, table):
    whole = sweep.table(table)
    chosen = sweep.table(table, where=["accuracy >= 0.5", "protocol!=pairwise"], sort="-agents,accuracy")
    expected = whole.filter(pl.col("accuracy") >= 0.5, protocol="broadcast")
    assert 0 < len(chosen) < len(whole) / 2
    expected = expected.sort("agents", "accuracy", descending=[True, False], maintain_order=True)
    assert chosen.to_dicts() == expected.select(chosen.columns).to_dicts()


@given(st.lists(st.none() | st.integers(-3, 3) | st.floats(-3, 3)), st.sampled_from(["x", "-x"]))
def test_sorting_keeps_every_row_and_puts_missing_values_last(values, key):
    ordered = [row["x"] for _, row in Selection.parse(sort=key).apply({"x": value} for value in values)]
    numbers = sorted((value for value in values if value is not None), reverse=key == "-x")
    assert ordered == numbers + [None] * values.count(None)


def test_printed_rows_follow_the_selection_and_show_its_columns(sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    chosen = {"where": ["outcome=correct_consensus", "simulated=true"], "sort": ["-seed", "agents"]}
    text = sweep.text("trials", **chosen)
    assert [row[0] for row in body(text)] == sweep.table("trials", **chosen)["trial"].to_list() != []
    assert "simulated" in text.splitlines()[0]
    assert "SIMULATED" in text


def test_messages_can_be_chosen_and_sorted(simulate):
    results = simulate(agents=3, rounds=2)
    options = ["--table", "messages", "--where", "agent=1", "--sort", "-entry", "--format", "json"]
    rows = json.loads(invoke("results", results.folder, *options).stdout)
    assert rows == results.table("messages").filter(agent=1).reverse().to_dicts() != []
    with pytest.raises(InputError, match="reads holds lists"):
        results.table("messages", sort="reads")


@pytest.mark.parametrize(
    ("chosen", "error"),
    [
        ({"where": "acuracy<0.5"}, "unknown column 'acuracy'; the nearest is 'accuracy'"),
        ({"sort": "-agnets"}, "the nearest is 'agents'"),
        ({"where": "protocol=brodcast"}, "the nearest is 'broadcast'"),
        ({"where": "protocol!=brodcast"}, "the nearest is 'broadcast'"),
        ({"sort": "agents,"}, "--sort takes columns"),
        ({"where": "protocol>1"}, "holds text"),
        ({"where": "agents=four"}, "unknown value of agents"),
        ({"where": "accuracy"}, "in quotes"),
        ({"where": "accuracy<0,5"}, "a column, a sign and a value"),
        ({"where": "accuracy=>0.5"}, "a column, a sign and a value"),
        ({"where": "accuracy<0.5 and agents>2"}, "repeat --where"),
    ],
)
def test_a_mistyped_selection_is_an_error_and_never_an_empty_table(sweep, chosen, error):
    with pytest.raises(InputError, match=error):
        sweep.text(format="csv", **chosen)


def test_a_test_that_no_row_passes_says_so_and_keeps_the_columns(sweep):
    assert "No row has accuracy>1." in sweep.text(where="accuracy>1")
    assert list(csv.reader(io.StringIO(sweep.text(format="csv", where="accuracy>1")))) == [sweep.summary.columns]
    assert sweep.table(where="accuracy>1").shape == (0, sweep.summary.width)


def test_a_run_refuses_a_mistyped_column_before_any_call_and_plays_every_condition(ask, server):
    with pytest.raises(InputError, match="the nearest is 'accuracy'"):
        ask(sort="acuracy")
    assert not server.requests
    results = ask(agents=[2, 3, 4], rounds=1, where="agents>2", sort="-agents")
    assert results.summary["agents"].to_list() == [4, 3]
    assert len(swarmlens.load(results.folder).summary) == 3


def test_a_mistake_that_shows_only_after_a_run_says_that_nothing_is_lost():
    with pytest.raises(InputError, match=r"the nearest is 'pairwise'.*Every trial is saved"):
        invoke("run", "flag", "--seeds", "0", "--no-report", "--where", "protocol=pairwize")
    assert len(swarmlens.load("runs/flag").trials) == 1


def test_a_short_summary_is_in_order_of_its_settings(sweep):
    rows = body(sweep.text(where=["uptake=0", "rounds=1"]))
    assert [row[:2] for row in rows] == [[protocol, size] for protocol in PROTOCOLS for size in "234"]


def test_a_long_summary_shows_its_two_ends_in_one_block(sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = sweep.text()
    rows, best = body(text), sweep.table(sort="-accuracy")["accuracy"].to_list()
    assert len(text.splitlines()) < 35
    assert rows.pop(10)[0] == "..."
    at = text.splitlines()[0].index(" accuracy")
    shown = [float(line[at:].split()[0]) for line in text.splitlines()[2:23] if not line.startswith("...")]
    assert shown == pytest.approx(best[:10] + best[-10:], abs=0.006)
    assert "Of 48 conditions" in text
    assert "There is no room for" in text
    assert len(body(sweep.text(sort="agents"))) == sweep.text(format="markdown").count("\n| ") - 1 == 48


@pytest.mark.parametrize(("game", "setting"), [("flag", "agents=3,4"), ("naming", "agents=2,3"), ("treasure", None)])
def test_a_run_ends_with_findings_and_with_commands_that_work(game, setting):
    swept = ["--set", setting] if setting else []
    done = invoke("run", game, *swept, "--seeds", "0-1", "--out", "my 'runs'", "--no-report", "--format", "json")
    assert len(json.loads(done.stdout)) == 1 + bool(setting)
    assert "What was found\n- SIMULATED: " in done.stderr
    commands = [shlex.split(line)[1:] for line in done.stderr.splitlines() if line.startswith("  swarmlens ")]
    assert ("compare" in [command[0] for command in commands]) == bool(setting)
    assert commands.pop() == ["report", "my 'runs'"]
    assert all(invoke(*command).stdout for command in commands)


def test_a_wrong_path_is_answered_with_its_cure(sweep, cli):
    Path("notes").touch()
    with pytest.raises(InputError, match="with this folder after --out"):
        swarmlens.run(sweep.folder)
    with pytest.raises(InputError, match="by default is runs/STUDY"):
        swarmlens.load("notes")
    with pytest.raises(InputError, match="a file stands where a folder is needed"):
        swarmlens.run("flag", out="notes", **QUIET)
    error = cli("prompts", "flag", "--out", "notes", status=2).stderr
    assert error.startswith("error: cannot use 'notes': File exists; a file stands where a folder is needed")


def test_version_and_completion_load_no_numeric_library():
    script = Path("main.py")
    script.write_text(
        "import atexit, sys\nfrom swarmlens.cli import main\n"
        "atexit.register(lambda: print({'numpy', 'polars', 'scipy'} & set(sys.modules) or 'light'))\nmain()"
    )

    def printed(*arguments, **variables):
        command = [sys.executable, script, *arguments]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True).stdout

    assert printed("--version") == f"swarmlens {version('swarmlens')}\nlight\n"
    completing = {"_SWARMLENS_COMPLETE": "complete_bash", "COMP_WORDS": "swarmlens run flag-ph", "COMP_CWORD": "2"}
    assert printed(**completing).split() == ["flag-phases", "light"]
