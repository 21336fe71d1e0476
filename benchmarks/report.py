"""What the report costs to write, and how soon it opens. Needs Playwright, and Chromium on the path."""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

REPEATS = 5


def cpu_seconds(*arguments: object) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run([sys.executable, "-m", "swarmlens", *map(str, arguments)], check=True, capture_output=True)
    return used() - before


def writing(folder: Path) -> None:
    times: dict[str, list[float]] = {"run --no-report": [], "run": [], "report, with nothing changed": []}
    for repeat in range(REPEATS):
        bare, whole = folder / f"bare{repeat}", folder / f"whole{repeat}"
        commands = [
            ("run", "flag-population", "--no-report", "--out", bare),
            ("run", "flag-population", "--out", whole),
        ]
        for taken, command in zip(times.values(), [*commands, ("report", whole)], strict=True):
            taken.append(cpu_seconds(*command))
    for name, taken in times.items():
        print(f"flag-population, {name}: {median(taken):.2f} CPU-seconds")


def opening(folder: Path) -> None:
    sizes = (10, 10_000)
    for trials in sizes:
        cpu_seconds("run", "flag", "--seeds", f"0-{trials - 1}", "--out", folder / str(trials))
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name, ready in (("index.html", "#trials tbody tr"), ("replay.html", ".agent")):
            times: dict[int, list[float]] = {trials: [] for trials in sizes}
            for trials in sizes * REPEATS:
                page = browser.new_page()
                # The page's own CPU time, which other work on the machine does not change.
                session = page.context.new_cdp_session(page)
                session.send("Performance.enable", {"timeDomain": "threadTicks"})
                page.goto((folder / str(trials) / "report" / name).as_uri())
                page.wait_for_selector(ready)
                metrics = {
                    metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]
                }
                times[trials].append(metrics["TaskDuration"])
                page.close()
            few, many = map(median, times.values())
            print(f"{name}: {few:.3f} CPU-seconds for 10 trials, {many:.3f} for 10,000, a ratio of {many / few:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        writing(Path(scratch))
        opening(Path(scratch))
