"""Replaying a finished study from its journal, against running it on an instant loopback server.

python benchmarks/replay.py
"""

import tempfile
import time

from server import serving

import swarmlens

STUDIES = {
    "pairwise, 4 to 64 agents, with images": (
        "flag-population",
        {"agents": [4, 8, 16, 32, 64], "rounds": 10},
        "100-107",
    ),
    "three protocols, with text": (
        "flag",
        {"protocol": ["pairwise", "broadcast", "manager"], "crops": "text"},
        "100-139",
    ),
}


def main() -> None:
    with serving(0) as url:
        options = {"model": "openai:m", "base_url": url, "report": False, "progress": False}
        with tempfile.TemporaryDirectory() as out:
            swarmlens.replay(swarmlens.run("flag", seeds=0, out=out, **options).folder)  # Imports are not counted.
        for name, (study, settings, seeds) in STUDIES.items():
            with tempfile.TemporaryDirectory() as out:
                start = time.perf_counter()
                calls = swarmlens.run(study, settings=settings, seeds=seeds, out=out, **options).summary["calls"].sum()
                ran = time.perf_counter()
                swarmlens.replay(out)
                run, replay = ran - start, time.perf_counter() - ran
            print(f"{name}, {calls:,} calls: run {run:.1f} s, replay {replay:.2f} s, ratio {run / replay:.1f}")


if __name__ == "__main__":
    main()
