"""Every command on a small and a large input, with start-up, once the compiled code is cached.

python benchmarks/commands.py
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "hidden_profile.py"
SIZES = {
    "small": {"agents": 8, "seeds": "0-9", "few": "0-4"},
    "large": {"agents": 128, "seeds": "0-999", "few": "0-49"},
}
COMMANDS = """
--help
studies
prompts flag --out prompts
run flag --set agents={agents} --set memory=4,8 --seeds {seeds} --out flag --no-report
run flag --set agents={agents} --seeds {seeds} --model openai:gpt-4o --dry-run
results flag
results flag --trials --format csv
compare flag --by memory --baseline 8
report flag
replay flag
export flag --out flag.zip
check flag.zip
import flag.zip --into copy
run flag --set agents={agents} --seeds 0 --out one --no-report
show one --trial 0
patch one --trial 0 --edit "silence agent=1"
attribute one --trial 0
attribute one --trial 0 --verify
twin fit --model sim:bounded --set agents={agents} --calls 2000 --out twin.json
run flag --model twin:twin.json --set agents={agents} --seeds {seeds} --out twinned --no-report
run naming --set agents={agents} --seeds {seeds} --no-report
run false-claims --seeds {few} --no-report
run treasure-cover --seeds {few} --no-report
run {example} --seeds {seeds} --no-report
conform {example}
theory zealots --agents {agents} --evidence 0.45 --rival-share 0.35 --bias 0.3
"""


def times(size: dict) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for line in COMMANDS.strip().format(example=shlex.quote(str(EXAMPLE)), **size).splitlines():
            start = time.perf_counter()
            done = subprocess.run(
                [sys.executable, "-m", "swarmlens", *shlex.split(line)], cwd=folder, capture_output=True
            )
            assert not done.returncode, (line, done.stderr)
            seconds.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    times(SIZES["small"])
    print(*(f"{name}: {size}" for name, size in SIZES.items()), sep="\n")
    for line, small, large in zip(COMMANDS.strip().splitlines(), *map(times, SIZES.values()), strict=True):
        print(f"{small:5.1f} s {large:5.1f} s  {line}")
