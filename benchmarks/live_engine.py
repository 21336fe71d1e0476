"""One pairwise game of 128 agents and 10 rounds, against sending its messages one by one.

    python benchmarks/live_engine.py [LATENCY_SECONDS]

The baseline is given every advantage: it sends only the 1,280 messages, with no probes, from one ready-made request,
and stores nothing. SwarmLens also asks 1,408 probes, renders each prompt and commits each reply.
"""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from urllib.parse import urlsplit

from server import serving

import swarmlens

SETTINGS = {"agents": 128, "rounds": 10, "bandwidth": 3}
SEEDS = (101, 102, 103)


def one_by_one(url: str, messages: int) -> float:
    schema = {"properties": {"country": {"enum": ["France"]}}}
    body = json.dumps({"response_format": {"json_schema": {"schema": schema}}})
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    start = time.perf_counter()
    for _ in range(messages):
        connection.request("POST", "/v1/chat/completions", body.encode())
        connection.getresponse().read()
    return time.perf_counter() - start


def from_python(url: str, seed: int) -> tuple[float, float]:
    """Seconds, and milliseconds of CPU a call."""
    options = {"model": "openai:m", "base_url": url, "concurrency": 256, "report": False, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        run, start, cpu = swarmlens.run, time.perf_counter(), time.process_time()
        results = run("flag", settings=SETTINGS, seeds=seed, out=out, **options)
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu
        return wall, 1000 * cpu / results.trials["calls"][0]


def from_the_command_line(url: str, seed: int) -> float:
    command = [sys.executable, "-m", "swarmlens", "run", "flag", "--model", "openai:m", "--base-url", url]
    command += [
        "--concurrency",
        "256",
        "--seeds",
        str(seed),
        "--no-report",
        *(f"--set={k}={v}" for k, v in SETTINGS.items()),
    ]
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        subprocess.run([*command, "--out", out], check=True, capture_output=True)
        return time.perf_counter() - start


def main(latency: float) -> None:
    with serving(latency) as url:
        one_by_one(url, 1)  # Waits for the server to start.
        baseline = one_by_one(url, SETTINGS["agents"] * SETTINGS["rounds"])
        print(f"latency {latency} s; messages one by one: {baseline:.1f} s")
        for seed in SEEDS:
            (api, cpu), cli = from_python(url, seed), from_the_command_line(url, seed)
            print(
                f"seed {seed}: Python {api:.2f} s ({baseline / api:.1f} times sooner, {cpu:.2f} ms of CPU a call); "
                f"command line {cli:.2f} s ({baseline / cli:.1f} times sooner)"
            )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 0.2)
