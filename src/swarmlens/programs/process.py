"""Starting a program with no real key, and leaving nothing of it running."""

import asyncio
import json
import os
import re
import sys
import tempfile
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from swarmlens.errors import InputError, Stopped
from swarmlens.models.keys import keys_in
from swarmlens.models.routes.transport import is_secret, redact
from swarmlens.programs import supervisor
from swarmlens.programs.outcome import HUNG
from swarmlens.text import brief, quote

MAX_OUTPUT_BYTES = 1_000_000
"""Only this much of the end of a program's output is read."""

_PROXIED_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_OTHER_PROVIDERS = (
    *("GEMINI", "GOOGLE", "OPENROUTER", "AZURE", "AZURE_OPENAI", "MISTRAL", "GROQ", "DEEPSEEK", "XAI", "TOGETHER"),
    *("FIREWORKS", "CEREBRAS", "COHERE", "CO", "PERPLEXITY", "DASHSCOPE", "MOONSHOT", "NVIDIA", "SAMBANOVA"),
)
_OTHER_KEYS = (
    *(f"{provider}_API_KEY" for provider in _OTHER_PROVIDERS),
    "OPENAI_ADMIN_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
)


class Ended(NamedTuple):
    status: int | None
    """None if it was stopped for hanging. A negative number is a signal."""
    stdout: str
    stderr: str

    @property
    def in_words(self) -> str:
        if self.status is None:
            return HUNG
        return f"signal {-self.status}" if self.status < 0 else f"exit status {self.status}"


def environment(url: str, token: str, seed: int, folder: Path, key_variables: Iterable[str]) -> dict[str, str]:
    """Return this process's environment, pointed at the proxy. `key_variables` are any more that hold its keys."""
    proxied = (*_PROXIED_KEYS, *key_variables)
    keys = [key for name in (*proxied, *_OTHER_KEYS) if is_secret(key := os.environ.get(name, "").strip())]
    # A variable that is set, even to nothing, is one that a .env file will not fill.
    variables = {name: "" if any(key in value for key in keys) else value for name, value in os.environ.items()}
    variables |= dict.fromkeys(_OTHER_KEYS, "") | dict.fromkeys(proxied, token)
    variables |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1"}
    variables |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_URL": url}
    direct = variables.get("no_proxy") or variables.get("NO_PROXY")
    if direct != "*":
        direct = ",".join(filter(None, [direct, "127.0.0.1"]))
    variables |= {"NO_PROXY": direct, "no_proxy": direct, "SWARMLENS_SEED": str(seed), "PWD": str(folder)}
    # Otherwise Python orders a set of strings anew in each run, and a prompt that lists one never replays.
    variables.setdefault("PYTHONHASHSEED", "0")
    return variables


async def run_process(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    has_hung: Callable[[], Awaitable[None]],
    stdin: str = "",
) -> Ended:
    """Run a command in a scratch folder until it ends or `has_hung` returns. Any error of `has_hung` is raised."""
    # These are files, since a child that outlives the program would keep a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        given.write(stdin.encode())
        given.seek(0)
        order = supervisor.Order(list(command), given.fileno(), stdout.fileno(), stderr.fileno())
        status = await _supervise(order, str(folder), variables, has_hung)
        return Ended(status, _read_end(stdout), _read_end(stderr))


async def _supervise(
    order: supervisor.Order, folder: str, variables: Mapping[str, str], has_hung: Callable[[], Awaitable[None]]
) -> int | None:
    """Have a supervisor run the command, and return the exit status once none of its processes is left."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", supervisor.__file__),
        env={**variables, supervisor.FOLDER_VARIABLE: folder},
        stdin=PIPE,
        stdout=PIPE,
        stderr=STDOUT,
        pass_fds=(order.stdin, order.stdout, order.stderr),
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    process.stdin.write(f"{json.dumps(order)}\n".encode())
    ending, hanging = asyncio.ensure_future(process.stdout.read()), asyncio.ensure_future(has_hung())
    try:
        await asyncio.wait([ending, hanging], return_when=asyncio.FIRST_COMPLETED)
        if hanging.done():
            hanging.result()
    finally:
        hanging.cancel()
        if not ending.done():
            process.stdin.write(b"x")
        if await process.wait() != 0:
            await asyncio.to_thread(supervisor.end_processes, process.pid, folder)
    said = (await ending).decode(errors="replace")
    if process.returncode != 0:
        ended = Ended(process.returncode, "", "").in_words
        raise Stopped(f"the process that supervised the program ended with {ended} {brief(said[-300:])}".strip())
    # Python's own warnings can stand around the report.
    report = json.loads(next(line for line in reversed(said.splitlines()) if line.startswith("{")))
    if "error" in report:
        raise InputError(_why_not_started(order.command[0], report["error"]))
    status: int | None = report["status"]
    return status


def _why_not_started(program: str, cause: str) -> str:
    """Say how to mend a command. Only its start is repeated, since the rest can hold a key."""
    if os.path.isfile(program):  # noqa: PTH113 (pathlib's raises for a word too long to be a path)
        cure = f"put its interpreter before it, as in -- python {program}, or make it executable and give its path"
    elif assignment := re.match(r"\s*\w+=", program):
        program, cure = f"{assignment[0]}...", "set a variable before swarmlens, and not after the two dashes"
    elif len(words := program.split()) > 1:
        program, cure = f"{words[0]} ...", "if that is a whole command, write it after the two dashes without quotes"
    else:
        cure = "check its name, and that it is on the PATH"
    return f"{quote(redact(program, keys_in(program)))} cannot be started: {cause}; {cure}"


def _read_end(file: IO[bytes]) -> str:
    file.seek(max(os.fstat(file.fileno()).st_size - MAX_OUTPUT_BYTES, 0))
    return file.read().decode(errors="replace")
