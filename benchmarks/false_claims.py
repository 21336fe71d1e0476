"""The false-claims game: how often its interval holds the truth, and what sharing a study costs beside playing it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import binom
from timing import cpu_seconds

import swarmlens
from swarmlens.stats import bootstrap

TEAMS = 20


def coverage(rate):
    """Exact, for teams that adopt as one."""
    intervals = [bootstrap([1] * k + [0] * (TEAMS - k), 0, 1) for k in range(TEAMS + 1)]
    return sum(binom.pmf(k, TEAMS, rate) for k, (_, low, high) in enumerate(intervals) if low <= rate <= high)


def cpu(work, *arguments, **options):
    return cpu_seconds(lambda: work(*arguments, **options))[0]


if __name__ == "__main__":
    covered = {rate: coverage(rate) for rate in ((step + 0.5) / 1000 for step in range(1000))}
    worst = min(covered, key=covered.get)
    print(f"coverage: mean {sum(covered.values()) / len(covered):.1%}, least {covered[worst]:.1%} at {worst:.1%}")
    for seeds in (20, 200):
        with TemporaryDirectory() as scratch:
            folder, archive = Path(scratch, "sent"), Path(scratch, "study.zip")
            play = cpu(
                swarmlens.run, "false-claims", seeds=range(seeds), out=folder, report=False, progress=False, workers=1
            )
            steps = {
                "export": cpu(swarmlens.export, folder, archive),
                "check": cpu(swarmlens.check, archive),
                "import": cpu(swarmlens.import_archive, archive, Path(scratch, "received")),
            }
            ratios = ", ".join(f"{name} {seconds / play:.2f}x" for name, seconds in steps.items())
            print(f"{3 * seeds} simulated trials: play {play:.2f} CPU-seconds; {ratios}")
