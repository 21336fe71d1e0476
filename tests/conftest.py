import itertools
import subprocess
import sys

import pytest
from hypothesis import settings as hypothesis_settings
from standin import StandIn

import swarmlens

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

COMMAND = [sys.executable, "-m", "swarmlens"]


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test works in its own folder, and cannot use the developer's key or endpoint."""
    monkeypatch.chdir(tmp_path)
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def server():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def simulate():
    """Run the Flag Game into a new folder. Keywords that are not options of `run` are settings."""
    folders = itertools.count()

    def run(study="flag", *, seeds="0", out=None, model=(), base_url=None, concurrency=32, engine="auto", **settings):
        options = {"model": model, "base_url": base_url, "concurrency": concurrency, "engine": engine}
        out = out or f"run{next(folders)}"
        return swarmlens.run(study, settings=settings, seeds=seeds, out=out, report=False, progress=False, **options)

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
def cli():
    def run(*arguments, status=0, **options):
        done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == status, done.stderr
        return done

    return run
