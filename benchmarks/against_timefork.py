"""CPU for one call of a recorded program, against timefork 0.3.3, which also records through a proxy.

    python -m venv /tmp/timefork && /tmp/timefork/bin/pip install timefork==0.3.3
    python benchmarks/against_timefork.py /tmp/timefork/bin/timefork

Four agents speak in turn, each shown the last reply, against an instant loopback server. Each tool records the program
and then replays it. The CPU of a short run, and that of the program itself, are taken off. The tools take
turns for several rounds, so that other work on the machine weighs on both alike.
"""

import json
import multiprocessing
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from aiohttp import web

FEW, MANY = 20, 3_020
ROUNDS = 5
PROGRAM = """
import http.client, json, os, sys, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
connection, said = http.client.HTTPConnection(url.netloc), "Nothing yet."
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
for turn in range(int(sys.argv[1])):
    system = f"You are agent {turn % 4} of a team that plans a survey of the coast. Answer in a few plain sentences."
    messages = [{"role": "system", "content": system}, {"role": "user", "content": f"Turn {turn}. You heard: {said}"}]
    body = json.dumps({"model": "m", "messages": messages})
    connection.request("POST", url.path + "/chat/completions", body, headers)
    said = json.load(connection.getresponse())["choices"][0]["message"]["content"]
open(os.environ["OWN"], "w").write(str(time.process_time()))
"""


def serve(listener: socket.socket, served) -> None:
    async def complete(request: web.Request) -> web.Response:
        served.value += 1
        start = zlib.crc32(await request.read())
        text = " ".join(f"word{zlib.crc32(bytes([n]), start) % 5_000}" for n in range(30))
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 80, "completion_tokens": 40, "total_tokens": 120}
        about = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}
        return web.Response(
            text=json.dumps({**about, "choices": [choice], "usage": usage}), content_type="application/json"
        )

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, sock=listener, print=None, access_log=None)


def cpu_of(command: list[str], folder: Path, variables: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(commands: list[list[str]], calls: int, variables: dict[str, str], served) -> list[float]:
    """Return a tool's own CPU seconds for recording, and for replaying."""
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        folder, own = Path(scratch, "program"), Path(scratch, "own")
        folder.mkdir()
        (folder / "team.py").write_text(PROGRAM)
        for command, expected in zip(commands, (calls, 0), strict=True):
            own.unlink(missing_ok=True)
            served.value = 0
            # The file is named by a variable, so that it is no part of the program's version.
            total = cpu_of(
                [*command, "--", sys.executable, "team.py", str(calls)], folder, variables | {"OWN": str(own)}
            )
            assert served.value == expected
            seconds.append(total - float(own.read_text()))
    return seconds


def ms_a_call(commands: list[list[str]], variables: dict[str, str], served) -> dict[str, float]:
    few, many = (measure(commands, calls, variables, served) for calls in (FEW, MANY))
    each = [1e3 * (long - short) / (MANY - FEW) for short, long in zip(few, many, strict=True)]
    return dict(zip(("recorded", "replayed"), each, strict=True))


def main(timefork: str) -> None:
    served = multiprocessing.RawValue("i", 0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener, served), daemon=True)
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        # timefork forwards to the makers' hosts unless it is told otherwise.
        upstreams = {f"TIMEFORK_UPSTREAM_{name}": url for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "DEFAULT")}
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        variables = {**inherited, "OPENAI_API_KEY": "none", **upstreams}
        ours = [sys.executable, "-m", "swarmlens"]
        tools = {
            "SwarmLens": [
                [*ours, "record", "--base-url", f"{url}/v1", "--seeds", "0", "--no-report"],
                [*ours, "replay", "runs/team"],
            ],
            "timefork": [[timefork, "record"], [timefork, "replay", "last", "--on-diverge", "block"]],
        }
        rounds = [[ms_a_call(commands, variables, served) for commands in tools.values()] for _ in range(ROUNDS)]
        server.kill()
    for what, target in (("recorded", 3), ("replayed", 2)):
        own, peer = (statistics.median(each[what] for each in tool) for tool in zip(*rounds, strict=True))
        ratios = [peers[what] / owns[what] for owns, peers in rounds]
        print(
            f"A {what} call: SwarmLens {own:.2f} ms, timefork {peer:.2f} ms; ratio {peer / own:.1f} "
            f"({min(ratios):.1f} to {max(ratios):.1f} in single rounds), target {target}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
