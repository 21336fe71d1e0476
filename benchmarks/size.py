"""Time and peak memory of the command line on the largest inputs. It needs 3 GB of disk, and Linux.

python benchmarks/size.py [agents|broadcast|trials|calls]...
"""

import os
import subprocess
import sys
import tempfile
import time

from server import serving


def measured(what: str, *arguments: str, stop_after: float | None = None) -> None:
    """Memory is that of the largest process, a worker included."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, "-m", "swarmlens", *arguments], **quiet)
    if stop_after:
        time.sleep(stop_after)
        os.kill(child.pid, 9)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == (9 if stop_after else 0), what
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    print(f"{what}: {wall:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1e3:.0f} MB", flush=True)


def agents(out: str) -> None:
    measured(
        "a pairwise game of a million agents, with its report",
        "run",
        "flag",
        "--set=agents=1000000",
        "--seeds=0",
        "--out",
        out,
    )


def broadcast(out: str) -> None:
    for size in (10_000, 100_000):
        settings = ["--set=protocol=broadcast", f"--set=agents={size}", "--set=early_stop=0", "--workers=1"]
        measured(
            f"20 broadcasts of {size:,} agents", "run", "flag", *settings, "--seeds=0-19", "--no-report", "--out", out
        )


def run_resume_and_report(what: str, out: str, *run: str) -> None:
    measured(f"{what}, killed after a minute", "run", *run, "--no-report", "--out", out, stop_after=60)
    measured(f"{what}, resumed", "run", *run, "--no-report", "--out", out)
    measured(f"{what}, run again with nothing left", "run", *run, "--no-report", "--out", out)
    measured(f"{what}, report", "report", out)
    measured(f"{what}, every trial as CSV", "results", out, "--trials", "--format=csv")


def trials(out: str) -> None:
    sweep = ["--set=agents=4,8", "--set=memory=2,8", "--seeds=0-249999"]
    # In one process, since the CPU time of a killed run's workers would be lost.
    run_resume_and_report("a million trials", out, "flag", *sweep, "--workers=1")


def calls(out: str) -> None:
    with serving(0) as url:
        model = ["--model=openai:m", f"--base-url={url}", "--set=crops=text"]
        run_resume_and_report("a million calls", out, "flag", *model, "--set=agents=32", "--seeds=0-1488")
    measured("a million calls, replay", "replay", out)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (agents, broadcast, trials, calls)}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](folder)
