"""`openai:` and `ollama:` against a real Ollama server with SmolLM2. It cannot name flags, so this tests plumbing."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conversing import TOOLS, send

import swarmlens
from swarmlens.models.model import Model
from swarmlens.models.request import ChatMessage, Request, ToolCall
from swarmlens.models.routes import route_of

MODELFILE = '''FROM WEIGHTS
TEMPLATE """{{ if .Tools }}<|im_start|>system
Tools: {{ .Tools }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
'''


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    if not (program := os.environ.get("SWARMLENS_TEST_OLLAMA")):
        pytest.skip("set SWARMLENS_TEST_OLLAMA to the path of an ollama program")
    from huggingface_hub import snapshot_download

    home = tmp_path_factory.mktemp("ollama")
    cached = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    # Ollama refuses the cache's symbolic links.
    (home / "Modelfile").write_text(MODELFILE.replace("WEIGHTS", str(shutil.copytree(cached, home / "weights"))))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    quiet = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve"], **quiet) as server:
        try:
            for _ in range(100):
                if subprocess.run([program, "list"], **quiet).returncode == 0:
                    break
                time.sleep(0.2)
            subprocess.run([program, "create", "smol", "-f", home / "Modelfile"], check=True, timeout=300, **quiet)
            yield f"http://{host}/v1"
        finally:
            server.terminate()
    shutil.rmtree(home)


def test_a_real_model_plays_every_protocol_and_its_games_replay(ollama, cli):
    settings = [
        "crops=text",
        "agents=3",
        "rounds=1",
        "protocol=pairwise,broadcast,manager",
        "temperature=0.2",
        "max_tokens=60",
    ]
    command = [
        "run",
        "flag",
        "--model",
        "openai:smol",
        "--base-url",
        ollama,
        "--seeds",
        0,
        "--out",
        "study",
        "--format",
        "json",
    ]
    command += [word for setting in settings for word in ("--set", setting)]
    rows = json.loads(cli(*command).stdout)
    assert [(row["trials"], row["simulated"]) for row in rows] == [(1, False)] * 3
    assert all(row["invalid_rate"] < 0.5 and row["invalid_replies"] == 0 for row in rows)
    assert "0 to play" in cli(*command).stderr
    assert swarmlens.replay("study") == 3
    assert '"model":"smol"' in swarmlens.show("study", f"{rows[0]['condition']}-0", call=0)


@pytest.mark.parametrize("route", ["openai", "ollama"])
def test_the_token_cap_reaches_the_server(ollama, simulate, route):
    row = simulate(model=f"{route}:smol", base_url=ollama, crops="text", agents=2, rounds=1, max_tokens=2).summary.row(
        0, named=True
    )
    assert (row["cut_off_replies"], row["invalid_rate"]) == (6, 1)


def test_the_native_route_plays_and_reports_its_usage(ollama, simulate):
    results = simulate(
        model="ollama:smol", base_url=ollama, crops="text", agents=2, rounds=1, temperature=0.2, max_cost=0
    )
    bill = results.table("spending").row(0, named=True)
    assert results.summary["answered_replies"][0] == 6
    assert (bill["input_tokens"] > 6 * 100, bill["output_tokens"] > 6, bill["dollars"]) == (True, True, 0)


def test_the_native_route_never_shortens_a_prompt(ollama, simulate):
    with pytest.raises(swarmlens.InputError, match="context=TOKENS"):
        simulate(model="ollama:smol", base_url=ollama, crops="text", context=64)


@pytest.mark.parametrize("route", ["openai", "ollama"])
def test_an_image_is_never_dropped_for_a_text_model(ollama, simulate, route):
    with pytest.raises(swarmlens.SwarmLensError, match="crops=text"):
        simulate(model=f"{route}:smol", base_url=ollama, agents=2, rounds=1)


@pytest.mark.parametrize("route", ["openai", "ollama"])
def test_a_mistyped_model_is_named_with_the_nearest(ollama, simulate, route):
    with pytest.raises(swarmlens.InputError, match="the nearest is 'smol:latest'"):
        simulate(model=f"{route}:smoll", base_url=ollama, crops="text")


@pytest.mark.parametrize("route", ["openai", "responses", "anthropic", "ollama"])
def test_tools_calls_and_results_all_reach_the_prompt(ollama, route):
    def prompt_tokens(tools=TOOLS[:1], arguments="{}", result="a wall"):
        history = (
            ChatMessage("user", "Look around."),
            ChatMessage("assistant", "", tool_calls=(ToolCall("a1", "look", arguments),)),
            ChatMessage("tool", result, tool_call_id="a1"),
        )
        sender = route_of(Model(name="m", route=f"{route}:smol", base_url=ollama, max_tokens=1))
        return send(sender, Request(history, tools)).usage.prompt

    plain = prompt_tokens()
    assert prompt_tokens(tools=TOOLS) > plain + 20
    assert prompt_tokens(arguments='{"broken": "' + "far " * 20) > plain + 20
    assert prompt_tokens(result="a wall" + " too" * 20) == plain + 20


def test_a_program_on_the_openai_sdk_is_recorded_replayed_and_patched(ollama):
    shutil.copy(Path(__file__).with_name("frameworks") / "openai_team.py", "team.py")
    options = {"command": [sys.executable, "team.py"], "base_url": ollama, "progress": False}
    results = swarmlens.record(**options, model="openai:smol", seeds=0, out="study", report=False)
    (row,) = results.trials.to_dicts()
    assert (row["ending"], row["replaced"]) == ("exit status 0", "openai:m by openai:smol")
    assert swarmlens.replay("study", command=options["command"]) == 1
    patched = swarmlens.patch("study", row["trial"], "instruct agent=1 text=Hurry.", **options, replicates=0, yes=True)
    assert (patched.calls.made, patched.calls.reused) == (1, row["calls"] - 1)
