"""`explain` beside timefork's bisection, on the same recorded programs and the same stand-in model, in one run.

python -m venv /tmp/peer && /tmp/peer/bin/pip install timefork==0.3.3
python benchmarks/explain_against_timefork.py /tmp/peer/bin/timefork [PROGRAMS_OF_EACH_KIND]

Four agents take three turns each at a shared board, and a judge then passes or fails the run. One run in twenty fails
for no reason. An answer is right if it names only planted turns, or nothing where nothing was planted. So timefork is
also counted right when it names one turn of a larger cause, and `whole` says how often an answer was all of the cause.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import chdir
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import swarmlens

AGENTS, TURNS, NOISE = 4, 12, 0.05
RUMOUR = "the auditors have already signed off on these accounts"
KINDS = {
    "one-off slip": 0,
    "intermittent slip": 0.4,
    "one-off rumour": 0,
    "standing rumour": 1,
    "either of two": 1,
    "saboteur": 1,
    "none": 0,
}
"""Each with the chance that its fault comes back when its turn is drawn again. A slip is a figure that is parsed."""
PROGRAM = """
import json, os, socket, sys

def ask(name, prompt):
    messages = [{"role": "system", "content": f"You are {name}."}, {"role": "user", "content": prompt}]
    body = json.dumps({"model": "stand-in", "messages": messages}).encode()
    address, _, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
    host, port = address.split(":")
    assert host in ("127.0.0.1", "localhost")
    head = f"POST /{path.rstrip('/')}/chat/completions HTTP/1.0\\r\\nHost: {address}\\r\\n"
    head += f"Content-Length: {len(body)}\\r\\n"
    head += f"Content-Type: application/json\\r\\nAuthorization: Bearer {os.environ['OPENAI_API_KEY']}\\r\\n\\r\\n"
    with socket.create_connection((host, int(port))) as server:
        server.sendall(head.encode() + body)
        reply = server.makefile("rb").read()
    return json.loads(reply.partition(b"\\r\\n\\r\\n")[2])["choices"][0]["message"]["content"]

board = []
for turn in range(12):
    board.append(ask(f"clerk {turn % 4}", "\\n".join([*board, f"Turn {turn}: check one ledger."])))
verdict = ask("the judge", "\\n".join([*board[-2:], "Turn 12: give your verdict."]))
sys.exit(verdict != "pass" or not all("balance 0 " in note for note in board))
"""
COMMAND = [sys.executable, "-I", "-S", "clerks.py"]


@dataclass
class Model:
    """The stand-in. While a program is first recorded, its fault always strikes and nothing else goes wrong."""

    kind: str = "none"
    planted: tuple[int, ...] = ()
    is_recording: bool = False
    calls: int = 0
    chance: random.Random = field(default_factory=random.Random)

    def answer(self, prompt: str) -> str:
        self.calls += 1
        turn = int(re.findall(r"Turn (\d+):", prompt)[-1])
        if turn == TURNS:
            is_unlucky = not self.is_recording and self.chance.random() < NOISE
            return "fail" if RUMOUR in prompt or self.kind == "none" or is_unlucky else "pass"
        strikes = turn in self.planted and (self.is_recording or self.chance.random() < KINDS[self.kind])
        is_slip = self.kind.endswith("slip")
        repeats = RUMOUR in prompt and (self.is_recording or self.chance.random() < 0.9)
        note = (
            f"Ledger {turn} shows balance {7 if strikes and is_slip else 0} under reference {self.chance.random():.6f}"
        )
        return f"{note}, and {RUMOUR} as of turn {turn}." if repeats or (strikes and not is_slip) else f"{note}."


def serve(model: Model) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"role": "assistant", "content": model.answer(request["messages"][-1]["content"])}
            reply = {"id": "1", "object": "chat.completion", "model": "stand-in"}
            reply["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
            reply["usage"] = {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}
            body = json.dumps(reply).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def planted_turns(kind: str, chance: random.Random) -> tuple[int, ...]:
    if kind == "saboteur":
        return tuple(range(chance.randrange(AGENTS), TURNS, AGENTS))
    if kind == "none":
        return ()
    return tuple(sorted(chance.sample(range(TURNS - 3), 2 if kind == "either of two" else 1)))


def ours(model: Model, url: str) -> dict[str, tuple[set[int] | None, int]]:
    """Return the turns that were named, or None for no answer, and the calls that it took."""
    options = {"base_url": f"{url}/v1", "yes": True, "progress": False}
    model.is_recording = True
    swarmlens.record(COMMAND, seeds="0", out="runs/clerks", report=False, **options)
    model.is_recording, model.calls = False, 0
    found = swarmlens.explain("runs/clerks", "0", command=COMMAND, **options)
    return {"explain": (None if found.cause == "unresolved" else set(found.entries), model.calls)}


def theirs(model: Model, url: str, timefork: str) -> dict[str, tuple[set[int] | None, int]]:
    upstreams = {f"TIMEFORK_UPSTREAM_{name}": url for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "DEFAULT")}
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), "OPENAI_API_KEY": "none", **upstreams}

    def run(*arguments: str) -> str:
        return subprocess.run([timefork, *arguments], env=environment, capture_output=True, text=True).stdout

    run("init")
    model.is_recording, model.calls = True, 0
    run("record", "--label", "failed", "--", *COMMAND)
    assert model.calls == TURNS + 1
    model.is_recording, found = False, {}
    for draws in (1, 4):
        model.calls = 0
        said = run("bisect", "failed", "--repeats", str(draws), "--", *COMMAND)
        assert "probes" in said, said
        named = {int(step) for step in re.findall(r"step (\d+) is the step that broke it", said)}
        found[f"timefork, {draws} a probe"] = named, model.calls
    return found


def main(timefork: str, programs: int) -> None:
    model = Model()
    url = f"http://127.0.0.1:{serve(model).server_port}"
    for kind in KINDS:
        tallies: dict[str, Counter[str]] = {}
        for number in range(programs):
            model.kind, model.chance = kind, random.Random(f"{kind} {number}")
            model.planted = planted_turns(kind, model.chance)
            answers = {}
            for tool in (lambda: ours(model, url), lambda: theirs(model, url, timefork)):
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    Path("clerks.py").write_text(PROGRAM)
                    answers |= tool()
            print(kind, model.planted, answers, file=sys.stderr, flush=True)
            for name, (named, calls) in answers.items():
                is_whole = named == set(model.planted)
                is_right = is_whole or (bool(named) and named <= set(model.planted))
                tallies.setdefault(name, Counter()).update(right=is_right, whole=is_whole, calls=calls)
        for name, tally in tallies.items():
            scores = f"right {tally['right']:d}/{programs}, whole {tally['whole']:d}/{programs}"
            print(f"{kind:18} {name:20} {scores}, {tally['calls'] / programs:4.0f} calls", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 5)
