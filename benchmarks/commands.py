"""The CPU time of every command on a small and a large input, with start-up, once the compiled code is cached.

python benchmarks/commands.py
"""

import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from server import serving

EXAMPLE = Path(__file__).parent.parent / "examples" / "hidden_profile.py"
SIZES = {
    "small": {"agents": 8, "seeds": "0-9", "few": "0-4", "messages": 100, "calls": 10},
    "large": {"agents": 128, "seeds": "0-999", "few": "0-49", "messages": 100_000, "calls": 1_000},
}
COMMANDS = """
--help
studies
run flag-population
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
results flag --trials --where accuracy<0.5 --sort accuracy
export runs/false-claims --format inspect --out logs
power flag --by memory --baseline 8 --measure accuracy --effect 0.1
search flag --set agents={agents} --set memory=1,4,8 --set uptake=0,0.5,1 --maximize accuracy --seeds {seeds} --out best
run false-claims --set board=free --seeds 0 --out claims --no-report
explain claims --trial 0
explain one --trial 0
import log.csv --into imported
genealogy imported --trial 0 --claim "the bridge is closed"
record --base-url {url} --seeds 0-3 -- {python} team.py {calls}
replay runs/team -- {python} team.py {calls}
"""
PROGRAM = """
import json, os, sys, urllib.request
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
schema = {"properties": {"country": {"enum": ["A", "B"]}}}
form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
said = "Nothing yet."
for turn in range(int(sys.argv[1])):
    system = {"role": "system", "content": f"You are agent {turn % 4}."}
    messages = [system, {"role": "user", "content": f"Turn {turn}. You heard: {said}"}]
    body = json.dumps({"model": "m", "messages": messages, "response_format": form}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    said = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def log(agents: int, messages: int) -> str:
    """Return a table of messages in which each agent writes to the next, and every tenth repeats a claim."""
    lines = ["agent,to,text"]
    for number in range(messages):
        text = f"I counted {number} crates at the depot." if number % 10 else "I hear that the bridge is closed."
        lines.append(f"a{number % agents},a{(number + 1) % agents},{text}")
    return "\n".join(lines)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def times(size: dict) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as folder, serving(0) as url:
        Path(folder, "team.py").write_text(PROGRAM)
        Path(folder, "log.csv").write_text(log(size["agents"], size["messages"]))
        paths = {"example": shlex.quote(str(EXAMPLE)), "python": shlex.quote(sys.executable), "url": url}
        for line in COMMANDS.strip().format(**paths, **size).splitlines():
            start = children_cpu_seconds()
            done = subprocess.run(
                [sys.executable, "-m", "swarmlens", *shlex.split(line)], cwd=folder, capture_output=True
            )
            assert not done.returncode, (line, done.stderr)
            seconds.append(children_cpu_seconds() - start)
    return seconds


if __name__ == "__main__":
    times(SIZES["small"])
    print(*(f"{name}: {size}" for name, size in SIZES.items()), sep="\n")
    for line, small, large in zip(COMMANDS.strip().splitlines(), *map(times, SIZES.values()), strict=True):
        print(f"{small:5.1f} s {large:5.1f} s  {line}")
