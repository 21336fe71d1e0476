"""How long a run takes when a service turns requests away at random, and when it has a real limit.

python benchmarks/overload.py
"""

import statistics
import tempfile
import time

from server import Refusals, serving

import swarmlens

LATENCY, REPEATS = 0.2, 3
SERVICES = {
    "no errors": Refusals(),
    "7% answered 503 at random": Refusals(503, share=0.07),
    "7% answered 500 at random": Refusals(500, share=0.07),
    "8 places, then 429": Refusals(429, places=8),
    "8 places, then 503": Refusals(503, places=8),
}


def timed(refusals: Refusals) -> tuple[float, int, int]:
    """Return the seconds of one study, its calls, and the requests that the service turned away."""
    with serving(LATENCY, refusals) as url, tempfile.TemporaryDirectory() as folder:
        settings = {"agents": 16, "rounds": 3, "crops": "text", "early_stop": 0}
        options = {"model": "openai:m", "base_url": url, "report": False, "progress": False}
        swarmlens.run("flag", settings=settings | {"agents": 2}, seeds="0", out=f"{folder}/warm", **options)
        refusals.count.value = 0
        start = time.perf_counter()
        results = swarmlens.run("flag", settings=settings, seeds="0-7", out=f"{folder}/timed", **options)
        return time.perf_counter() - start, results.summary["calls"][0], refusals.count.value


if __name__ == "__main__":
    runs = [{name: timed(refusals) for name, refusals in SERVICES.items()} for _ in range(REPEATS)]
    clean = statistics.median(run["no errors"][0] for run in runs)
    for name in SERVICES:
        seconds, calls, refused = map(statistics.median, zip(*(run[name] for run in runs), strict=True))
        print(f"{name}: {seconds:.1f} s ({seconds / clean:.2f}x) for {calls} calls; {refused} requests turned away")
