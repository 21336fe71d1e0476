"""CPU time and peak memory to import a large log and follow a claim through it, at two sizes.

    python benchmarks/large_log.py [MESSAGES]

A thousand agents write messages of about 20 words into one trial. With prompts, each prompt quotes three of the last
2,000 messages, and the share of those reads that were found is printed too.
"""

import json
import os
import random
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

AGENTS, CLAIM = 1_000, "the bridge is closed"
WORDS = [f"w{number}" for number in range(5_000)]


def rows(count: int, has_prompts: bool) -> Iterator[dict[str, object]]:
    rng, recent = random.Random(0), deque[tuple[int, str]](maxlen=2_000)
    for entry in range(count):
        text = " ".join(rng.choices(WORDS, k=20)) + (f", and {CLAIM}." if entry % 5_000 == 4_999 else ".")
        row: dict[str, object] = {"agent": f"agent-{rng.randrange(AGENTS)}", "time": entry, "text": text}
        if has_prompts:
            shown = sorted(rng.sample(recent, min(len(recent), 3)))
            row["prompt"] = "The board says:\n" + "\n".join(f"- {said}" for _, said in shown)
            row["reads"] = [read for read, _ in shown]
        recent.append((entry, text))
        yield row


def measured(*arguments: object) -> str:
    command = [sys.executable, "-m", "swarmlens", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return f"{usage.ru_utime + usage.ru_stime:.0f} s and {usage.ru_maxrss / 1024:.0f} MB"


def share_right(log: Path, folder: Path) -> float:
    command = [sys.executable, "-m", "swarmlens", "results", str(folder), "--table", "messages", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child, log.open() as lines:
        found = (json.loads(line.rstrip(",\n")) for line in child.stdout or () if line.startswith("{"))
        right = [json.loads(line)["reads"] == row["reads"] for line, row in zip(lines, found, strict=True)]
    return sum(right) / len(right)


def main(most: int) -> None:
    for has_prompts in (False, True):
        for count in (most // 4, most):
            with TemporaryDirectory() as scratch:
                log, folder = Path(scratch, "log.jsonl"), Path(scratch, "study")
                with log.open("w") as file:
                    file.writelines(json.dumps(row) + "\n" for row in rows(count, has_prompts))
                print(f"{count:,} messages, prompts={has_prompts}, {log.stat().st_size / 1e6:.0f} MB:", flush=True)
                print("  import:", measured("import", log, "--into", folder), flush=True)
                print("  genealogy:", measured("genealogy", folder, "--trial", 0, "--claim", CLAIM), flush=True)
                if has_prompts:
                    print(f"  messages with exactly the right reads: {share_right(log, folder):.5f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
