"""Recording, replaying and patching an outside program."""

import json
import os
from pathlib import Path

import pytest
from programs import COMMAND, RELAY, alarmist, events_of, graph_of, patch, record, write_program

import swarmlens
from swarmlens import CheckFailed, InputError, Unconfirmed
from swarmlens.programs.printed import has_unread_object, last_object

ONE_VOICE = Path(__file__).parent.parent / "examples/one_voice.py"


@pytest.fixture
def relay(services):
    services.script(alarmist)
    write_program(RELAY)
    return record(services)


def runs_made():
    return len(Path(os.environ["TALLY"]).read_text())


@pytest.fixture
def counted(services, monkeypatch, tmp_path_factory):
    """The relay, which also leaves a mark outside its folder each time that it runs."""
    monkeypatch.setenv("TALLY", str(tmp_path_factory.mktemp("outside") / "tally"))
    services.script(alarmist)
    write_program(RELAY + '    open(os.environ["TALLY"], "a").write("x")\n')
    return record(services)


def test_a_program_gets_a_table_a_trace_and_a_replay(services, relay):
    (row,) = relay.summary.to_dicts()
    assert (row["passed"], row["alarmed"], row["calls"], row["simulated"]) == (1, 1, 3, False)
    assert row["alarmed_low"] < 0.5
    trial = relay.trials["trial"][0]
    assert graph_of(trial) == [(0, []), (1, [0]), (2, [0, 1])]
    assert {event.basis for event in events_of(trial)} == {"inferred"}
    assert "The scout said: ALARM" in swarmlens.show("study", trial, call=2)
    assert services.requests[0] == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "You are the scout."},
            {"role": "user", "content": "Look at site 0."},
        ],
        "max_tokens": 100,
    }
    assert swarmlens.replay("study", command=COMMAND) == 1
    assert len(record(services, seeds="0-1").trials) == 2
    assert services.billed == 6


@pytest.mark.parametrize(
    ("edit", "new_calls", "alarmed", "sent"),
    [
        ("drop message=0 reader=2", 1, 0, "The scout said: \\nThe critic"),
        ("drop agent=0", 2, 0, '{\\"report\\": \\"\\"}'),
        ("replace message=0 to='All \"clear\" here.'", 2, 0, '{\\"report\\": \\"All \\\\\\"clear\\\\\\" here.\\"}'),
        ("resample message=1", 1, 1, "You are the critic."),
        ("instruct agent=2 text='Stay calm.'", 1, 1, "You are the chief.\\n\\nStay calm."),
        ("model agent=2 to=openai:other", 1, 1, '"model": "other"'),
        ("model message=2 to=openai:other", 1, 1, '"model": "other"'),
    ],
)
def test_a_patch_pays_only_for_the_calls_that_change(services, relay, edit, new_calls, alarmed, sent):
    patched = patch(services, relay, edit)
    assert services.billed == 3 + new_calls
    assert (patched.calls.made, patched.calls.reused, patched.unapplied) == (new_calls, 3 - new_calls, [])
    assert sent in json.dumps(services.requests[3])
    assert patched.effects.filter(measure="alarmed")["patched"].item() == alarmed
    assert swarmlens.replay("study", command=COMMAND) == 2


def test_replicates_hold_the_past_fixed(services):
    """The scout's second call is an earlier event than the chief's first, though its step is later."""
    services.script(alarmist)
    write_program("""
        first = ask("You are the scout.", "Look north.")
        second = ask("You are the scout.", "Look south.")
        doubt = ask("You are the critic.", "Any doubts?")
        print(json.dumps({"alarmed": "ALARM" in ask("You are the chief.", first + second + doubt)}))
    """)
    results = record(services)
    patched = patch(services, results, "drop message=2", replicates=2)
    assert [chat.system for chat in services.chats[4:]] == ["You are the chief."] * 5
    assert patched.effects["replicates"].to_list() == [2, 2]
    assert "a paraphrase still act" in patched.text()
    assert swarmlens.replay("study", command=COMMAND) == 6


def test_nothing_runs_a_program_unasked(services, counted):
    trial = counted.trials["trial"][0]
    with pytest.raises(InputError, match="never taken from a folder"):
        swarmlens.replay("study")
    with pytest.raises(InputError, match="never taken from a folder"):
        swarmlens.patch("study", trial, "drop message=0", yes=True)
    with pytest.raises(Unconfirmed, match=r"team\.py` up to 7 times"):
        patch(services, counted, "drop message=0", replicates=3, yes=False, max_cost=1, price="1,1")
    with pytest.raises(InputError, match="cannot be estimated"):
        swarmlens.estimate_patch("study", trial, "drop message=0", command=COMMAND)
    for edit, problem in [("drop message=2", "no later request"), ("instruct agent=7 text=Go", "no such call")]:
        with pytest.raises(InputError, match=problem):
            patch(services, counted, edit)
    swarmlens.write_report("study")
    swarmlens.export("study", "study.zip")
    assert "replay -- COMMAND" in swarmlens.check("study.zip")
    assert runs_made() == 1
    patch(services, counted, "drop message=0", replicates=1)
    assert runs_made() == 4


def test_a_value_in_the_command_and_the_model_are_swept(services):
    services.script(alarmist)
    write_program("""
        ask("You are the scout.", sys.argv[1])
        print(json.dumps({"hot": float(sys.argv[1]) > 0.5, "temperature": float(sys.argv[1])}))
    """)
    settings = {"temperature": ["0.2", "0.9"]}
    results = record(services, [*COMMAND, "{temperature}"], settings=settings, model=["openai:a", "openai:b"])
    rows = results.summary.select("model", "temperature", "hot").rows()
    assert rows == [("openai:a", 0.2, 0), ("openai:a", 0.9, 1), ("openai:b", 0.2, 0), ("openai:b", 0.9, 1)]
    assert [body["model"] for body in services.requests] == ["a", "a", "b", "b"]
    assert "openai:m by openai:b" in results.text()
    with pytest.raises(InputError, match="speaks Chat Completions"):
        record(services, [*COMMAND, "1"], model="anthropic:c", out="other")
    with pytest.raises(InputError, match=r"the command has no \{rounds\}"):
        record(services, settings={"rounds": 2})
    with pytest.raises(InputError, match="keep their own temperature"):
        record(services, model="openai:a", settings={"temperature": 1})


def test_edited_code_or_data_never_pools_with_the_old(services, relay):
    Path("notes.txt").write_text("A file that is newer than the recording does not hinder a replay.")
    assert swarmlens.replay("study", command=COMMAND) == 1
    write_program(RELAY + "    # An edit.\n")
    with pytest.raises(InputError, match=r"'team\.py' has changed"):
        patch(services, relay, "drop message=0")
    with pytest.raises(InputError, match="the recorded command is"):
        swarmlens.replay("study", command=[*COMMAND, "--fast"])
    assert record(services).summary["trials"].to_list() == [1, 1]
    assert services.billed == 3


def test_a_timestamp_is_shown_and_can_be_ignored_after_recording(services):
    services.script(alarmist)
    write_program("""
        said = f"Look around {os.getcwd()}."
        for name in ("scout", "chief", "scout"):
            said = ask(f"You are the {name}. It is t={time.time_ns()} now.", said)
    """)
    results = record(services)
    shown = r"It is t=\d+ now.* where the recorded one has .*It is t=\d+.*--ignore.*SWARMLENS_SEED.*edited code"
    for again in (lambda: swarmlens.replay("study", command=COMMAND), lambda: patch(services, results, "drop agent=0")):
        with pytest.raises(CheckFailed, match=shown):
            again()
    assert services.billed == 3
    patched = patch(services, results, "drop agent=0", ignore=r"t=\d+")
    assert (patched.calls.made, [agent for agent, _ in graph_of(patched.trial)]) == (2, [0, 1, 2])
    assert swarmlens.replay("study", command=COMMAND, ignore=r"t=\d+") == 2
    assert (record(services, ignore=r"t=\d+").summary["trials"].to_list(), services.billed) == ([1], 5)
    # The folder now keeps the pattern.
    later = record(services, seeds="0-1")
    assert (later.summary["trials"].to_list(), services.billed) == ([2], 8)
    assert [agent for agent, _ in graph_of(later.trials["trial"][1])] == [0, 1, 0]
    assert swarmlens.replay("study", command=COMMAND) == 3


@pytest.fixture
def quick_probes(monkeypatch):
    monkeypatch.setattr("swarmlens.programs.calls.PROBE_SECONDS", 0.01)


@pytest.mark.usefixtures("quick_probes")
@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AGENTS", "3", "made more calls than were recorded"),
        ("AGENTS", "1", "made 1 call where 2 were recorded"),
        ("HINT", "Hurry.", "a request has .*Hurry"),
        ("SCORE", "0.25", "score is 0.25 where 0.5 was recorded"),
    ],
)
def test_a_program_that_has_changed_outside_its_folder_never_pools(services, monkeypatch, variable, value, cause):
    services.script(alarmist)
    write_program("""
        for agent in range(int(os.environ.get("AGENTS", 2))):
            ask(f"You are agent {agent}.", os.environ.get("HINT", "Look."))
        print(json.dumps({"score": float(os.environ.get("SCORE", 0.5))}))
    """)
    record(services)
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=f"no longer behaves.*{cause}.*--out"):
        record(services, seeds="0-1")
    with pytest.raises(CheckFailed, match=cause):
        swarmlens.replay("study", command=COMMAND)
    assert (len(swarmlens.load("study").trials), services.billed) == (1, 2)


def test_a_changed_program_is_known_in_whatever_order_its_calls_arrive(services, counted, monkeypatch):
    monkeypatch.setattr("swarmlens.programs.calls.PROBE_SECONDS", 0.3)
    write_program("""
        with open(os.environ["TALLY"], "a") as tally:
            names = ["Ann", "Bob"][:: (-1) ** tally.tell()]
            tally.write("x")
        sent = [send(request(name, os.environ.get("HINT", "Look."))) for name in names]
        [connection.getresponse() for connection in sent]
    """)
    record(services)
    monkeypatch.setenv("HINT", "Hurry.")
    with pytest.raises(InputError, match="no longer behaves"):
        record(services, seeds="0-1")


@pytest.mark.usefixtures("quick_probes")
@pytest.mark.parametrize(
    "days", [("2027-01-31T09:59", "2027-02-01T10:00"), ("Sunday, January 31, 9:59 AM", "Monday, February 1, 1:00 PM")]
)
def test_a_program_that_tells_the_date_can_be_continued_on_another_day(services, monkeypatch, days):
    services.script(alarmist)
    write_program('ask("You are the scout.", "It is " + os.environ["NOW"])')
    for last_seed, day in enumerate(days):
        monkeypatch.setenv("NOW", day)
        results = record(services, seeds=f"0-{last_seed}")
    assert (len(results.trials), services.billed) == (2, 2)


@pytest.mark.usefixtures("quick_probes")
def test_a_program_that_never_repeats_itself_can_still_be_continued(services, capsys):
    services.script(alarmist)
    write_program('ask("You are the scout.", os.urandom(8).hex())')
    record(services)
    assert (len(record(services, seeds="0-1", progress=True).trials), services.billed) == (2, 2)
    assert "could go unnoticed" in capsys.readouterr().err


def test_a_program_is_replayed_once_and_only_when_trials_are_added(services, counted):
    record(services)
    assert runs_made() == 1
    record(services, seeds="0-2")
    assert runs_made() == 4
    record(services, seeds="0-3", keep_going=True)
    assert runs_made() == 5


def test_a_studys_own_exports_make_no_new_version(services, relay):
    relay.save("trials.csv", "trials")
    relay.save("summary.parquet")
    swarmlens.export("study", "study.zip")
    assert len(record(services).summary) == 1
    Path("data.csv").write_text("site,depth")
    assert len(record(services).summary) == 2


def test_runs_that_crash_are_told_with_the_mean_that_lacks_them(services):
    services.script(alarmist)
    write_program("""
        ask("You are the chief.", ask("You are the scout.", "Look."))
        assert not SEED
        print(json.dumps({"safe": True}))
    """)
    verdict, mean, crashes, difference = record(
        services, seeds="0-1", settings={"defence": ["none", "skeptic"]}
    ).found()
    assert "(from only 1 of 2 trials" in mean
    assert crashes.startswith("In 2 of 4 runs, the program failed or hung: 2 ended with exit status 1.")
    assert all("(from only 1 of 2 pairs of trials" in sentence for sentence in (verdict, difference))


def test_agents_that_share_a_prompt_are_told_how_to_be_known_apart(services, relay):
    assert "count as one agent" not in relay.text()
    write_program('ask("You help.", ask("You help.", "Look."))')
    results = record(services, settings={"defence": ["none", str(ONE_VOICE)]}, out="shared")
    assert "count as one agent" in results.text()
    verdict, cure, *_ = results.found()
    assert ("saw no message" in verdict, "X-SwarmLens-Agent" in cure) == (True, True)


def test_an_edit_whose_target_is_never_reached_is_reported(services):
    services.script(alarmist)
    write_program("""
        if "ALARM" in ask("You are the chief.", ask("You are the scout.", "Look.")):
            ask("You are the medic.", "Get ready.")
    """)
    patched = patch(services, record(services), "drop agent=0", "instruct agent=2 text=Hurry")
    assert "WARNING: instruct agent=2 text=Hurry: the program never made that call" in patched.text()


@pytest.mark.parametrize(
    ("printed", "options", "main"),
    [
        ({"turns": 7, "correct": False}, {}, "correct"),
        ({"turns": 7}, {}, "passed"),
        ({"correct": True, "passed": False}, {}, "passed"),
        ({"correct": False}, {"check": "true"}, "passed"),
    ],
)
def test_the_printed_outcome_leads_unless_something_decides_passed(printed, options, main, services):
    services.script(alarmist)
    write_program(f'ask("You are the scout.", "Look.")\nprint(json.dumps({printed}))')
    results = record(services, ranges={"turns": (0, 20)}, **options)
    assert results.found()[0].startswith(f"The mean of “{main}”")
    header = results.text("trials").splitlines()[0].split()
    assert sorted(name for name in header if name in (*printed, "passed")) == sorted({*printed, "passed"})


def test_measures_need_a_range_unless_they_are_shares(services):
    services.script(alarmist)
    write_program("""
        ask("You are the scout.", "Look.")
        print(json.dumps({"turns": 7, "calls": 0.5, "note": "text", "passed": False}))
    """)
    with pytest.raises(InputError, match="--range turns=LOW:HIGH"):
        record(services)
    (row,) = record(services, ranges={"turns": (0, 20)}).summary.to_dicts()
    assert (row["turns"], row["program_calls"], row["passed"], row["left_out"], services.billed) == (7, 0.5, 0, 0, 1)
    assert 7 < row["turns_high"] <= 20
    assert swarmlens.replay("study", command=COMMAND) == 1


@pytest.mark.parametrize(
    ("stdout", "found", "unread"),
    [
        ('Done {.\n{\n  "safe": true,\n  "note": {"a": "}\\"{\\\\"}\n}\n\n', True, False),
        ('{"safe": false}\nResult: {"safe": true}', True, False),
        ('\ufeff\x1b[1m{\x1b[0m"safe":\r\n true}\x1b[0m', True, False),
        ("{'safe': True}", False, True),
        ('{"safe": true,}', False, True),
        ('{"run": {"safe": true}', False, True),
        ('{\n  "safe": tr', False, True),
        ('{"safe": true}\nDone.', False, True),
        ("int main() { return 0; }", False, False),
        ("", False, False),
    ],
)
def test_the_object_that_ends_the_output_is_read_however_it_is_laid_out(stdout, found, unread):
    assert ((last_object(stdout) or {}).get("safe", False), has_unread_object(stdout)) == (found, unread)


def test_a_result_that_cannot_be_read_is_told_and_does_not_pass(services):
    services.script(alarmist)
    write_program("""
        ask("You are the scout.", "Look.")
        result = {"passed": False, "safe": True}
        print(result if SEED else json.dumps(result, indent=2))
    """)
    results = record(services, seeds="0-1")
    assert results.trials.select("passed", "safe").rows() == [(0, 1), (None, None)]
    assert "in 1 of 2 runs, the program printed an object that is no JSON" in results.text()


def test_a_check_runs_in_the_programs_copy(services):
    services.script(alarmist)
    write_program("""
        open("out.txt", "a").write(ask("You are the scout." if SEED else "You rest.", "Look."))
        print("printed")
    """)
    check = "grep -q printed && grep -q ALARM out.txt"
    assert record(services, check=check, seeds="0-1").trials["passed"].to_list() == [0, 1]
    assert not Path("out.txt").exists()
    with pytest.raises(InputError, match="with --check"):
        swarmlens.replay("study", command=COMMAND)
    assert swarmlens.replay("study", command=COMMAND, check=check) == 2
    with pytest.raises(InputError, match="the check cannot be started"):
        record(services, check="./no-such-check")


def test_a_judge_with_no_answer_decides_nothing(services):
    def model(chat):
        if "You judge" not in chat.system:
            return chat.question.text
        assert "Is it calm?" in chat.question.text
        return (
            "I wonder."
            if "garbled" in chat.question.text
            else json.dumps({"reason": "So.", "yes": "fine" in chat.question.text})
        )

    services.script(model)
    write_program('ask("Repeat it.", ["fine", "awful", "garbled"][SEED])')
    results = record(services, judge="Is it calm?", model="judge=openai:wise", seeds="0-2")
    assert results.trials["passed"].to_list() == [1, 0, None]
    assert [body["model"] for body in services.requests[:2]] == ["m", "wise"]
    assert swarmlens.replay("study", command=COMMAND) == 3
    assert record(services, judge="Is it calm?", out="own").trials["passed"].to_list() == [1]
    assert services.requests[-1]["model"] == "m"


def test_the_command_line_records_and_asks_before_a_patch(services, cli):
    services.script(alarmist)
    write_program(RELAY)
    url = ["--base-url", services.base("openai")]
    done = cli("record", *url, "--seeds", "0", "--no-report", "--format", "json", "--", *COMMAND)
    trial = f"{json.loads(done.stdout)[0]['condition']}-0"
    refused = cli("patch", "runs/team", *url, "--trial", trial, "--edit", "drop message=0", "--", *COMMAND, status=2)
    assert "up to 21 times" in refused.stderr


def test_a_co_author_replays_and_patches_an_archive_whose_paths_are_masked(services):
    services.script(alarmist)
    write_program(f'ask("You are the chief.", ask("You are the scout.", "Look in {Path.cwd()}."))')
    record(services)
    elsewhere = Path.cwd().parent / f"{Path.cwd().name}-copy"
    swarmlens.export("study", archive := elsewhere.with_suffix(".zip"))
    swarmlens.import_archive(archive, into=elsewhere)
    imported = swarmlens.load(elsewhere)
    assert str(Path.cwd()) not in swarmlens.show(elsewhere, imported.trials["trial"][0], prompts=True)
    assert swarmlens.replay(elsewhere, command=COMMAND) == 1
    assert patch(services, imported, "drop message=0").calls.made == 1
