"""The `command:` route, with scripts that the tests write."""

import asyncio
import json
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import swarmlens
from swarmlens.models.model import Model
from swarmlens.models.request import ChatMessage, Picture, Request, ToolSpec
from swarmlens.models.routes import route_of


@pytest.fixture
def program(simulate):
    def run(code, arguments="", **options):
        Path("my model.py").write_text("import json, os, sys, time\n" + code)
        model = f"command:{shlex.quote(sys.executable)} -S 'my model.py' {arguments}".strip()
        return simulate(model=model, **{"protocol": "manager", "agents": 1, "rounds": 1, "crops": "text", **options})

    return run


def test_the_prompt_arrives_on_standard_input_in_an_empty_folder_with_no_shell(program):
    code = """
prompt = sys.stdin.read()
seen = [os.listdir(), sys.argv[1:], "hidden national flag" in prompt and "Reply with one JSON" in prompt]
print(json.dumps({"country": "Peru", "reason": json.dumps(seen)}))"""
    results = program(code, "'$(touch hacked)' ; *", bandwidth=3)
    assert json.loads(results.record("0").notes[0]) == [[], ["$(touch hacked)", ";", "*"], True]
    assert results.trials["max_tokens"][0] is None


def test_placeholders_pass_the_image_the_schema_and_the_options(program):
    code = """
images = [open(word[6:], "rb").read(4).hex() for word in sys.argv if word.startswith("--img=")]
country = json.load(open(sys.argv[1]))["properties"]["country"]["enum"][0]
print(json.dumps({"country": country, "reason": " ".join(sys.argv[2:4] + images)}))"""
    record = program(
        code, "{schema} {temperature} {max_tokens} --img={image}", crops="image", temperature=0.5, bandwidth=3
    ).record("0")
    assert (record.answers.tolist(), record.notes) == ([0, 0], {0: "0.5 4000 89504e47", 1: "0.5 4000"})


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ("", {"crops": "image"}, "gets no image"),
        ("", {"temperature": 0}, "placeholder {temperature}"),
        ("{top_p}", {}, "top_p needs both"),
        ("", {"base_url": "http://127.0.0.1:1"}, "cannot use base_url"),
        ("", {"max_cost": 1}, "needs the price"),
        ("'unclosed", {}, "cannot read the command"),
    ],
)
def test_nothing_is_dropped_quietly(program, arguments, options, message):
    with pytest.raises(swarmlens.InputError, match=message):
        program("sys.exit(1)", arguments, **options)


def test_an_edited_script_is_not_taken_for_the_old_model(program):
    program("""print('{"country": "Peru"}')""", out="study")
    with pytest.raises(swarmlens.InputError, match="--moved"):
        program("""print('{"country": "Chad"}')""", out="study")


def test_a_missing_program_is_named(simulate):
    with pytest.raises(swarmlens.InputError, match="was not found"):
        simulate(model="command:./no-such-program")


@pytest.mark.usefixtures("impatient")
def test_a_failure_is_no_answer_even_when_it_prints_one_and_its_key_is_removed(program, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "FAKE-KEY-123")
    code = """print('{"country": "Peru"}'); sys.exit("Bad key " + os.environ["VENDOR_TOKEN"])"""
    with pytest.raises(swarmlens.Stopped, match=r"status 1: Bad key \[key removed\]"):
        program(code)


@pytest.mark.usefixtures("impatient")
def test_a_program_that_hangs_is_ended(program, monkeypatch):
    started, start = [], asyncio.create_subprocess_exec

    async def start_and_note(*arguments, **options):
        started.append(await start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start_and_note)
    with pytest.raises(swarmlens.Stopped, match="no reply in time"):
        program("import signal; signal.pause()", timeout=0.01)
    assert {process.returncode for process in started} == {-signal.SIGKILL}


HISTORY = (
    ChatMessage("system", "Be brief."),
    ChatMessage("user", "Hello.", (Picture(np.zeros((2, 2, 3), np.uint8)),)),
    ChatMessage("assistant", "Good day."),
    ChatMessage("user", "Who is there?"),
)


def send_to_script(code, request):
    Path("model.py").write_text("import json, sys\n" + code)
    command = f"command:{shlex.quote(sys.executable)} -S model.py {{messages}}"
    route = route_of(Model(name="m", route=command, send_schema=False))
    return asyncio.run(route.send(request, route.parameters(0)))


def test_a_history_arrives_as_text_and_as_a_file_of_messages():
    code = """
messages = [[m["role"], m["content"], [open(i, "rb").read(4).hex() for i in m["images"]]]
            for m in json.load(open(sys.argv[1]))]
print(json.dumps([sys.stdin.read(), messages]))"""
    prompt, messages = json.loads(send_to_script(code, Request(HISTORY)).text)
    assert prompt == "Be brief.\n\nUser: Hello.\n\nAssistant: Good day.\n\nUser: Who is there?\n\nAssistant:"
    assert messages == [[message.role, message.text, ["89504e47"] if message.pictures else []] for message in HISTORY]


def test_tools_are_refused_before_the_program_starts(tmp_path):
    with pytest.raises(swarmlens.InputError, match="cannot be given tools"):
        send_to_script(f"open({str(tmp_path / 'ran')!r}, 'w')", Request(HISTORY, (ToolSpec("look", "Look.", "{}"),)))
    assert not Path("ran").exists()
