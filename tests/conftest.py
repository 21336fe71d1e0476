import itertools
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from services import Services
from standin import StandIn

import swarmlens
from swarmlens.api.running import RunOptions
from swarmlens.blocking import STOP_SIGNALS
from swarmlens.core.model_agent import ModelAgent
from swarmlens.models.request import ChatMessage, ToolCall, ToolSpec

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# A shell starts a background job with some signals ignored, as does nohup, and the tests of stopping need them.
signal.signal(signal.SIGINT, signal.default_int_handler)
for _number in STOP_SIGNALS:
    if signal.getsignal(_number) is signal.SIG_IGN:
        signal.signal(_number, signal.SIG_DFL)

COMMAND = [sys.executable, "-m", "swarmlens"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def start(arguments):
    """Run the command in the background. It is killed if a test fails while it runs."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child
            child.wait(60)
        finally:
            child.kill()


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test works in its own folder, and cannot use the developer's key or endpoint."""
    monkeypatch.chdir(tmp_path)
    for maker, setting in itertools.product(("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"), ("API_KEY", "BASE_URL")):
        monkeypatch.delenv(f"{maker}_{setting}", raising=False)
    for name in ("GOOGLE_API_KEY", "OLLAMA_HOST"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def simulate():
    """Run the Flag Game into a new folder. Keywords that are not options of `run` are settings."""
    folders = itertools.count()

    def run(study="flag", **settings):
        options = {name: settings.pop(name) for name in RunOptions.__annotations__ if name in settings}
        defaults = {"seeds": "0", "out": f"run{next(folders)}", "report": False, "progress": False}
        return swarmlens.run(study, settings=settings, **defaults | options)

    return run


@pytest.fixture
def ask(simulate, server):
    """Like `simulate`, but on the stand-in model, and small unless told otherwise."""

    def run(study="flag", **options):
        return simulate(
            study, **{"model": "openai:stand-in", "base_url": server.url, "agents": 4, "rounds": 2, **options}
        )

    return run


@pytest.fixture
def services():
    with Services() as server:
        yield server


@pytest.fixture
def via(simulate, services):
    """Like `ask`, on any route. One seed is 20 calls."""

    def run(route, **options):
        return simulate(
            **{"model": f"{route}:m", "base_url": services.base(route), "agents": 4, "rounds": 2, **options}
        )

    return run


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("swarmlens.models.retries._backoff", lambda state: 0)


@pytest.fixture
def cli():
    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def chatting(monkeypatch, server):
    """Every question offers a tool, and follows a failed call of it that names the test's folder."""
    server.reply = lambda body: '{"country": "Peru"}'
    single_turn = ModelAgent._request
    earlier = (
        ChatMessage("user", "Look it up."),
        ChatMessage("assistant", "", tool_calls=(ToolCall("c1", "look_up", "{}"),)),
        ChatMessage("tool", f"No word in {Path.cwd()} <img src=x>", tool_call_id="c1", is_error=True),
    )
    tools = (ToolSpec("look_up", "Look a word up.", '{"type": "object", "properties": {}}'),)

    def with_history(*arguments, **options):
        request = single_turn(*arguments, **options)
        system, user = request.messages
        return replace(request, messages=(system, *earlier, user), tools=tools)

    monkeypatch.setattr(ModelAgent, "_request", with_history)
