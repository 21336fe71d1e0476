"""This checkout beside an earlier release, on the work behind each ratio in docs/evidence/speed.md.

python benchmarks/against_release.py PYTHON [WORD]

PYTHON is an interpreter that has the release installed, and WORD picks some of the workloads. The two take turns, and
each figure is the least CPU time of seven.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from server import serving

QUIET = {"report": False, "progress": False}
EXAMPLE = Path(__file__).parent.parent / "examples" / "hidden_profile.py"
ROUNDS = 7


def workloads(url: str) -> dict:
    """Return each workload as what prepares a folder, and what is timed."""
    import swarmlens

    def run(study, seeds, **settings):
        return lambda out: swarmlens.run(study, settings=settings, seeds=range(seeds), out=out, workers=1, **QUIET)

    def called(out):
        model = {"model": "openai:m", "base_url": url}
        swarmlens.run("flag", settings={"crops": "text", "early_stop": 0}, seeds=range(12), out=out, **model, **QUIET)

    long_game = {"rounds": 32, "early_stop": 0}
    return {
        "2,016 model calls": (None, called),
        "replaying them": (called, swarmlens.replay),
        "simulated games of 8 agents": (None, run("flag", 1_500, agents=8, **long_game)),
        "simulated games of 128 agents": (None, run("flag", 600, agents=128, **long_game)),
        "simulated games of 10,000 agents": (None, run("flag", 12, agents=10_000, **long_game)),
        "false claims": (None, run("false-claims", 10)),
        "treasure": (None, run("treasure", 6)),
        "a user's game": (None, run(EXAMPLE, 150, rounds=8)),
        "an export with its messages": (run("flag", 40, agents=128), lambda out: swarmlens.export(out, f"{out}/a.zip")),
    }


def serve(url: str) -> None:
    """Time each workload that is named on standard input."""
    known = workloads(url)
    print(json.dumps(list(known)), flush=True)
    for name in sys.stdin:
        prepare, timed = known[name.strip()]
        with tempfile.TemporaryDirectory() as out:
            if prepare:
                prepare(out)
            start = time.process_time()
            timed(out)
            print(time.process_time() - start, flush=True)


def main(release: str, word: str = "") -> None:
    def ask(side: subprocess.Popen, name: str) -> float:
        print(name, file=side.stdin, flush=True)
        return float(side.stdout.readline())

    with serving(0) as url:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sides = [subprocess.Popen([python, __file__, "--serve", url], **pipes) for python in (release, sys.executable)]
        names = [json.loads(side.stdout.readline()) for side in sides][0]  # noqa: RUF015 (both lines must be read)
        for name in (name for name in names if word in name):
            before, now = map(min, zip(*([ask(side, name) for side in sides] for _ in range(ROUNDS)), strict=True))
            print(f"{name}: {before:.2f} s in the release, {now:.2f} s here, ratio {now / before:.2f}", flush=True)
        for side in sides:
            side.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        main(*sys.argv[1:])
