"""Keys reach no file, and the user's own folders are not published."""

import json
import shlex
import signal
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest
from archives import members_of
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from researcher import researcher
from standin import answer, by_request, completion, failure, fields_of
from treasure_table import SMALL as TREASURE
from treasure_table import player

import swarmlens
from swarmlens.models.aliases import alias, is_alias, without_keys
from swarmlens.models.model import Model
from swarmlens.models.routes.transport import redact
from swarmlens.report.figures import save_plot
from swarmlens.runner.masking import Mask, same_unless_masked

KEY = "Fake-Key-123"
SMALL = {"agents": 2, "rounds": 2, "bandwidth": 3, "crops": "text"}


def everything_in(*paths):
    """Each file's bytes, with archives unzipped and records unpacked."""
    found = {}
    for top in map(Path, paths):
        for path in filter(Path.is_file, [top, *top.rglob("*")]):
            members = members_of(path) if path.suffix == ".zip" else {"": path.read_bytes()}
            found |= {f"{path}/{name}": data for name, data in members.items()}
    for name, data in list(found.items()):
        if data.startswith(b"SQLite format") and data[18] == 1:
            with closing(sqlite3.connect(":memory:")) as database:
                database.deserialize(data)
                found[f"{name}/records"] = b"".join(
                    zlib.decompress(r) for (r,) in database.execute("SELECT data FROM records")
                )
    return found


def holding(word, *paths):
    files = everything_in(*paths)
    assert files
    return [name for name, data in files.items() if word.encode() in data]


@pytest.fixture
def command():
    """A program that names its arguments in its reply and its errors, and counts its calls."""
    script = Path("Zelda/ask.sh").absolute()
    script.parent.mkdir()
    reply = r"{\"country\": \"Peru\", \"reason\": \"See $0 $*\"}"
    script.write_text(f'echo "$0 $*" >&2; echo >> {script}.calls; echo "{reply}"')
    return f"command:sh {script} --key {KEY}"


def calls_made():
    return len(Path("Zelda/ask.sh.calls").read_text())


@pytest.mark.parametrize(
    "arguments",
    [
        "--key KEY",
        "--api-key=KEY -v",
        "--access_token 'KEY'",
        "OPENAI_API_KEY=KEY ask",
        "-H 'Authorization: Bearer KEY'",
        '-H "x-api-key: KEY"',
        "https://host/v1?key=KEY&x=1",
        "https://me:KEY@host/v1",
        """--config '{"password": "KEY"}'""",
        "sk-KEY-0123456789",
        "from-the-environment-KEY",
    ],
)
def test_a_key_is_found_however_it_is_passed(arguments, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", f"from-the-environment-{KEY}")
    name = f"command:python ask.py {arguments.replace('KEY=', 'Key=').replace('KEY', KEY)}"
    stored = without_keys(name)
    assert KEY not in stored
    assert (is_alias(stored), without_keys(stored), alias(stored)) == (True, stored, alias(name))
    assert Model(name=name, route=name).identity == {"name": name, "route": name}


@pytest.mark.parametrize(
    "arguments",
    [
        "--max-tokens 100 --model llama-3.3-70b-instruct-turbo",
        "--key-file /etc/key --token {seed}",
        "--key ~/.k --auth -v",
    ],
)
def test_a_command_with_no_key_keeps_its_name(arguments):
    assert without_keys(f"command:ask {arguments}") == f"command:ask {arguments}"


def test_a_commands_key_reaches_no_file_and_no_call_is_repeated(simulate, command, capsys):
    trial = simulate(model=command, out="mine", progress=True, **SMALL).trials["trial"][0]
    edit = "model agent=0 to=" + shlex.quote(f"{command} --fast")
    swarmlens.patch("mine", trial, edit, model=command, replicates=1)
    paid = calls_made()
    simulate(model=command, out="mine", **SMALL)
    patched = swarmlens.patch("mine", trial, edit, model=command, replicates=1)
    (figures := Path("figures")).mkdir()
    save_plot(patched.plot(), figures)
    assert holding(KEY, figures) == holding("Zelda", figures) == []
    assert KEY not in patched.text("csv")
    assert calls_made() == paid
    assert swarmlens.replay("mine") == 4
    with pytest.raises(swarmlens.InputError, match="add --model ROUTE"):
        swarmlens.patch("mine", trial, "silence agent=0")
    swarmlens.export("mine", "mine/all.zip", verbatim=True)
    assert holding(KEY, "mine") == []
    assert KEY not in "".join(capsys.readouterr())


def test_a_key_that_an_earlier_release_stored_is_removed_and_its_calls_are_reused(simulate, command, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("swarmlens.models.aliases.key_spans", lambda command: [])
        earlier.setattr("swarmlens.models.routes.command.keys_in", lambda command: [])
        first = simulate(model=command, out="mine", **SMALL)
    assert holding(KEY, "mine")
    paid = calls_made()
    assert swarmlens.check(swarmlens.export("mine", "study.zip"))
    assert swarmlens.check(swarmlens.export("mine", "all.zip", verbatim=True))
    assert holding(KEY, "study.zip", "all.zip") == []
    again = simulate(model=command, out="mine", **SMALL)
    assert (calls_made(), again.trials["trial"].to_list()) == (paid, first.trials["trial"].to_list())
    assert again.table("spending")["model"].to_list() == again.summary["model"].to_list() == [without_keys(command)]
    assert swarmlens.replay("mine") == 1


def test_a_twins_file_has_no_key_or_path_and_is_still_checked(command):
    swarmlens.write_prompts("flag", prompts := Path("prompts").absolute())
    settings = {"agents": 2, "rounds": 1, "crops": "text", "prompts": prompts}
    swarmlens.fit_twin(model=command, calls=100, out="out/twin.json", settings=settings, progress=False)
    assert holding(KEY, "out") == holding(str(Path.cwd()), "out/twin.json") == []
    with pytest.raises(swarmlens.InputError, match="add --model ROUTE"):
        swarmlens.check_twin("out/twin.json")
    checked = swarmlens.check_twin("out/twin.json", model=command, settings={"agents": 2, "rounds": 1}, progress=False)
    assert "EXTRAPOLATION" not in str(checked)
    assert holding(KEY, "out") == []


@pytest.mark.usefixtures("impatient")
def test_a_key_that_a_server_echoes_reaches_no_file(ask, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def echo(body):
        said = server.headers[-1]["Authorization"]
        if len(server.requests) == 1:
            return failure(500, said, headers={"x-echo": said})
        return completion(answer(body, fields_of(body)["country"]["enum"][0], said)) | {"model": said}

    server.reply = echo
    assert ask(out="mine", **SMALL).record("0").notes[0] == "Bearer [key removed]"
    assert holding(KEY, "mine") == []


@pytest.mark.parametrize("spelled", ["abcd+ef/gh=", r"abcd\u002Bef\/gh\u003d", r"abcd+ef\\\/gh=", "abcd%2bef%2Fgh%3D"])
def test_an_echoed_key_is_removed_however_it_is_escaped(spelled):
    assert redact(f"Bad key {spelled}.", ["abcd+ef/gh="]) == "Bad key [key removed]."


def test_a_sheet_hides_the_users_folders(simulate, server):
    def telling(body):
        said = f"See {Path.cwd()}/notes"
        return json.dumps(
            {
                name: said if isinstance(value, str) and " " in value else value
                for name, value in json.loads(player(body)).items()
            }
        )

    server.reply = telling
    simulate("treasure", model="openai:m", base_url=server.url, out="mine", **TREASURE)
    swarmlens.write_sheet("mine", "sheet.csv")
    assert holding("***/notes", "sheet.csv")
    assert holding(Path.cwd().name, "sheet.csv") == []


def test_an_error_does_not_quote_a_typed_key(cli):
    assert KEY not in cli("run", "flag", "--model", f"comand:ask --key {KEY}", status=2).stderr


def test_a_killed_export_leaves_nothing_private_and_the_next_one_clears_up(simulate, command):
    simulate(model=command, out="mine", **SMALL)
    kill = "lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
    for moment in ("swarmlens.archives.snapshot.hide", "swarmlens.api.exchange.pack"):
        code = f"import os, signal, swarmlens.api.exchange; {moment} = {kill}; swarmlens.export('mine', 'out/a.zip')"
        assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
        assert not any(b"Zelda" in data for data in everything_in("out").values())
    running = Path("out/.swarmlens-running0")
    running.mkdir()
    (running / "swarmlens.db").touch()
    with FileLock(running / ".exporting"):
        swarmlens.export("mine", "out/a.zip")
    assert sorted(path.name for path in Path("out").iterdir()) == [running.name, "a.zip"]


def test_the_users_folders_in_replies_are_not_published(ask, server, monkeypatch):
    monkeypatch.setenv("HOME", "/home/Zélda")
    note = f"I read /home/Zélda/notes.txt and\n{Path.cwd()}/data."

    def telling(body):
        return answer(body, json.loads(by_request(body))["country"], note)

    server.reply = telling
    sent = ask(out="mine", **SMALL)
    report = swarmlens.write_report("mine").parent
    swarmlens.export("mine", "study.zip")
    for private in ("lda/notes", Path.cwd().name):
        assert holding(private, "mine/swarmlens.db")
        assert holding(private, report, "study.zip") == []
    assert holding("/****/******/notes.txt", report)
    assert swarmlens.check("study.zip")
    swarmlens.import_archive("study.zip", "theirs")
    assert swarmlens.replay("theirs") == 1
    assert swarmlens.load("theirs").trials.equals(sent.trials)
    assert not any(swarmlens.import_archive(swarmlens.export("theirs", "back.zip"), "mine"))
    assert "Zélda" in swarmlens.load("mine").record("0").notes[0]


def test_the_independent_checker_passes_masked_posts(simulate, server):
    def telling(body):
        reply = json.loads(researcher(body))
        return json.dumps(reply | {"text": f"Notes are in {Path.cwd()}/notes"} if "text" in reply else reply)

    server.reply = telling
    simulate("false-claims", model="openai:m", base_url=server.url, out="mine", board="free", agents=3, rounds=2)
    assert swarmlens.check(swarmlens.export("mine", "study.zip"))
    assert holding("***/notes", "study.zip")
    assert holding(Path.cwd().name, "study.zip") == []


@given(st.text('ab/*\\"\n é'), st.sampled_from(["", "/x", ".", '"']), st.booleans())
def test_a_mask_is_as_long_as_what_it_hides_and_is_the_same_in_json(before, after, escaped):
    mask, text = Mask([Path("/home/Zé lda"), Path("/root")]), f"{before}/home/Zé lda{after}"
    assert mask(text) == f"{before}/****/*******{after}"
    assert json.loads(mask(json.dumps(text, ensure_ascii=escaped))) == mask(text)
    assert same_unless_masked(text, mask(text))
    assert not same_unless_masked(f"{text}a", f"{mask(text)}b")


def test_a_mask_takes_whole_folders_only():
    mask = Mask([Path("/home/al"), Path("/root"), PureWindowsPath(r"C:\Users\al")])
    assert mask("/home/alice square/root /root/x") == "/home/alice square/root /****/x"
    assert json.loads(mask(json.dumps(r"C:\Users\al\x"))) == r"C:\*****\**\x"
