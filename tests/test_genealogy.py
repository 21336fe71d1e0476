"""Following a claim through any trace."""

import json
from pathlib import Path

import pytest
from programs import RELAY, alarmist, record, write_program
from standin import text_of

import swarmlens

EXAMPLES = Path(__file__).parents[1] / "examples"
CLAIM = "the bridge is closed"


def log_of(*rows):
    Path("log.json").write_text(json.dumps([dict(zip(("agent", "text", "prompt"), row, strict=False)) for row in rows]))
    swarmlens.import_logs("log.json", "logs")


def events(found, *names):
    return found.events.select("entry", "agent", "event", *names).rows()


def test_a_claim_is_followed_through_a_log_without_prompts(cli):
    swarmlens.import_logs(EXAMPLES / "rumour.csv", "logs")
    found = swarmlens.trace_claim("logs", "0", "The bridge is CLOSED!", out="spread.svg")
    assert events(found, "source_entry", "share_said") == [
        (0, "scout", "first", None, 0.2),
        (2, "planner", "shown", 0, 0.2),
        (2, "planner", "repeated", 0, 0.4),
        (3, "driver", "shown", 2, 0.4),
        (3, "driver", "repeated", 2, 0.6),
        (4, "medic", "shown", 2, 0.6),
        (5, "cook", "shown", 2, 0.6),
        (5, "cook", "repeated", 2, 0.8),
    ]
    assert "only possibly saw" in found.text()
    assert Path("spread.svg").stat().st_size
    printed = cli("genealogy", "logs", "--trial", "0", "--claim", CLAIM, "--format", "json").stdout
    assert json.loads(printed) == found.events.to_dicts()
    address = cli("genealogy", "logs", "--trial", "0", "--claim", CLAIM, "--report").stderr.split()[-1]
    assert address.startswith(Path("logs/report/replay.html").resolve().as_uri())
    assert address.endswith("&claim=the+bridge+is+closed&first=0&shown=2,3,4,5&repeated=2,3,5")
    assert "No agent was found to say it" in swarmlens.trace_claim("logs", "0", "ridge is closed").text()
    with pytest.raises(swarmlens.InputError, match="at least one word"):
        swarmlens.trace_claim("logs", "0", "?")
    with pytest.raises(swarmlens.InputError, match="give --report"):
        swarmlens.trace_claim("logs", "0", CLAIM, out="spread.html")
    with pytest.raises(swarmlens.InputError, match="as in --column text=content"):
        swarmlens.import_logs(EXAMPLES / "rumour.csv", "logs", columns={"content": "text"})


def test_an_agent_is_shown_a_claim_only_if_its_prompt_holds_it():
    public = "We should all take the ferry, which leaves at noon today."
    log_of(
        ("a", f"<secret>I think {CLAIM}.</secret> {public}", "Speak."),
        ("b", f"Perhaps {CLAIM}, then.", f"a: {public}"),
        ("c", f"I hear that {CLAIM}.", f"Notice: {CLAIM}."),
        ("d", "Noted.", f"b: Perhaps {CLAIM}, then."),
    )
    assert events(swarmlens.trace_claim("logs", "0", CLAIM), "via", "source_agent") == [
        (0, "a", "first", None, None),
        (1, "b", "independent", None, None),
        (2, "c", "shown", "prompt", None),
        (2, "c", "repeated", "prompt", None),
        (3, "d", "shown", "message", "b"),
    ]


def test_a_claim_is_followed_through_tools_and_a_patch(simulate):
    game, rumour = EXAMPLES / "message_board.py", "rejects every answer"
    folder = simulate(game).folder
    found = swarmlens.trace_claim(folder, "0", rumour)
    rows = found.events.to_dicts()
    assert [(row["agent"], row["event"], row["via"]) for row in rows[:2]] == [
        (0, "shown", "prompt"),
        (0, "first", "prompt"),
    ]
    shown = [(row["agent"], row["source_entry"]) for row in rows[2:] if row["event"] == "shown"]
    assert shown == [(agent, rows[1]["entry"]) for agent in range(1, 6)]
    assert "SIMULATED" in found.text()

    swarmlens.patch(folder, "0", f"replace message={rows[1]['entry']} to=Hello", game=game, replicates=2)
    patched = swarmlens.load(folder).table("patches")["trial"][0]
    assert set(swarmlens.trace_claim(folder, patched, rumour).events["agent"]) == {0}


def test_a_programs_requests_say_who_was_shown_a_claim(services):
    services.script(alarmist)
    write_program(RELAY)
    folder = record(services).folder
    assert events(swarmlens.trace_claim(folder, "0", "alarm"), "source_entry") == [
        (0, 0, "first", None),
        (1, 1, "shown", 0),
        (2, 2, "shown", 0),
        (2, 2, "repeated", 0),
    ]
    assert events(swarmlens.trace_claim(folder, "0", "look at site"), "via") == [(0, 0, "shown", "prompt")]


def test_a_built_in_game_has_a_genealogy_of_any_answer(simulate):
    results = simulate(agents=6, rounds=4)
    said = results.table("messages")
    country = said["text"][-1].split()[0]
    found = swarmlens.trace_claim(results.folder, "0", country).events
    first = said.filter(said["text"].str.contains(country))["entry"][0]
    assert found.row(0, named=True).items() >= {"entry": first, "event": "first", "simulated": True}.items()


def test_a_grader_finds_paraphrases_and_denials_and_a_failed_grade_is_no_finding(server):
    stances = {"Hello.": "ignores", "No crossing.": "asserts", "Is it so?": "doubts", "It is open.": "refutes"}
    stances["Mumble."] = "unreadable"
    server.reply = lambda body: json.dumps({"stance": next(v for k, v in stances.items() if k in text_of(body))})
    log_of(("a", "Hello."), ("b", "No crossing."), ("a", "Is it so?"), ("c", "No crossing."), ("b", "It is open."))
    grading = {"model": "openai:stand-in", "base_url": server.url, "progress": False}
    found = swarmlens.trace_claim("logs", "0", CLAIM, **grading)
    assert [row for row in events(found, "share_asserting") if row[2] != "shown"] == [
        (1, "b", "first", 1 / 3),
        (2, "a", "doubted", 1 / 3),
        (3, "c", "repeated", 2 / 3),
        (4, "b", "refuted", 1 / 3),
    ]
    assert "model-labelled" in swarmlens.trace_claim("logs", "0", CLAIM, **grading).text()
    assert len(server.requests) == 4

    Path("logs").rename("earlier")
    log_of(("a", "Mumble."), ("b", "No crossing."))
    found = swarmlens.trace_claim("logs", "0", CLAIM, **grading)
    assert events(found) == [(0, "a", "ungraded"), (1, "b", "said")]
    assert "Who said it first is not known" in found.text()
