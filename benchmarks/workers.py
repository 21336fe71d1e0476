"""Simulated studies with the default choice of workers, against one process, and against the live engine.

python benchmarks/workers.py
"""

import tempfile
import time

import swarmlens

CASES = {
    "flag-population": ("flag-population", {}, "0-39"),
    "60,000 games of 8 agents": ("flag", {}, "1000-60999"),
    "600 games of 20,000 agents": ("flag", {"agents": 20_000}, "1000-1599"),
    "300 games of treasure": ("treasure", {}, "1000-1299"),
}


def seconds(study: str, settings: dict, seeds: str, **options) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        swarmlens.run(study, settings=settings, seeds=seeds, out=out, report=False, progress=False, **options)
        return time.perf_counter() - start


def main() -> None:
    for name, case in CASES.items():
        seconds(*case[:2], "0", workers=1)  # Loads the compiled code.
        one, usual = seconds(*case, workers=1), seconds(*case)
        print(f"{name}: one process {one:.2f} s, by default {usual:.2f} s, ratio {one / usual:.2f}")
    seconds("flag", {}, "0", engine="live")
    compiled, live = (seconds(*CASES["flag-population"], workers=1, engine=engine) for engine in ("auto", "live"))
    print(f"flag-population: compiled {compiled:.2f} s, live {live:.1f} s, ratio {live / compiled:.0f}")


if __name__ == "__main__":
    main()
