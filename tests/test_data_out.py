"""Tables as Parquet, Markdown and LaTeX, the way to pandas, and logs for Inspect, each read back by its own reader."""

import io
import json
import os
import re
import subprocess
from html import unescape
from pathlib import Path

import pandas
import polars as pl
import programs
import pytest
from conftest import COMMAND
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import swarmlens
from swarmlens import InputError
from swarmlens.cli import app
from swarmlens.report.markup import as_latex, as_markdown
from swarmlens.report.tables import Table

HOSTILE = "<b>x</b> | [a](b) **c** _d_ `e` &amp; \\input{f} 100% é \ud83d"
texts = st.text("ab1 \n\\`*_<>|&~$[]()!#-+=.:/{}%^;", min_size=1).filter(str.strip)


def printed(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout_bytes


@given(texts)
@example("![a](b) <img src=x> a|b \\| 1. ~~a~~ &lt;")
@example("[a]: b")
def test_markdown_renders_any_text_as_itself(text):
    markdown = as_markdown(Table({"key": [text]}, {"value": [text]}, [text]))
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    assert set(re.findall(r"<(\w+)", html)) == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert [unescape(inner) for inner in re.findall(r"<(?:td|p)>(.*?)</", html)] == [" ".join(text.split())] * 3


@given(texts)
def test_latex_has_no_command_or_special_letter_from_a_cell(text):
    row = as_latex(Table({"key": [text]}, {"value": [text]}, [])).splitlines()[5]
    escapes = r"\\text(backslash|asciitilde|asciicircum|asciigrave|less|greater|bar)\{\}|\\[#$%&_{}]|^\{\}"
    cells = re.sub(escapes, "", row.removesuffix(r" \\")).split("&")
    assert len(cells) == 2
    assert not set("".join(cells)) & set("\\#$%_{}~^")
    assert not row.startswith(("[", "*"))


@pytest.mark.parametrize("format", ["markdown", "latex"])
def test_simulated_results_stay_marked_in_every_pasted_table(simulate, format):
    results = simulate(agents=[3, 4], rounds=2, seeds="0-1")
    patched = swarmlens.patch(results.folder, results.trials["trial"][0], "drop agent=0", replicates=2, progress=False)
    tables = [results.text(name, format) for name in ("summary", "trials", "messages", "costs", "claims")]
    tables += [swarmlens.compare_text(results.folder, by="agents", baseline=3, format=format), patched.text(format)]
    for table in tables:
        assert table.startswith("| " if format == "markdown" else "\\begin{table}")
        assert table.count("not evidence about any language model") == 1


def test_parquet_and_pandas_hold_what_json_does(ask, server):
    server.reply = lambda body: json.dumps({"country": "Peru", "reason": HOSTILE})
    results = ask(agents=[2, 3], rounds=1, seeds="0-1")
    for name in ("summary", "trials", "messages", "costs", "spending", "claims"):
        frame, rows = results.table(name), json.loads(results.text(name, "json"))
        assert pl.read_parquet(results.save(f"out/{name}.parquet", name)).equals(frame)
        assert pandas.read_parquet(f"out/{name}.parquet").shape == frame.to_pandas().shape == (len(rows), len(rows[0]))
    assert results.trials.to_pandas()["accuracy"].tolist() == results.trials["accuracy"].to_list()
    compared = printed("compare", results.folder, "--by", "agents", "--baseline", "2", "--format", "parquet")
    assert pl.read_parquet(io.BytesIO(compared)).to_dicts() == results.compare("agents", 2).to_dicts()
    trials = printed("results", results.folder, "--trials", "--where", "seed=1", "--format", "parquet")
    assert pl.read_parquet(io.BytesIO(trials))["seed"].to_list() == [1, 1]


def test_a_file_gets_the_format_of_its_name(simulate):
    results = simulate(agents=3, rounds=1)
    for suffix, format in {"csv": "csv", "json": "json", "md": "markdown", "tex": "latex"}.items():
        printed("results", results.folder, "--trials", "--out", f"t.{suffix}")
        assert Path(f"t.{suffix}").read_text("utf-8-sig") == results.text("trials", format)
    with pytest.raises(InputError, match="must end in"):
        results.save("t.xlsx")
    with pytest.raises(InputError, match="unknown column"):
        results.save("t.csv", sort="nothing")
    assert Path("t.csv").read_text("utf-8-sig") == results.text("trials", "csv")


def test_parquet_is_refused_at_a_terminal_before_anything_is_played():
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [*COMMAND, "run", "flag", "--format", "parquet"]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, text=True, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert (done.returncode, Path("runs").exists()) == (2, False)
    assert "> FILE.parquet" in done.stderr


@pytest.fixture
def through_inspect(monkeypatch, tmp_path):
    """Export a folder, and return its logs as Inspect reads them."""
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "inspect"))
    monkeypatch.delenv("INSPECT_TELEMETRY", raising=False)
    reader = pytest.importorskip("inspect_ai.log")

    def read(folder, *options):
        printed("export", folder, "--format", "inspect", "--out", "logs", *options)
        return [reader.read_eval_log(log, resolve_attachments=True) for log in reader.list_eval_logs("logs")]

    return read


@pytest.mark.parametrize("game", ["flag", "naming", "treasure", "false-claims"])
def test_inspect_reads_every_entry_and_score_of_any_game(simulate, through_inspect, game):
    results = simulate(game, seeds="0-1")
    logs, messages = through_inspect(results.folder), results.table("messages")
    assert {log.eval.task_id for log in logs} == set(results.summary["condition"])
    for log in logs:
        summary, main = (
            results.summary.row(by_predicate=pl.col("condition") == log.eval.task_id, named=True),
            log.results.scores[0],
        )
        assert (log.status, log.eval.tags, len(log.samples)) == ("success", ["SIMULATED"], 2)
        assert main.metrics["mean"].value == summary[main.name]
        assert log.stats.started_at == log.stats.completed_at != ""
        for sample in log.samples:
            assert next(iter(sample.scores)) == main.name
            (opening,) = [message for message in sample.messages if message.role == "system"]
            assert opening.text.startswith("SIMULATED")
            entries = [(m.metadata["entry"], m.metadata["reads"]) for m in sample.messages if m.metadata]
            assert entries == messages.filter(trial=sample.id).select("entry", "reads").rows()
            assert sample.scores[main.name].value == results.trials.filter(trial=sample.id)[main.name].item()


def test_inspect_gets_each_call_and_nothing_private(ask, server, chatting, through_inspect):
    server.reply = lambda body: json.dumps(
        {"country": "Peru", "reason": f"{HOSTILE} {Path.cwd()}/x"}, ensure_ascii=False
    )
    results = ask(agents=2, rounds=1)
    (log,) = through_inspect(results.folder)
    calls = [event for event in log.samples[0].events if event.event == "model"]
    assert len(calls) == results.trials["calls"].item()
    assert not log.eval.tags
    assert "<b>x</b>" in calls[0].output.completion
    system, _, assistant, tool, user = calls[0].input
    assert (system.role, assistant.tool_calls[0].function, calls[0].tools[0].name) == ("system", "look_up", "look_up")
    assert tool.error.message.startswith("No word in /***")
    assert user.content[0].image.startswith("data:image/png;base64,iVBOR")
    assert str(Path.cwd()) not in log.model_dump_json(exclude={"location"})
    assert server.url not in log.model_dump_json()
    (verbatim,) = through_inspect(results.folder, "--verbatim")
    assert str(Path.cwd()) in verbatim.samples[0].model_dump_json()

    swarmlens.import_logs(list(Path("logs").iterdir()), "back")
    assert set(swarmlens.load("back").table("messages")["agent"]) >= {"agent 0", "agent 1"}
    assert not [path for path in Path().iterdir() if path.name.startswith(".swarmlens")]


def test_inspect_gets_the_calls_of_a_recorded_program(services, through_inspect):
    programs.write_program(programs.RELAY)
    services.script(programs.alarmist)
    results = programs.record(services)
    (log,) = through_inspect(results.folder)
    replies = [event.output.completion for event in log.samples[0].events if event.event == "model"]
    assert replies == results.table("messages")["text"].to_list() != []
    assert "swarmlens show study" in results.ending()
