"""Unchanged programs on agent frameworks and the makers' SDKs. Each is recorded, replayed and patched."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from programs import events_of, graph_of, patch, record, words_for
from services import call, pack

import swarmlens

PROGRAMS = Path(__file__).with_name("frameworks")
EXAMPLE = Path(__file__).parent.parent / "examples" / "langgraph_team" / "team.py"
COMMAND = [sys.executable, "team.py"]
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
}
IN_TURN = [(0, []), (1, [0]), (2, [0, 1])]
WITH_A_TOOL = [(0, []), (0, [0]), (1, [1])]


def respond(route, body):
    """Say something new, and call the first tool that is offered, once."""
    assert "stream" not in body or body["stream"] is False
    spelled, calls = json.dumps(body), []
    if body.get("tools") and "Cracks." not in spelled:
        calls = [call(body["tools"][0].get("function", body["tools"][0])["name"])]
    return pack(route, words_for(spelled), calls=calls)


@pytest.mark.parametrize(
    ("program", "route", "graph"),
    [
        (EXAMPLE, "openai", IN_TURN),
        (PROGRAMS / "autogen_team.py", "openai", IN_TURN),
        (PROGRAMS / "agents_team.py", "responses", [(0, []), (1, [0])]),
        (PROGRAMS / "openai_team.py", "openai", WITH_A_TOOL),
        (PROGRAMS / "anthropic_team.py", "anthropic", WITH_A_TOOL),
    ],
    ids=["langgraph", "autogen", "agents", "openai", "anthropic"],
)
def test_an_unchanged_program_is_recorded_replayed_and_patched(services, monkeypatch, program, route, graph):
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    shutil.copy(program, "team.py")
    services.respond = respond
    results = record(services, COMMAND, route)
    trial = results.trials["trial"][0]
    assert results.trials["passed"].to_list() == [1], swarmlens.show("study", trial)
    assert graph_of(trial) == graph

    services.respond = lambda route, body: pytest.fail("a replay made a call")
    assert swarmlens.replay("study", command=COMMAND) == 1
    assert len(services.requests) == len(graph)

    services.respond = respond
    reader, (*_, entry) = graph[-1]
    words = events_of(trial)[entry].output["text"].partition("\n")[0]
    assert words in json.dumps(services.requests[-1])
    patched = patch(services, results, f"drop message={entry} reader={reader}", command=COMMAND, route=route)
    assert (patched.calls.made, len(services.requests)) == (1, len(graph) + 1)
    assert words not in json.dumps(services.requests[-1])
    assert patched.effects.filter(measure="passed")["patched"].item() == 1
