"""Other cores, a cluster, and large inputs."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import polars as pl
import pytest
from conftest import start, wait_until

import swarmlens
from swarmlens import InputError

SLOW = ["--model", "sim:reasoner", "--set", "agents=3000"]
SWEEP = {"agents": [4, 300], "protocol": ["pairwise", "broadcast"], "model": ["sim:bounded", "sim:reasoner"]}


def stored(folder):
    """Everything that a folder says of its trials."""
    with closing(sqlite3.connect(Path(folder, "swarmlens.db"))) as database:
        query = (
            "SELECT condition, seed, status, counted, measures, data FROM trials LEFT JOIN records ON trial = number"
        )
        return sorted(database.execute(query))


def complete(folder):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{folder}/swarmlens.db?mode=ro", uri=True)) as database:
        return database.execute("SELECT count(*) FROM records").fetchone()[0]
    return 0


def test_workers_give_the_results_of_one_process(simulate):
    alone, shared = (simulate(seeds="0-29", workers=workers, **SWEEP) for workers in (1, 2))
    assert len(stored(alone.folder)) == 240
    assert stored(shared.folder) == stored(alone.folder)


def test_a_script_with_no_guard_runs_once_and_shares_work_when_that_pays(simulate):
    Path("script.py").write_text(
        "import asyncio, swarmlens, swarmlens.runner.workers as crew, loky\n"
        "loky.cpu_count, shared, played = lambda: 2, crew._shared, crew._played\n"
        "crew._shared = lambda *arguments: print('shared') or shared(*arguments)\n"
        # This process alone is slow, so it cannot finish before the workers are ready, however busy the machine.
        "async def slowly(*arguments): return await asyncio.sleep(0.3, (0.3, (await played(*arguments))[1]))\n"
        "crew._played = slowly\n"
        "print('started')\n"
        "for seeds in (2, 500):\n"
        "    swarmlens.run('flag', seeds=range(seeds), out='auto', report=False, progress=False)\n"
        "    print(seeds)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=200, check=True)
    assert (done.stdout.split(), done.stderr) == (["started", "2", "shared", "500"], "")
    assert stored("auto") == stored(simulate(seeds=range(500), workers=1).folder)


def test_an_interrupted_run_with_workers_resumes(simulate):
    with start(["run", "flag", *SLOW, "--seeds", "0-9999", "--out", "run", "--workers", 2]) as child:
        wait_until(lambda: complete("run"))
        child.send_signal(signal.SIGINT)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode == 3
    counted = [seed for _, seed, _, counted, _, _ in stored("run") if counted]
    assert counted == list(range(len(counted)))
    seeds = len(counted) + 50
    resumed = simulate(model="sim:reasoner", agents=3000, seeds=range(seeds), out="run")
    assert seeds < 10_000
    assert resumed.summary["trials"].to_list() == [seeds]


def test_no_worker_outlives_a_killed_run():
    import psutil

    arguments = ["run", "flag", *SLOW, "--seeds", "0-9999", "--out", "run", "--workers", 2]
    with start(arguments) as child:
        wait_until(lambda: complete("run"))
        workers = psutil.Process(child.pid).children()
        child.kill()

    def running(worker):
        with suppress(psutil.NoSuchProcess):
            return worker.status() != psutil.STATUS_ZOMBIE

    assert len(workers) >= 2
    wait_until(lambda: not any(map(running, workers)))


def test_an_error_in_a_worker_reaches_the_user(simulate):
    with pytest.raises(InputError, match="numbered from 0 to 7"):
        simulate(patch="silence agent=9", seeds="0-9", workers=2)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and its two worker processes."""
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "dask.json",
    ]
    with ExitStack() as stack:

        def launch(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *local]
            options = {"stderr": subprocess.DEVNULL, "env": {**os.environ, "OMP_NUM_THREADS": "1"}}
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        launch("scheduler", "--port", "0")
        workers = [launch("worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path) for _ in range(2)]
        wait_until(lambda: Path("dask.json").exists() and "}" in Path("dask.json").read_text())
        address = re.search(r"tcp://127\.0\.0\.1:\d+", Path("dask.json").read_text())[0]
        from distributed import Client

        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, workers, client


def test_a_cluster_that_loses_a_worker_loses_and_repeats_nothing(simulate, ask, server, cluster):
    address, workers, client = cluster
    arguments = ["run", "flag", *SLOW, "--seeds", "0-599", "--out", "far", "--no-report"]

    def busy():
        return sum(map(bool, client.processing().values()))

    with start([*arguments, "--scheduler", address]) as child:
        wait_until(lambda: complete("far") and busy() == 2)
        workers[0].kill()
        assert complete("far") < 600
        assert "The cluster has 2 workers" in child.stderr.read()
    assert child.returncode == 0
    assert stored("far") == stored(simulate(model="sim:reasoner", agents=3000, seeds="0-599", workers=1).folder)

    # A hosted model is called from here, and its simulated baseline is played there.
    mixed = {"model": ["openai:stand-in", "sim:bayes"], "seeds": "0-2"}
    far = ask(scheduler=address, **mixed)
    assert far.table("spending")["replies"].to_list() == [len(server.requests)]
    assert stored(far.folder) == stored(ask(**mixed).folder)


def test_a_local_model_answers_on_a_cluster_as_it_does_here(simulate, cluster):
    if not os.environ.get("CI"):
        pytest.importorskip("torch")
    address, _, client = cluster
    game = {"model": "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "agents": 4, "rounds": 1, "seeds": "0-1"}
    far = simulate("naming", scheduler=address, **game)
    assert list(client.run(lambda: "torch" in __import__("sys").modules).values()) == [True, True]
    assert stored(far.folder) == stored(simulate("naming", **game).folder)
    assert swarmlens.replay(far.folder) == 2


def test_bad_choices_of_where_to_play(simulate):
    with pytest.raises(InputError, match="--workers"):
        simulate(workers=0)
    with pytest.raises(InputError, match="cannot reach the scheduler"):
        simulate(scheduler="nowhere://127.0.0.1:1", out="never")
    assert not Path("never").exists()


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_game_takes_under_60_bytes_a_question(simulate):
    """A million agents ask 21 million questions in 10 rounds. benchmarks/size.py plays them."""
    simulate()
    assert peak(lambda: simulate(agents=50_000, early_stop=0)) < 60 * 21 * 50_000


def test_a_broadcast_needs_no_table_of_agents_by_agents(simulate):
    simulate(protocol="broadcast")
    assert peak(lambda: simulate(agents=10_000, protocol="broadcast", early_stop=0)) < 10_000**2 / 4


def test_rows_that_are_written_in_batches_have_one_header_and_every_column(simulate, cli):
    simulate(seeds="0-5099", agents=2, rounds=1, out="run", workers=1)
    trials = simulate(protocol="manager", out="run").trials
    for format, read, source in (("csv", pl.read_csv, str.encode), ("json", pl.from_dicts, json.loads)):
        found = read(source(cli("results", "run", "--trials", "--format", format).stdout), infer_schema_length=None)
        assert (found.columns, found.height) == (trials.columns, 5_101)
        assert found.select("trial", "accuracy", "model_manager").equals(
            trials.select("trial", "accuracy", "model_manager")
        )
