"""The messages table, and the limits that count messages."""

import csv
import io
import json
from pathlib import Path

import pytest
from archives import rows_of

import swarmlens

EXAMPLES = Path(__file__).parents[1] / "examples"
RELAY = """
from swarmlens.kit import Settings, game

def teller(seen, uniform):
    return f"Teller {seen['agent']} has seen a heron by pond number {seen['agent'] + 7}."

@game(Settings, prompts={"turn": "{{ heard }}"}, measures=["done"], simulated={"teller": teller})
async def play(settings, group):
    heard = ""
    for agent in range(3):
        heard = f"The last word was: {await group.ask(agent, agent, str, heard=heard)}"
    return {"done": 1}
"""


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("flag", {"agents": 3, "rounds": 2}),
        ("naming", {"agents": 3}),
        ("false-claims", {"board": "free"}),
        ("treasure", {}),
        (EXAMPLES / "message_board.py", {"agents": 3}),
    ],
)
def test_every_game_has_a_row_for_each_entry_of_its_transcript(simulate, game, settings):
    results = simulate(game, **settings)
    rows = json.loads(results.text("messages", "json"))
    shown = swarmlens.show(results.folder, rows[0]["trial"]).splitlines()
    assert [f"#{row['entry']}" for row in rows] == [line.split()[0] for line in shown if line.startswith("#")]
    assert any(row["reads"] for row in rows)
    assert all(read < row["entry"] for row in rows for read in row["reads"])
    assert {(row["trial"], row["basis"], row["simulated"]) for row in rows} == {
        (results.trials["trial"][0], "declared", True)
    }
    assert results.table("messages").to_dicts() == rows
    in_csv = list(csv.DictReader(io.StringIO(results.text("messages", "csv"))))
    assert [list(map(int, row["reads"].split())) for row in in_csv] == [row["reads"] for row in rows]
    assert "SIMULATED" in results.text("messages")


def test_private_fields_are_in_neither_the_table_nor_the_exports_answer(simulate, server):
    server.reply = lambda body: json.dumps({"say": "Hello.", "vote": "Ash", "note": "A secret."})
    results = simulate(EXAMPLES / "hidden_profile.py", model="openai:stand-in", base_url=server.url, rounds=1)
    public = ['{"say": "Hello.", "vote": "Ash"}'] * 8
    assert results.table("messages")["text"].to_list() == public
    assert [row["answer"] for row in rows_of(swarmlens.export(results.folder, "a.zip"), "messages.csv")] == public


def test_a_game_that_passes_bare_strings_has_inferred_reads(simulate, cli):
    Path("relay.py").write_text(RELAY)
    rows = json.loads(cli("results", simulate("relay.py").folder, "--table", "messages", "--format", "json").stdout)
    assert [(row["reads"], row["basis"]) for row in rows] == [([], "declared"), ([0], "inferred"), ([1], "inferred")]
    assert rows[0]["text"] == "Teller 0 has seen a heron by pond number 7."


def test_a_game_of_ones_own_keeps_the_limits_of_exports_and_reports(simulate, monkeypatch):
    folder = simulate(EXAMPLES / "hidden_profile.py", seeds="0-2", rounds=1).folder
    monkeypatch.setattr("swarmlens.archives.messages.MAX_MESSAGES", 23)
    with pytest.raises(swarmlens.InputError, match="24 rows"):
        swarmlens.export(folder, "study.zip")
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)
    monkeypatch.setattr("swarmlens.report.replays.MOST_QUESTIONS", 16)
    assert "2 of 3 trials have a replay" in swarmlens.write_report(folder).read_text()
    monkeypatch.setattr("swarmlens.report.replays.LARGEST_ASKED", 7)
    with pytest.raises(swarmlens.InputError, match="up to 8 entries"):
        swarmlens.write_report(folder, trials="2")
