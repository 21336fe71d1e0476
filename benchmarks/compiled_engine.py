"""Simulated studies on the compiled engine, against the same studies on the live one.

python benchmarks/compiled_engine.py
"""

import subprocess
import sys
import tempfile
import time

import swarmlens

CASES = {
    "flag-population": ("flag-population", {}, "0-39"),
    "2,000 games of 8 agents": ("flag", {}, "1000-2999"),
    "10,000 agents, pairwise": ("flag", {"agents": 10_000}, "1000"),
    "500 agents, broadcast": ("flag", {"agents": 500, "protocol": "broadcast"}, "1000"),
}


def seconds(study: str, settings: dict, seeds: str, engine: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        swarmlens.run(study, settings=settings, seeds=seeds, engine=engine, out=out, report=False, progress=False)
        return time.perf_counter() - start


def main() -> None:
    seconds("flag", {}, "0", "auto")  # Loads the compiled code.
    for name, case in CASES.items():
        compiled, live = seconds(*case, "auto"), seconds(*case, "live")
        print(f"{name}: compiled {compiled:.2f} s, live {live:.1f} s, ratio {live / compiled:.0f}")
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command = [sys.executable, "-m", "swarmlens", "run", "flag-population", "--out", out]
        subprocess.run(command, check=True, capture_output=True)
        print(f"swarmlens run flag-population, with start-up and the report: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
